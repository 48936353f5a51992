"""What the scan found."""

from dataclasses import dataclass, field

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._execution.stages import Scratch
from tokenbale._model.corpus import Counts
from tokenbale._pipeline.scan.alignment import Alignment
from tokenbale._pipeline.scan.prepared import Prepared
from tokenbale._pipeline.scan.tokenizing import TextCounts
from tokenbale._pipeline.spec import SourceSpec


@dataclass(frozen=True)
class Scanned:
    """The receipt for one part."""

    counts: Counts  # with the separators that its rows would get as documents
    shortest: int = 0
    shortest_but_last: int = 0
    longest: int = 0
    largest_id: int = 0  # 0 where the ids were not needed
    with_nulls: tuple[str, ...] = ()  # the per-document columns that hold a null
    null_rows: int = 0
    alignment: Alignment = Alignment()
    labels_unlike_ids: tuple[str, ...] = ()
    joined_rows: int = 0  # rows whose `seq_lengths` or `position_ids` show several documents
    scratch: tuple[Scratch, ...] = ()  # the table of measurements, if a step measures


@dataclass(frozen=True)
class Piece:
    part: Prepared
    stored: pa.Schema
    found: Scanned


@dataclass
class Scan:
    """What one source holds."""

    source: SourceSpec
    splits: dict[str, list[Piece]] = field(default_factory=dict)
    skipped: list[skips.Skip] = field(default_factory=list)
    text: TextCounts = field(default_factory=TextCounts)
    is_whole: bool = True  # False where the token budget was reached before its end

    @property
    def pieces(self) -> list[Piece]:
        return [piece for pieces in self.splits.values() for piece in pieces]

    @property
    def all_end(self) -> bool:
        """Whether every row already ends in the separator that the scan looked for."""
        return not any(piece.found.counts.eos for piece in self.pieces)

    @property
    def looks_per_token(self) -> list[str]:
        """Its per-document columns that have exactly one value for each token."""
        return self._source_alignment.per_token

    @property
    def nearly_per_token(self) -> dict[str, int]:
        """Those that would have, but for so many faulty rows."""
        return self._source_alignment.nearly_per_token

    @property
    def _source_alignment(self) -> Alignment:
        return self.text.alignment if self.source.tokenizer else self.alignment

    @property
    def alignment(self) -> Alignment:
        return sum((piece.found.alignment for piece in self.pieces), Alignment())

    @property
    def unpadded(self) -> tuple[str, ...]:
        """The per-document columns that lose their padding, because they have one value for each token."""
        if not any(piece.found.counts.padding for piece in self.pieces):
            return ()
        structs = {field.name for piece in self.pieces for field in piece.stored if pa.types.is_struct(field.type)}
        return tuple(name for name in self.looks_per_token if name not in structs)
