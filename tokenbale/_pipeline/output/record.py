"""From the plan and the jobs' receipts to the manifest's record of a config."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tokenbale._base.errors import DataError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.manifest import (
    Config,
    Ledger,
    Origins,
    Split,
    encode_schema,
)
from tokenbale._pipeline.output.staging import Publication
from tokenbale._pipeline.output.write import ORIGINS, Written
from tokenbale._pipeline.plan import Plan
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale._pipeline.resolve.recipe import command_of, recipe_of
from tokenbale._sources import origins
from tokenbale._sources.stored import hashed_file
from tokenbale._storage import storage
from tokenbale._version import VERSION
from tokenbale.converters import trainers

_ORDERING = {"shuffle", "holdout", "weights", "max_tokens"}


def ledger_of(plan: Plan, added: Sequence[Mapping[str, int]], dropped: Sequence[Mapping[str, int]]) -> Ledger:
    """What the scan and the planners say will be written, given what the jobs added and dropped."""
    taken, layouts = plan.taken, plan.layouts.values()
    gains, losses = Counter({"eos": taken.eos, "bos": taken.bos}), Counter({"source_padding": taken.padding})
    for total, counts in (
        (gains, [*added, *(i.added for i in layouts)]),
        (losses, [*dropped, *(i.dropped for i in layouts)]),
    ):
        for item in counts:
            total.update(item)
    read = taken.own_tokens + taken.padding
    return Ledger(
        read, gains.total(), losses.total(), read + gains.total() - losses.total(), dict(+gains), dict(+losses)
    )


def config_of(intake: Intake, plan: Plan, results: Mapping[str, Sequence[Written]], out: Publication) -> Config:
    options, every = intake.options, [result for items in results.values() for result in items]
    ledger = ledger_of(plan, [result.added for result in every], [result.dropped for result in every])
    record, recipe = intake.record, recipe_of(intake)
    if record and intake.tokenizer and record.revision is None:
        record = replace(
            record, file=out.add(out.sidecar_path("copy", record.hash, ".tokenizer"), intake.tokenizer.data)
        )
    config = Config(
        name=out.destination.config,
        format=options.to,
        arrow_schema=encode_schema(plan.schema),
        column=intake.column,
        splits={name: out.split(plan, name, items) for name, items in results.items()},
        sidecar_columns=tuple(name for name in plan.schema.names if name not in plan.writer.schema.names),
        rows_are=plan.rows_are,  # type: ignore[arg-type]
        row_length=options.length if intake.verb == "pack" else None,
        separators=plan.separators,
        tokenizer=record,
        sources=plan.sources,
        ledger=ledger,
        recipe=recipe,
        command=command_of(intake, recipe),
        notes=notes_of(intake, plan),
        written_by=f"tokenbale {VERSION}",
    )
    if config.tally.tokens != ledger.written:
        problem = f"the ledger gives {ledger.written:,} tokens, and the files hold {config.tally.tokens:,}"
        raise DataError(
            out.destination.folder, problem, "Nothing was published. Please report this as a fault in tokenbale."
        )
    if intake.verb == "pack":
        lost = ledger.dropped - plan.taken.padding
        config = replace(config, packed_from=tuple(source.name for source in plan.sources), lost_tokens=lost)
    elif intake.verb == "convert":
        config = _with_packing_of_source(intake, config, out)
    config = replace(
        config, notes=(*config.notes, *plan.writer.caveats(config), *trainers.caveats(options.consumer, config))
    )
    indexes = plan.writer.indexes(config) | trainers.files(options.consumer, config)
    return replace(config, indexes=tuple(out.add(path, data) for path, data in indexes.items()))


def notes_of(intake: Intake, plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*intake.notes, *(note for layout in plan.layouts.values() for note in layout.notes)]))


def _with_packing_of_source(intake: Intake, config: Config, out: Publication) -> Config:
    """Rows that were only copied keep their padding and their origins, which count in tokens and fit any format."""
    packed = [(item, old) for item in intake.inputs if (old := item.source.config) and old.rows_are == "packed"]
    if not packed:
        return config
    is_copy = not (intake.inputs[1:] or intake.options.given & _ORDERING or intake.tokenizes)
    is_copy = is_copy and config.rows_are == "packed" and not (config.ledger and config.ledger.added)
    untracked = any(
        old.untracked_padding
        or (old.separators.pad is not None and SEQ_LENGTHS in item.dropped)
        or (not is_copy and any(split.tail_padding for split in old.splits.values()))
        for item, old in packed
    )
    notes = ["The rows hold padding whose place is no longer recorded."] * untracked
    if not is_copy and any(split.origins for _, old in packed for split in old.splits.values()):
        notes.append("The packed rows changed, so the record of their documents is not carried over.")
    config = replace(config, untracked_padding=untracked, notes=(*config.notes, *notes))
    if not is_copy:
        return config
    root, old = packed[0][0].source.root, packed[0][1]

    def copy(item: Origins) -> Origins:
        data = origins.copy_without(hashed_file(root, item.file), intake.options.unwanted)
        name = storage.name(item.file.path).rpartition("-")[0]
        return replace(item, file=out.add(out.sidecar_path(name, hashlib.sha256(data).hexdigest(), ORIGINS), data))

    splits = {
        name: Split(split.shards, tuple(map(copy, old.splits[name].origins)), old.splits[name].tail_padding)
        for name, split in config.splits.items()
    }
    return replace(
        config, splits=splits, row_length=old.row_length, packed_from=old.packed_from, lost_tokens=old.lost_tokens
    )
