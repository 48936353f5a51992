"""Whether a source's rows are documents, and what follows from that: the separators to add and what is refused."""

from collections import Counter
from contextlib import closing

import pyarrow as pa

from tokenbale._core import skips
from tokenbale._core.errors import UsageError
from tokenbale._core.options import flag_of
from tokenbale._core.parts import ALL_COLUMNS, look_packed
from tokenbale._engine.intake import Input, Intake
from tokenbale._engine.scan import Scan, has_segments
from tokenbale._planning.prepared import token_rows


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
    return intake.options.input_rows or item.source.rows_are or ("packed" if has_segments(item) else None)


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


def found(intake: Intake, scan: Scan) -> str | None:
    item, pieces = scan.input, [piece.found for piece in scan.pieces]
    if (kind := stated(intake, item)) or item.ids is None:
        return kind
    rows, longest = sum(piece.counts.rows for piece in pieces), max(piece.longest for piece in pieces)
    is_fixed = pa.types.is_fixed_size_list(item.source.schema.field(item.ids).type)
    all_end = intake.adds("eos") and intake.separator("eos") is not None and not any(p.counts.eos for p in pieces)
    kind = "documents"
    if intake.verb == "unpack":
        kind = "packed"
    elif not all_end and (is_fixed or look_packed(rows, min(piece.shortest for piece in pieces), longest)):
        kind = "packed"
        intake.notes.append(
            f"Every row of {item.source.label} has {longest:,} tokens, so the rows are taken as packed and get no "
            "separators. If they are documents, give --input-rows documents."
        )
    elif intake.adds("eos") and intake.separator("eos") is None:
        _ask_for_eos(intake, item, unless_packed=False)
    require_suitable(intake, item, kind)
    return kind


def require_suitable(intake: Intake, item: Input, kind: str) -> None:
    options, label = intake.options, item.source.label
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


def _ask_for_eos(intake: Intake, item: Input, *, unless_packed: bool) -> None:
    hint = ""
    if not item.tokenizes:
        part = item.source.parts[0]
        names = ALL_COLUMNS if item.source.parsed else [item.ids or ""]
        with skips.collecting(), closing(table for table in part.batches(names)) as tables:
            table = next(tables, None)
        rows = token_rows(table, item.ids, part) if table else None
        if rows and unless_packed and rows.lengths.min() == rows.lengths.max():
            return  # the scan will tell
        if rows and len(ends := rows.offsets[1:][rows.lengths > 0][:10_000]):
            token, count = Counter(rows.values[ends - 1].tolist()).most_common(1)[0]
            if count > 1 and count >= 0.9 * len(ends):
                hint = f" Of the first {len(ends):,} documents, {count:,} end in {token}: try --eos {token}."
    why = f"{intake.record.name} does not name its EOS" if intake.record else "nothing says which id ends a document"
    raise UsageError(
        f"{item.source.label}: {why}. Give --eos ID, a --tokenizer that names it, or --eos none for no separator.{hint}"
    )
