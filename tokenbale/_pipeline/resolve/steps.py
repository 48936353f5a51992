"""The steps of a run, in the order in which they apply. A new step gets one entry here."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tokenbale._base.errors import UsageError
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.holdout_key import holdout_key
from tokenbale._pipeline.spec import Earlier, SeparatorSpec, SourceSpec
from tokenbale._pipeline.steps.base import Step, training_split
from tokenbale._pipeline.steps.decontaminate import Decontaminate
from tokenbale._pipeline.steps.dedup import Dedup
from tokenbale._pipeline.steps.holdout import ByHash, ByPosition, Holdout
from tokenbale._pipeline.steps.mix import Mix, Take, token_shares
from tokenbale._pipeline.steps.repetitive import DropRepetitive
from tokenbale._pipeline.steps.shuffle import Shuffle
from tokenbale._pipeline.steps.too_long import DropTooLong, RefuseTooLong, TruncateTooLong
from tokenbale._pipeline.steps.where import Where
from tokenbale._sources.hashed_files import hashed_file

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

_TOO_LONG: dict[str | None, Callable[[int], Step]] = {
    "stop": RefuseTooLong,
    "drop": DropTooLong,
    "truncate": TruncateTooLong,
}


def steps_for(
    verb: str,
    sources: Sequence[SourceSpec],
    options: Options,
    separators: SeparatorSpec,
    tokenizer: "Tokenizer | None",
    earlier: Earlier | None,
    *,
    masks: Sequence[str],
) -> tuple[Step, ...]:
    if earlier is None:
        _require_training_split(sources, options)
    cuts_at_token = verb == "pack" and options.strategy == "concat"
    steps: list[Step] = []
    if any(source.condition for source in sources):
        reads_text = any(source.condition and source.tokenizer for source in sources)
        steps.append(Where(tuple(source.condition for source in sources), reads_text))
    if options.dedup:
        steps.append(Dedup(tuple(hashed_file(earlier.root, file) for file in earlier.config.hashes) if earlier else ()))
    if options.decontaminate:
        steps.append(_decontaminate(options.decontaminate, options, tokenizer))
    if options.drop_repetitive:
        steps.append(DropRepetitive())
    if options.too_long in _TOO_LONG:
        steps.append(_TOO_LONG[options.too_long](options.length))
    elif options.too_long is None and verb == "pack" and masks:
        stored = [name for name in masks if all(name in source.source.schema.names for source in sources)]
        steps.append(RefuseTooLong(options.length, tuple(stored)))
    if options.holdout:
        steps.append(
            Holdout(options.holdout, options.seed, _holdout_rule(sources, options, separators), earlier is not None)
        )
    if options.shuffle:
        steps.append(_shuffle(options))
    if options.weights:
        steps.append(Mix(options.weights, options.max_tokens, options.repeat, cuts_at_token))
    elif options.max_tokens:
        steps.append(Take(options.max_tokens, options.repeat, cuts_at_token))
    return tuple(steps)


def token_budget(options: Options, steps: Sequence[Step]) -> tuple[int, ...] | int | None:
    if options.max_tokens is None or any(step.reads_everything for step in steps):
        return None
    return token_shares(options.max_tokens, options.weights) if options.weights else options.max_tokens


def _require_training_split(sources: Sequence[SourceSpec], options: Options) -> None:
    if not (options.holdout or options.weights or options.max_tokens or options.decontaminate):
        return
    name = training_split({split for source in sources for split in source.source.splits})
    for source in sources:
        if name not in source.source.splits:
            raise UsageError(f"{source.label} has no split {name!r} to train on. Choose one with --input-split.")


def _decontaminate(location: str, options: Options, tokenizer: "Tokenizer | None") -> Decontaminate:
    from tokenbale._tokenizers.queries import read_queries

    queries = read_queries(
        location, column=options.query_column, split=options.query_split, config=options.query_config
    )
    index = queries.index(options.overlap, tokenizer)
    if index.too_short == len(queries):
        raise UsageError(
            f"Every text in {queries.label} has fewer than {options.overlap} tokens, so none can match. "
            f"They are from its column {queries.column!r}. Choose another with --query-column, or lower --overlap."
        )
    return Decontaminate(queries, index)


def _holdout_rule(sources: Sequence[SourceSpec], options: Options, separators: SeparatorSpec) -> ByPosition | ByHash:
    if options.holdout_by == "position":
        return ByPosition()
    if options.holdout_by == "content":
        return ByHash(None, separators.edges)
    return ByHash(holdout_key(options.holdout_by.partition(":")[2], sources), separators.edges)


def _shuffle(options: Options) -> Shuffle:
    fresh: tuple[int, ...] = ()
    if options.reshuffle and options.max_tokens:
        fresh = token_shares(options.max_tokens, options.weights or (1,))
    takes_some = bool(options.max_tokens or options.weights)
    order_matters = takes_some or options.strategy != "concat" or options.bos_at != "document"
    return Shuffle(options.seed, bool(options.weights), fresh, order_matters)
