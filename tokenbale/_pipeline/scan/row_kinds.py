"""Whether a source's rows are documents or are packed, and which separators they get as a result."""

from collections.abc import Sequence

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model.parts import RowsAre, look_packed
from tokenbale._pipeline.scan.results import Scan
from tokenbale._pipeline.spec import SeparatorSpec, SourceSpec

Pair = tuple[int | None, int | None]  # EOS and BOS


def of_all(separators: SeparatorSpec, scans: Sequence[Scan], notes: list[str]) -> list[RowsAre | None]:
    """What each source's rows are. It is None for a table without tokens, and for a source that was not read."""
    kinds = [_kind(separators, scan, notes) if scan.pieces else None for scan in scans]
    ends = {
        scan.all_end
        for scan, kind in zip(scans, kinds, strict=True)
        if kind == "documents" and scan.source.gets_separators
    }
    if separators.only_bos_separates and len(ends) > 1:
        # Where the two kinds meet, documents would have two separators between them, or none.
        raise UsageError(
            f"The documents of some sources end in id {separators.bos}, and those of others do not. "
            f"Add that id to the others first, with `tokenbale convert --eos {separators.bos}`."
        )
    return kinds


def _kind(separators: SeparatorSpec, scan: Scan, notes: list[str]) -> RowsAre | None:
    source = scan.source
    if source.rows_are or source.ids is None:
        return source.rows_are
    pieces = [piece.found for piece in scan.pieces]
    longest = max(piece.longest for piece in pieces)
    # A packer may leave one short row at the end of each file.
    rows = sum(piece.counts.rows - 1 if piece.shortest < longest else piece.counts.rows for piece in pieces)
    shortest = min((piece.shortest_but_last for piece in pieces if piece.counts.rows > 1), default=pieces[0].shortest)
    is_fixed = pa.types.is_fixed_size_list(source.source.schema.field(source.ids).type)
    was_padded = scan.text.padding or any(piece.counts.padding for piece in pieces)
    all_end_in_eos = separators.added_eos is not None and scan.all_end
    kind: RowsAre = "documents"
    if not (all_end_in_eos or was_padded) and (is_fixed or look_packed(rows, shortest, longest)):
        kind = "packed"
        notes.append(
            f"The rows of {source.label} all have {longest:,} tokens, so they were treated as packed and got no "
            "separators. If they are documents, add --input-rows documents."
        )
    if kind in source.refusals:
        raise UsageError(source.refusals[kind])
    return kind


def separators_to_count(separators: SeparatorSpec, source: SourceSpec) -> Pair:
    """An EOS and a BOS. The scan counts the rows that lack each."""
    if not source.gets_separators or source.rows_are not in (None, "documents"):
        return None, None
    last = separators.added_bos if separators.only_bos_separates else separators.added_eos
    return last, separators.added_bos


def separators_to_add(separators: SeparatorSpec, scan: Scan, kind: RowsAre | None) -> Pair:
    if kind != "documents" or not scan.source.gets_separators:
        return None, None
    is_separated = scan.all_end and separators.only_bos_separates
    if separators.bos_at == "row" or is_separated:
        return separators.added_eos, None
    return separators.added_eos, separators.added_bos
