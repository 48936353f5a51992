"""One batch of a source's rows, with its text, conversations or old ids turned into a column of ids."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import DataError, UsageError
from tokenbale._chat.counts import ChatCounts
from tokenbale._model import columns, tables
from tokenbale._model.parts import ALL_COLUMNS, TOKENS, Part
from tokenbale._model.per_token import IGNORED, LABELS
from tokenbale._model.ragged import Ints, Ragged, from_numpy, gather, lengths_of
from tokenbale._model.token_rows import Locate, token_rows
from tokenbale._pipeline.condition import HOLDS, VERDICT, Condition
from tokenbale._pipeline.scan.alignment import Alignment, attended, require_aligned
from tokenbale._pipeline.spec import Role, SourceSpec
from tokenbale._version import VERSION
from tokenbale.converters.shared.tables.unify import conform

if TYPE_CHECKING:
    from tokenbale._chat.encoder import ChatEncoder
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class TextCounts:
    """What parsing and tokenizing saw. Counts of batches add up."""

    columns: tuple[str, ...] = ()  # that the rows have, dropped ones included
    tokens: int = 0  # that the tokenizer made
    empty_texts: int = 0
    unknown_tokens: int = 0
    special_strings: dict[str, int] = field(default_factory=dict)
    padding: int = 0  # old ids that were removed before decoding
    alignment: Alignment = Alignment()  # of the other columns with the old ids
    chat: ChatCounts = field(default_factory=ChatCounts)

    def __add__(self, other: "TextCounts") -> "TextCounts":
        return TextCounts(
            tuple(dict.fromkeys([*self.columns, *other.columns])),
            self.tokens + other.tokens,
            self.empty_texts + other.empty_texts,
            self.unknown_tokens + other.unknown_tokens,
            dict(Counter(self.special_strings) + Counter(other.special_strings)),
            self.padding + other.padding,
            self.alignment + other.alignment,
            self.chat + other.chat,
        )


@dataclass(frozen=True)
class _Encoded:
    ids: Ragged
    rows: Ints  # the rows of the table that `ids` are for; the others are broken records
    counts: TextCounts
    trained: Ints | None = None  # for conversations: a flag for each id


@dataclass(frozen=True)
class TextReading:
    """All that the cached rows of a source depend on, other than its files."""

    columns: tuple[str, ...]  # to read
    unwanted: frozenset[str]  # to leave out, casefolded
    ids: str | None
    text: str | None
    conversation: tuple[str, ...]
    padding_mask: str | None
    tokenizer: "Tokenizer | None"
    decoder: "Decoder | None"
    chat: "ChatEncoder | None"
    condition: Condition | None
    skips_broken: bool

    @staticmethod
    def of(spec: SourceSpec) -> "TextReading":
        needed = spec.condition.columns if spec.condition else []
        dropped = set(spec.named(Role.DROPPED)) - set(needed)
        names = tuple(name for name in spec.source.schema.names if name not in dropped)
        unwanted = spec.unwanted | {name.casefold() for name in spec.named(Role.DROPPED)}
        unwanted -= {name.casefold() for name in (spec.ids, spec.text, *spec.named(Role.CONVERSATION)) if name}
        if not spec.tokenizer:  # the scan will evaluate the condition
            unwanted -= {name.casefold() for name in needed}
        return TextReading(
            ALL_COLUMNS if spec.source.parsed else names,
            unwanted,
            spec.ids,
            spec.text,
            spec.named(Role.CONVERSATION),
            spec.padding_mask if spec.decoder else None,
            spec.tokenizer,
            spec.decoder,
            spec.chat,
            spec.condition if spec.tokenizer else None,
            spec.skips_broken,
        )

    def key(self, part: Part) -> dict[str, object]:
        """What a part's cached rows depend on. Packing options and the order of the sources make no difference."""
        facts: dict[str, object] = {
            "columns": self.columns,
            "unwanted": sorted(self.unwanted),
            "reads": (self.ids, self.text, self.conversation, self.padding_mask),
            "skips broken": self.skips_broken,
            "versions": (VERSION, pa.__version__),
        }
        tokenizer, decoder = self.tokenizer, self.decoder
        if tokenizer:
            facts["tokenizer"] = (tokenizer.record.hash, tokenizer.special_tokens, tokenizer.library_version)
        if decoder:
            facts["old tokenizer"] = (decoder.tokenizer.record.hash, decoder.firsts, decoder.lasts, decoder.pads)
        if self.chat:
            facts["chat"] = self.chat.key
        if self.condition:
            facts["where"] = (self.condition.sql, self.condition.partitions.get(part.where))
        return facts

    def apply(self, table: pa.Table, part: Part, first_row: int) -> tuple[pa.Table, TextCounts]:
        """The rows to cache. One that the condition rejects keeps its place, with no ids if it was not tokenized."""
        seen = TextCounts(tuple(table.column_names))
        numbers = np.arange(table.num_rows) + first_row
        name = None
        if self.text or self.ids:
            name = self._name_in(table, part, first_row)
            table, numbers = self._sound_rows(table, name, part, numbers)
        if self.tokenizer is None:
            table = self._without_unwanted(table)
            return (self._with_typed_ids(table, name, part, first_row) if name else table), seen
        verdicts = (
            self.condition.early_verdicts(table, part.where) if self.condition else np.zeros(len(table), np.uint8)
        )
        wanted = np.flatnonzero(verdicts == HOLDS)
        chosen = table if len(wanted) == len(table) else tables.take(table, wanted)
        encoded = self._encode(chosen, name, lambda row: part.locate(int(numbers[wanted[row]])))
        lengths = np.zeros(len(table), np.int64)
        is_kept = verdicts != HOLDS
        lengths[wanted[encoded.rows]] = encoded.ids.lengths
        is_kept[wanted[encoded.rows]] = True
        if self.condition and self.condition.counts_tokens:
            verdicts[wanted] = self.condition.verdicts(chosen, part.where, lengths[wanted])
        table = self._with_ids(table, name, Ragged.from_lengths(encoded.ids.values, lengths), encoded.trained)
        if self.condition:
            table = table.append_column(VERDICT, from_numpy(verdicts))
        return (table if is_kept.all() else tables.take(table, np.flatnonzero(is_kept))), seen + encoded.counts

    def _name_in(self, table: pa.Table, part: Part, first_row: int) -> str:
        wanted = self.text or self.ids or ""
        try:
            return columns.named(table.schema, wanted, "")
        except UsageError:
            fix = "Correct the records, or use a glob to name only the files that belong together."
            raise DataError(part.locate(first_row), f"this record and those after it have no {wanted!r}", fix) from None

    def _sound_rows(self, table: pa.Table, name: str, part: Part, numbers: Ints) -> tuple[pa.Table, Ints]:
        """The rows whose column holds text, or a list of ids, as it should. Any other row is a broken record."""
        field = table.schema.field(name)
        kind = pa.string() if self.text else pa.list_(pa.int64())
        is_json = columns.mark(field, columns.JSON_TEXT)
        if not is_json and (not self.text or columns.is_text(field.type)):
            return table, numbers
        import pyarrow.compute as pc

        pattern = '^(null$|")' if self.text else r"^(null|\[(\s*-?\d{1,18}\s*,?)*\])$"
        sound = pc.match_substring_regex(table[name], pattern).fill_null(True) if is_json else table[name].is_null()
        problem = f"its {name!r} is not {'text' if self.text else 'a list of ids'}"
        for row in numbers[~sound.to_numpy()].tolist():
            if not self.skips_broken:
                fix = "Correct the record, name another column with --column, or skip it with --on-error skip."
                raise DataError(part.locate(row), problem, fix)
            skips.record(part.locate(row), problem)
        table = table.filter(sound)
        values = conform(table, pa.schema({name: kind}), part.where)[name] if is_json else pa.nulls(len(table), kind)
        return tables.with_column(table, name, values), numbers[sound.to_numpy()]

    def _without_unwanted(self, table: pa.Table) -> pa.Table:
        return table.select([name for name in table.column_names if name.casefold() not in self.unwanted])

    def _with_typed_ids(self, table: pa.Table, name: str, part: Part, first_row: int) -> pa.Table:
        """Parsed ids under their usual name. A batch of nothing but empty rows gets a type of integers too."""
        ids = token_rows(table, name, part.locator(first_row))
        if table[name].type in (pa.null(), pa.list_(pa.null())):
            table = tables.with_column(table, name, _as_list(ids))
        return table.rename_columns([self.ids if item == name else item for item in table.column_names])

    def _encode(self, table: pa.Table, name: str | None, locate: Locate) -> _Encoded:
        assert self.tokenizer
        if self.chat:
            found = self.chat.encode(table, self.conversation, locate, self.skips_broken)
            counts = TextCounts(
                tokens=len(found.ids.values), unknown_tokens=self._unknown(found.ids), chat=found.counts
            )
            return _Encoded(found.ids, found.rows, counts, found.trained)
        texts, counts = self._decoded(table, name, locate) if self.decoder else (table[name], TextCounts())
        ids = self.tokenizer.encode(texts)
        counts += TextCounts(
            tokens=len(ids.values),
            empty_texts=int((lengths_of(texts) == 0).sum()),
            unknown_tokens=self._unknown(ids),
            special_strings=self.tokenizer.count_special_strings(texts),
        )
        return _Encoded(ids, np.arange(len(table)), counts)

    def _unknown(self, ids: Ragged) -> int:
        unknown = self.tokenizer.unknown_id if self.tokenizer else None
        return 0 if unknown is None else int(np.count_nonzero(ids.values == unknown))

    def _decoded(self, table: pa.Table, name: str | None, locate: Locate) -> tuple[pa.Array, TextCounts]:
        """The text of the old ids, without their padding."""
        assert self.decoder
        old = token_rows(table, name, locate)
        if self.padding_mask:
            starts, stops = attended(require_aligned(table, self.padding_mask, old, locate), old.offsets, locate)
        else:
            starts, stops = old.offsets[:-1], self.decoder.ends_before_padding(old)
        bare = Ragged.from_lengths(gather(old.values, starts, stops), stops - starts)
        others = self._without_unwanted(table).drop_columns([item for item in (name, self.padding_mask) if item])
        counts = TextCounts(padding=len(old.values) - len(bare.values), alignment=Alignment.of(others, old.lengths))
        return self.decoder.texts(bare, locate(0) if len(table) else ""), counts

    def _with_ids(self, table: pa.Table, name: str | None, ids: Ragged, trained: Ints | None) -> pa.Table:
        """The table with the new ids in place of the columns that they were made from."""
        target = self.ids or TOKENS
        table = self._without_unwanted(table)
        consumed = (*self.conversation, self.padding_mask, target)
        table = table.select([item for item in table.column_names if item == name or item not in consumed])
        table = table.rename_columns([target if item == name else item for item in table.column_names])
        table = tables.with_column(table, target, _as_list(ids))
        if trained is None:
            return table
        labels = np.where(trained, ids.values.astype(np.promote_types(ids.values.dtype, np.int32)), IGNORED)
        return tables.with_column(table, LABELS, _as_list(Ragged(labels, ids.offsets)))


def _as_list(rows: Ragged) -> pa.Array:
    return rows.to_arrow(pa.list_(pa.from_numpy_dtype(rows.values.dtype)))
