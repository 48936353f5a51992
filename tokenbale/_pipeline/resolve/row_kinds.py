"""Whether a source's rows are documents, packed rows or a stream, and which of those the run would refuse."""

from collections import Counter
from dataclasses import replace

from tokenbale._base.errors import UsageError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.config import TokenizerRecord
from tokenbale._model.parts import RowsAre
from tokenbale._options.groups.filtering import FILTERS
from tokenbale._options.options import Options, flag_of
from tokenbale._pipeline.resolve.sources import first_rows
from tokenbale._pipeline.spec import Role, SeparatorSpec, SourceSpec

_NEED_DOCUMENTS = ("holdout", "decode", "seq_lengths", "too_long", *FILTERS)


def with_row_kind(
    verb: str, source: SourceSpec, options: Options, separators: SeparatorSpec, record: TokenizerRecord | None
) -> SourceSpec:
    """The source with what its rows are, if that is known, and with an error for each kind that cannot work."""
    if source.token_column is None:
        return source
    kind = source.rows_are or _stated(verb, source, options)
    refusals = {}
    for other in ("packed", "stream"):
        refusals[other] = _needs_documents(verb, source, options, separators, other)
    refusals["packed"] = _against_record(source, options) or refusals["packed"]
    if verb == "unpack":
        refusals["documents"] = (
            f"The rows of {source.label} are documents already. Use `convert`, or add --input-rows packed."
        )
    elif separators.adds_eos and separators.eos is None and source.gets_separators and kind in (None, "documents"):
        refusals["documents"], may_be_packed = _missing_eos(source, record)
        if not may_be_packed:
            kind = "documents"
    spec = replace(source, rows_are=kind, refusals={name: text for name, text in refusals.items() if text})
    if kind and kind in spec.refusals:
        raise UsageError(spec.refusals[kind])
    return spec


def _stated(verb: str, source: SourceSpec, options: Options) -> RowsAre | None:
    """What the rows are, where the user, the format, the manifest or the schema says."""
    if source.source.rows_are == "stream":
        if options.input_rows == "documents":
            raise UsageError(
                f"--input-rows documents: {source.label} has no document boundaries. Split it with `unpack`."
            )
        return "stream"
    if options.input_rows:
        return "documents" if options.input_rows == "documents" else "packed"
    return source.source.rows_are or ("packed" if verb == "unpack" or source.named(Role.SEGMENTS) else None)


def _needs_documents(
    verb: str, source: SourceSpec, options: Options, separators: SeparatorSpec, kind: str
) -> str | None:
    if verb == "unpack":
        return None
    names = (*_NEED_DOCUMENTS, "shuffle", "weights") if kind == "stream" else _NEED_DOCUMENTS
    needs = [flag_of(name) for name in names if getattr(options, name)]
    if options.strategy != "concat":
        needs.insert(0, f"--strategy {options.strategy}")
    if source.decoder:
        needs.append("Retokenizing")
    if verb == "pack" and "position_ids" in source.named(Role.PER_TOKEN):
        needs.append("Computing position_ids")
    has = "has no document boundaries" if kind == "stream" else "holds packed rows"
    fix = (
        "Run `tokenbale unpack` first"
        if kind == "stream" or SEQ_LENGTHS in source.source.schema.names  # as documents, rows would lose these
        else "Run `tokenbale unpack` first, or give --input-rows documents"
    )
    if not needs and separators.adds_bos and options.bos_at == "document":
        needs = ["--bos before each document"]
        fix = "Run `tokenbale unpack` first, or give --bos-at row"
    return f"{needs[0]} needs whole documents, and {source.label} {has}. {fix}." if needs else None


def _against_record(source: SourceSpec, options: Options) -> str | None:
    """The error for packed rows that the run would cut wrongly, as their manifest shows. None if there is none."""
    config = source.source.config
    known = source.recorded
    if isinstance(options.eos, int) and known.eos not in (None, options.eos):
        return f"--eos {options.eos}: {source.label} was packed with EOS {known.eos}. Unpack it, then pack it again."
    if config is None or options.input_rows or not source.strips_padding:
        return None
    if config.untracked_padding or (known.pad is not None and SEQ_LENGTHS in source.named(Role.DROPPED)):
        what = "padding whose place is not recorded"
    elif known.bos is not None and known.bos_at != "document":
        what = "a BOS at the start of each row"
    else:
        return None
    fix = "Run `tokenbale unpack` first" if source.is_traced else "Start from its documents"
    return (
        f"{source.label} holds {what}, which would end up inside documents. {fix}, or insist with --input-rows packed."
    )


def _missing_eos(source: SourceSpec, record: TokenizerRecord | None) -> tuple[str, bool]:
    """The error for documents whose EOS is unknown, and whether the rows may be packed and so need none."""
    why = f"{record.name} does not name its EOS" if record else "nothing says which id ends a document"
    message = f"{source.label}: {why}. Give --eos ID, a --tokenizer that names it, or --eos none for no separator."
    rows = None if source.tokenizer else first_rows(source)
    if not rows:
        return message, False
    ends = rows.offsets[1:][rows.lengths > 0][:10_000]
    for token, count in Counter(rows.values[ends - 1].tolist()).most_common(1):
        if count > 1 and count >= 0.9 * len(ends):
            message += (
                f" Of the first {len(ends):,} documents, {count:,} end in {token}. Unless that is a full stop, "
                f"try --eos {token}."
            )
    return message, bool((rows.lengths[:-1] == rows.lengths.max()).all())
