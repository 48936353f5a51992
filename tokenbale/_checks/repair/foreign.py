"""Plan the repair of a dataset that has no manifest."""

from functools import partial

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale.converters import formats
from tokenbale.converters.base import Listing
from tokenbale.converters.shared.ids.repair_flat import attempt_by_eos
from tokenbale.converters.shared.repair import Attempt, Loss, Plan, repair_of, save_whole_part


def plan(listing: Listing, opened: Source | DataError, options: ReadOptions) -> Plan:
    """Let the format plan its own repair. If it has none, each part is saved or lost as a whole."""
    candidates = [formats.get(options.input_format)] if options.input_format else formats.each()
    for repair in filter(None, map(repair_of, candidates)):
        if repair.claims(listing, opened):
            return repair.plan(listing, opened, options)
    if isinstance(opened, DataError):
        raise opened
    return _part_by_part(opened, options)


def _part_by_part(source: Source, options: ReadOptions) -> Plan:
    losses = {problem.where: Loss(problem.where, problem.problem) for problem in source.problems}
    damaged_files = set(losses)
    splits: dict[str, list[Attempt]] = {name: [] for name in source.splits}
    for name, parts in source.splits.items():
        for part in parts:
            if part.where not in damaged_files:
                splits[name].append(Attempt(part.where, partial(save_whole_part, part, source.schema)))
                continue
            attempt = attempt_by_eos(part, options)
            if attempt and part.where in losses:
                del losses[part.where]  # the attempt covers the whole file, so its other parts need none
                splits[name].append(attempt)
    splits[next(iter(splits))] += map(Attempt.hopeless, losses.values())
    return Plan(source.format, splits)
