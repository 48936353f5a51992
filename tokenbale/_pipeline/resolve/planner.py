"""The planner that turns a run's documents or rows into its output."""

from collections.abc import Sequence

from tokenbale._base.errors import UsageError
from tokenbale._options.options import Options
from tokenbale._pipeline.planners.base import Planner
from tokenbale._pipeline.planners.concat import Concat
from tokenbale._pipeline.planners.copying import Copier
from tokenbale._pipeline.planners.fitting import BestFit, Single
from tokenbale._pipeline.planners.unpacking import AtSeparator, ByOrigins, BySegments
from tokenbale._pipeline.spec import Earlier, Role, SeparatorSpec, SourceSpec
from tokenbale._sources import origins


def planner_for(
    verb: str,
    sources: Sequence[SourceSpec],
    options: Options,
    separators: SeparatorSpec,
    earlier: Earlier | None,
    *,
    has_steps: bool,
) -> Planner:
    if verb == "pack":
        return _packer(options, separators)
    if verb == "unpack":
        return _unpacker(sources[0], options, separators)
    return Copier(
        tuple(source.source for source in sources),
        tuple(bool(source.named(Role.SEGMENTS)) for source in sources),
        frozenset(name for source in sources for name in source.unwanted),
        adds_separators=separators.adds_eos or separators.adds_bos,
        keeps_order=not has_steps and not any(source.tokenizer for source in sources),
        first_source=len(earlier.config.packed_from) if earlier else 0,
    )


def _packer(options: Options, separators: SeparatorSpec) -> Planner:
    length = options.length
    tail = options.tail
    pad = separators.pad
    if options.strategy == "best-fit":
        return BestFit(length, tail, pad, has_segments=True, seed=options.seed)
    if options.strategy == "single":
        return Single(length, tail, pad, has_segments=tail == "pad" or options.seq_lengths)
    row_bos = None if separators.bos_at == "document" else separators.added_bos
    return Concat(length, tail, pad, has_segments=options.seq_lengths, row_bos=row_bos, max_tokens=options.max_tokens)


def _unpacker(source: SourceSpec, options: Options, separators: SeparatorSpec) -> Planner:
    if source.is_traced:
        others = (field for field in origins.fields_of(source.source) if field.name.casefold() not in source.unwanted)
        return ByOrigins(source.source, tuple(others))
    if source.named(Role.SEGMENTS):
        return BySegments()
    in_order = options.in_order or source.rows_are == "stream"
    if separators.bos is not None and (separators.eos is None or not separators.eos_is_given):
        return AtSeparator(separators.bos, ends_document=False, in_order=in_order)
    if separators.eos is None:
        raise UsageError(f"{source.label}: nothing says which id ends a document. Give --eos ID or --tokenizer.")
    return AtSeparator(separators.eos, ends_document=True, in_order=in_order)
