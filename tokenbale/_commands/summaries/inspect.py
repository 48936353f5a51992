"""The facts of `inspect`, laid out for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural, show_size
from tokenbale._base.terminal import Escaped, escape, one_line
from tokenbale._commands.summaries.findings import finding_lines, shortened
from tokenbale._commands.summaries.rows import row_lines, sample_lines
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale._sources.ignored import ignored_lines
from tokenbale.cards.figures import histogram_lines, ledger_lines

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

Facts = dict[str, Any]
Entry = tuple[str, list[str]]  # a label, and the lines beside it

_LISTED_PROBLEMS = 5
_ROWS_ARE = {"documents": ", one document each", "packed": ", packed", "stream": ", with no boundaries inside"}


def describe(
    facts: Facts, source: Source, tally: Tally | None, problems: list[DataError], tokenizer: "Tokenizer | None"
) -> Escaped:
    """The summary. It is escaped here and not by the report, so that the colours of `--row` get through."""
    entries = [*_what(facts), *_counts(facts)]
    row_entries: list[Entry] = []
    if "row" in facts:
        row_entries += _row(facts["row"], source.root, ids_beside_text=True)
    elif "row_range" in facts:
        for row in facts["row_range"]:
            row_entries += _row(row, source.root, ids_beside_text=False)
    elif "inventory" not in facts:
        entries += _contents(facts, source, tally, tokenizer)
        entries += [("sample", [_place(row, source.root), *_indented(sample_lines(row))]) for row in facts["samples"]]
    entries += _inventory(facts.get("inventory", []))
    remarks = [shortened(line, source.root) for line in _remarks(facts, problems)]
    lines = [one_line(source.label), *map(one_line, _table(entries)), *_table(row_entries), *map(escape, remarks)]
    return Escaped("\n".join(lines))


def _table(entries: list[Entry]) -> Iterator[str]:
    for label, texts in entries:
        for number, text in enumerate(texts):
            yield f"  {'' if number else label:<11} {text}"


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _place(row: Facts, root: str) -> str:
    return one_line(shortened(row["place"], root))


def _what(facts: Facts) -> Iterator[Entry]:
    size = f"{plural(facts['files'], 'file')} of {show_size(facts['bytes'])}"
    missing = f", and {len(facts['missing']):,} missing" if facts["missing"] else ""
    yield "format", [f"{facts['format']}, {size}{missing}"]
    if len(facts["configs"]) > 1:
        yield "configs", [f"{', '.join(facts['configs'])} (choose with --input-config)"]
    marks = {facts["column"]: "  (the tokens)"} if len(facts["schema"]) > 1 else {}
    yield "columns", [f"{name}: {kind}{marks.get(name, '')}" for name, kind in facts["schema"].items()]


def _counts(facts: Facts) -> Iterator[Entry]:
    read = facts["read"] or {}
    rows = _count(facts["rows"], read.get("rows"))
    if read.get("rows") in (None, facts["rows"]):
        rows += _ROWS_ARE.get(facts["rows_are"], "")
    yield "rows", [rows]
    if facts["column"] or facts["tokens"] is not None:
        yield "tokens", [_count(facts["tokens"], read.get("tokens"))]
    if facts["trained_tokens"] is not None:
        yield "trained", [plural(facts["trained_tokens"], "token")]
    if facts["raw_bytes"] is not None:
        yield "data", [f"{facts['raw_bytes']:,} bytes ({show_size(facts['raw_bytes'])}) before compression"]
    if list(facts["splits"]) != ["train"]:
        yield "splits", [f"{name}: {_split(split)}" for name, split in facts["splits"].items()]


def _count(count: int | None, read: int | None) -> str:
    """A count, and how much of it was really read."""
    if count is not None and count == read:
        return f"{count:,}"
    text = "unknown" if count is None else f"{count:,}, as declared"
    return text if read is None else f"{text}; {read:,} could be read"


def _split(split: Facts) -> str:
    counts = [plural(split[f"{unit}s"], unit) for unit in ("row", "token") if split[f"{unit}s"] is not None]
    return ", ".join(counts) or "not counted"


def _contents(facts: Facts, source: Source, tally: Tally | None, tokenizer: "Tokenizer | None") -> Iterator[Entry]:
    if tally and tally.tokens:
        yield "ids", [f"{tally.smallest_id:,} to {tally.largest_id:,}"]
        spread = f"{tally.shortest:,} to {tally.longest:,}, mean {tally.tokens / tally.rows:,.1f}"
        same = tally.shortest == tally.longest
        yield "lengths", [f"{tally.longest:,} in every row"] if same else [spread, *histogram_lines(tally)]
    if facts["separators"] and tally:
        yield "separators", list(_separators(facts["separators"], tally.rows, tokenizer))
    if record := facts["tokenizer"]:
        yield "tokenizer", [f"{record['name']}, with ids up to {record['largest_id']:,}"]
    if facts["digest"]:
        yield "digest", [facts["digest"]]
    if source.config and source.config.ledger and facts["column"]:
        yield "ledger", ledger_lines(source.config.ledger)


def _separators(found: Facts, rows: int, tokenizer: "Tokenizer | None") -> Iterator[str]:
    def named(token_id: int) -> str:
        token = tokenizer.token(token_id) if tokenizer else None
        return f"id {token_id}" + (f" {token!r}" if token else "")

    if found["eos"] is None:
        yield "no EOS is known; name it with --eos or --tokenizer"
    elif found["inferred"]:
        yield f"{named(found['eos'])} ends {found['rows_ending']:,} of {plural(rows, 'row')}, so it is likely the EOS"
    else:
        ends = f"ends {found['rows_ending']:,} of {plural(rows, 'row')}"
        yield f"EOS, {named(found['eos'])}, occurs {plural(found['count'], 'time')} and {ends}"
    if found["bos"] is not None:
        yield f"{named(found['bos'])} starts {found['rows_starting']:,} of {plural(rows, 'row')}"


def _row(row: Facts, root: str, *, ids_beside_text: bool) -> Iterator[Entry]:
    heading = f"of split {row['split']!r}: {_place(row, root)}"
    yield f"row {row['number']}", [heading, *_indented(row_lines(row, ids_beside_text=ids_beside_text))]
    lines = [", ".join(f"{key}: {value!r}" for key, value in item.items()) for item in row["documents"] or ()]
    yield "documents", list(map(one_line, lines))


def _inventory(inventory: list[Facts]) -> Iterator[Entry]:
    def with_role(role: str) -> list[Facts]:
        return [entry for entry in inventory if entry["role"] == role]

    yield "data files", [f"{entry['path']} (split {entry['split']})" for entry in with_role("data")]
    yield "companions", [entry["path"] for entry in with_role("companion")]
    yield "ignored", [f"{entry['path']} ({entry['reason']})" for entry in with_role("ignored")]


def _remarks(facts: Facts, problems: list[DataError]) -> Iterator[str]:
    yield from finding_lines(problems[:_LISTED_PROBLEMS])
    if len(problems) > _LISTED_PROBLEMS:
        yield f"`tokenbale verify` lists {plural(len(problems) - _LISTED_PROBLEMS, 'more problem')}."
    yield from (f"Skipped {skip.where}: {skip.problem}" for skip in facts["skipped"])
    if "inventory" not in facts:
        yield from ignored_lines(facts["ignored"])
    yield from (f"Warning: {warning}" for warning in facts["warnings"])
    yield from (f"Note: {note}" for note in facts["notes"])
    if consumer := facts.get("consumer"):
        if consumer["reads_correctly"]:
            basis = "" if facts["read"] else ", as far as its metadata shows"
            yield f"{consumer['name']} would read this dataset correctly{basis}."
        else:
            yield f"{consumer['name']} would not read this dataset correctly:"
            yield from (f"  {reason}" for reason in consumer["objections"])
