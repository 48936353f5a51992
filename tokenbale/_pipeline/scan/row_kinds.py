"""Whether a source's rows are documents, and what follows from that: the separators to add and what is refused."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import UsageError
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.parts import ALL_COLUMNS, look_packed
from tokenbale._options.options import flag_of
from tokenbale._pipeline.resolve.intake import Input, Intake
from tokenbale._pipeline.scan.prepared import token_rows
from tokenbale._pipeline.scan.scan import Scan


def stated(intake: Intake, item: Input) -> str | None:
    """What the rows are, where the user, the format, the manifest or the schema says."""
    if item.text:
        return "documents"
    if item.ids is None:
        return None
    if item.source.rows_are == "stream" and intake.options.input_rows == "documents":
        raise UsageError(f"--input-rows documents: {item.source.label} has no boundaries. Split it with `unpack`.")
    if item.source.rows_are == "stream":
        return "stream"
    return intake.options.input_rows or item.source.rows_are or ("packed" if item.has_segments else None)


def check_early(intake: Intake, item: Input) -> None:
    """Refuse what can be refused before the scan."""
    kind = stated(intake, item)
    if item.ids and kind:
        require_suitable(intake, item, kind)
    if intake.adds("bos") and intake.separator("bos") is None:
        raise UsageError(
            f"--bos auto: nothing names the BOS of {item.source.label}. Give --bos ID, or a --tokenizer that has one."
        )
    if intake.adds("eos") and intake.separator("eos") is None and kind in (None, "documents"):
        _ask_for_eos(intake, item, unless_packed=kind is None)


def of_all(intake: Intake, scans: Sequence[Scan]) -> list[str | None]:
    """What each source's rows are. One that `--max-tokens` left unread counts like the first."""
    read = [_found(intake, scan) if scan.pieces else None for scan in scans]
    kinds = [kind or next(filter(None, read), None) for kind in read]
    unlike = {
        (kind == "documents", scan.input.has_segments) for scan, kind in zip(scans, kinds, strict=True) if scan.pieces
    }
    if intake.verb == "convert" and len(unlike) > 1:
        raise UsageError(
            "Some sources hold packed rows and others documents, or only some have seq_lengths, and one dataset "
            "cannot say which row is which. Convert them apart, join them with `pack`, or give --input-rows."
        )
    return kinds


def _found(intake: Intake, scan: Scan) -> str | None:
    item, pieces = scan.input, [piece.found for piece in scan.pieces]
    if (kind := stated(intake, item)) or item.ids is None:
        return kind
    rows, longest = sum(piece.counts.rows for piece in pieces), max(piece.longest for piece in pieces)
    # A packer may leave a short row at the end of each file.
    rows -= sum(piece.shortest < longest for piece in pieces)
    shortest = min((piece.shortest_but_last for piece in pieces if piece.counts.rows > 1), default=pieces[0].shortest)
    is_fixed = pa.types.is_fixed_size_list(item.source.schema.field(item.ids).type)
    all_end = intake.adds("eos") and intake.separator("eos") is not None and scan.all_end
    kind = "documents"
    if intake.verb == "unpack":
        kind = "packed"
    elif not all_end and (is_fixed or look_packed(rows, shortest, longest)):
        kind = "packed"
        intake.notes.append(
            f"The rows of {item.source.label} have {longest:,} tokens each, so they are taken as packed and get no "
            "separators. If they are documents, give --input-rows documents."
        )
    elif intake.adds("eos") and intake.separator("eos") is None:
        _ask_for_eos(intake, item, unless_packed=False)
    require_suitable(intake, item, kind)
    return kind


def require_suitable(intake: Intake, item: Input, kind: str) -> None:
    options, label = intake.options, item.source.label
    if kind == "packed":
        _require_true_record(intake, item)
    if intake.verb == "unpack":
        if kind == "documents":
            raise UsageError(f"The rows of {label} are documents already. Use `convert`, or give --input-rows packed.")
        return
    needs_documents = {
        f"--strategy {options.strategy}": options.strategy != "concat",
        "--holdout": options.holdout,
        "--decode": options.decode,
        "Retokenizing": item.decoder,
        "--bos before each document": intake.adds("bos") and options.bos_at == "document",
        **{flag_of(name): kind == "stream" and getattr(options, name) for name in ("shuffle", "weights")},
    }
    if kind != "documents" and (what := next((what for what, asked in needs_documents.items() if asked), None)):
        rows = "has no boundaries" if kind == "stream" else "holds packed rows"
        other = (
            ", or give --bos-at row"
            if what.startswith("--bos")
            else ", or give --input-rows documents" * (kind == "packed")
        )
        raise UsageError(f"{what} needs whole documents, and {label} {rows}. Run `tokenbale unpack` first{other}.")


def _require_true_record(intake: Intake, item: Input) -> None:
    """Packed rows are never cut in a way that their manifest shows to be wrong, unless `--input-rows` insists."""
    options, config, known, label = intake.options, item.source.config, item.separators, item.source.label
    if isinstance(options.eos, int) and known.eos not in (None, options.eos):
        raise UsageError(f"--eos {options.eos}: {label} was packed with EOS {known.eos}. Unpack it to pack it anew.")
    if config is None or options.input_rows or intake.verb == "convert" or (intake.verb == "unpack" and item.is_traced):
        return
    hides_padding = config.untracked_padding or (known.pad is not None and SEQ_LENGTHS in item.dropped)
    has_row_bos = known.bos is not None and known.bos_at != "document"
    if hides_padding or has_row_bos:
        what = "padding whose place is not recorded" if hides_padding else "a BOS at the start of each row"
        first = "Run `tokenbale unpack` first" if item.is_traced else "Start from its documents"
        raise UsageError(
            f"{label} holds {what}, which would end up inside documents. {first}, or insist with --input-rows packed."
        )


def _ask_for_eos(intake: Intake, item: Input, *, unless_packed: bool) -> None:
    hint = ""
    if not item.tokenizes:
        part = item.source.parts[0]
        names = ALL_COLUMNS if item.source.parsed else [item.ids or ""]
        with skips.collecting(), closing(table for table in part.batches(names)) as tables:
            table = next(tables, None)
        rows = token_rows(table, item.ids, part) if table else None
        if rows and unless_packed and (rows.lengths[:-1] == rows.lengths.max()).all():
            return  # the scan will tell
        if rows and len(ends := rows.offsets[1:][rows.lengths > 0][:10_000]):
            token, count = Counter(rows.values[ends - 1].tolist()).most_common(1)[0]
            if count > 1 and count >= 0.9 * len(ends):
                hint = f" Of the first {len(ends):,} documents, {count:,} end in {token}: try --eos {token}"
                hint += " if that is no full stop."
    why = f"{intake.record.name} does not name its EOS" if intake.record else "nothing says which id ends a document"
    raise UsageError(
        f"{item.source.label}: {why}. Give --eos ID, a --tokenizer that names it, or --eos none for no separator.{hint}"
    )
