"""What the ids show about a dataset's separators and integer type, and the mistakes that this points to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokenbale._model.config import Separators
from tokenbale._model.ragged import Ints, Ragged

_KEPT = 8  # of each batch's commonest first and last ids
_WIDTH_SAMPLE = 1 << 16
_PAST_ANY_VOCABULARY = 1 << 22
_ENOUGH = 32  # rows or ids, below which a pattern may be chance
SEPARATOR_SHARE = 0.9  # this high because, without a separator, most documents still end in a full stop
_DOUBLED_SHARE = 0.05


@dataclass
class Evidence:
    """Counts that add up over batches. The counters are keyed by id."""

    filled_rows: int = 0
    first: Counter[int] = field(default_factory=Counter)
    last: Counter[int] = field(default_factory=Counter)
    first_twice: Counter[int] = field(default_factory=Counter)
    last_twice: Counter[int] = field(default_factory=Counter)
    eos_count: int = 0  # anywhere in a row; counted where the id is known beforehand
    eos_runs: int = 0
    eos_pairs: int = 0  # runs of exactly two: a longer one is padding

    def see(self, rows: Ragged, eos: int | None) -> None:
        values, lengths = rows.values, rows.lengths
        starts, stops = rows.offsets[:-1], rows.offsets[1:]
        filled, longer = lengths > 0, lengths > 1
        self.filled_rows += int(filled.sum())
        self.first += _commonest(values[starts[filled]])
        self.last += _commonest(values[stops[filled] - 1])
        self.first_twice += _commonest(_doubled(values, starts[longer], 1, lengths[longer]))
        self.last_twice += _commonest(_doubled(values, stops[longer] - 1, -1, lengths[longer]))
        if eos is not None and eos <= np.iinfo(values.dtype).max:
            places = np.flatnonzero(values == eos)
            runs = np.diff(np.flatnonzero(np.diff(places, prepend=-2, append=len(values) + 1) > 1))
            self.eos_count += len(places)
            self.eos_runs += len(runs)
            self.eos_pairs += int((runs == 2).sum())

    def add(self, other: "Evidence") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def common(self, counter: Counter[int]) -> int | None:
        """The id that starts or ends nearly every row, given `first` or `last`."""
        for token, count in counter.most_common(1):
            if count > 1 and count >= SEPARATOR_SHARE * self.filled_rows:
                return token
        return None


def _commonest(ids: Ints) -> Counter[int]:
    found, counts = np.unique(ids, return_counts=True)
    best = np.argsort(-counts, kind="stable")[:_KEPT]
    return Counter(dict(zip(found[best].tolist(), counts[best].tolist(), strict=True)))


def _doubled(values: Ints, edges: Ints, step: int, lengths: Ints) -> Ints:
    """The ids that appear exactly twice at the start (`step` 1) or the end (`step` -1) of their row."""
    pairs = values[edges] == values[edges + step]
    edges, lengths = edges[pairs], lengths[pairs]
    third = values[np.where(lengths > 2, edges + 2 * step, edges)]
    return values[edges[(lengths == 2) | (third != values[edges])]]


def separator_facts(evidence: Evidence, known: Separators, *, documents: bool) -> dict[str, Any]:
    """The separators and how often they occur. One that is not known is guessed from the rows' first or last ids."""
    eos = evidence.common(evidence.last) if known.eos is None and documents else known.eos
    bos = evidence.common(evidence.first) if known.bos is None else known.bos
    facts: dict[str, Any] = {"eos": eos, "bos": bos, "inferred": eos != known.eos}
    facts |= {"count": None, "doubled": None, "rows_ending": None, "rows_starting": None}
    if eos is not None:
        facts["count"] = evidence.last[eos] if known.eos is None else evidence.eos_count
        facts["rows_ending"] = evidence.last[eos]
        # Inside a packed row, an id that is also BOS or the padding can rightly appear twice.
        if documents or eos not in (bos, known.pad):
            facts["doubled"] = evidence.last_twice[eos] if documents else evidence.eos_pairs
    if bos is not None:
        facts["rows_starting"] = evidence.first[bos]
    return facts


def separator_warnings(evidence: Evidence, known: Separators, *, documents: bool, has_conversations: bool) -> list[str]:
    """Warn about separators that are missing or doubled. A chat template need not end a conversation with EOS."""
    facts = separator_facts(evidence, known, documents=documents)
    rows, bos = evidence.filled_rows, facts["bos"]
    warnings = _missing_eos(evidence, known.eos, documents) if rows and bos is None and not has_conversations else []
    ends = rows if documents else evidence.eos_runs
    if facts["doubled"] and facts["doubled"] >= _DOUBLED_SHARE * ends:
        warnings.append(
            f"Doubled separators: id {facts['eos']} appears twice at {facts['doubled']:,} of {ends:,} document "
            "ends. Two steps may each have added it."
        )
    doubled_starts = 0 if bos is None else evidence.first_twice[bos]
    if doubled_starts >= max(_DOUBLED_SHARE * rows, 1):
        warnings.append(
            f"Doubled separators: id {bos} appears twice at the start of {doubled_starts:,} of {rows:,} rows. "
            "The tokenizer and a later step may each have added it."
        )
    return warnings


def _missing_eos(evidence: Evidence, eos: int | None, documents: bool) -> list[str]:
    rows = evidence.filled_rows
    if eos is not None and not evidence.eos_count:
        return [f"No separators: id {eos} occurs nowhere. Check the tokenizer, or name the separator with --eos."]
    if not documents or (eos is None and rows < _ENOUGH):
        return []
    if eos is None:
        token, count = evidence.last.most_common(1)[0]
        name = f"the commonest last id, {token},"
    else:
        count, name = evidence.last[eos], f"id {eos}"
    if count >= SEPARATOR_SHARE * rows:
        return []
    return [
        f"No separators after many documents: {name} ends {count:,} of {rows:,} rows. "
        "`tokenbale pack --eos ID` adds those that are missing."
    ]


def sign_of_wrong_width(rows: Ragged) -> str | None:
    """Say why these ids seem to be read as another type than they were written in. None if they look right."""
    ids = rows.values[:_WIDTH_SAMPLE]
    if len(ids) < _ENOUGH:
        return None
    kind, bits = ids.dtype, ids.itemsize * 8
    if bits > 16 and (ids >= _PAST_ANY_VOCABULARY).mean() > 0.25:
        return f"many ids are too large for any vocabulary, which happens when a narrower type is read as {kind}"
    if kind == np.int16 and (ids < 0).mean() > 0.001:
        return "some ids are negative, as when uint16 is read as int16"
    # The high half of a wider id is 0, or for uint32 ids below 2**19, nearly so.
    if bits < 64 and (ids[1::2] <= (7 if bits == 16 else 0)).all() and len(np.unique(ids[::2])) > 12:
        return f"every second id is 0 or nearly, as when wider ones are read as {kind}"
    return None
