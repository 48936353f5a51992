"""The facts of `inspect`, laid out for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.findings import finding_lines, shortened
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale.cards.figures import histogram_lines, ledger_lines

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

Facts = dict[str, Any]
Entry = tuple[str, list[str]]

_LISTED_PROBLEMS = 5
_SHOWN_IDS = 12
_ROWS_ARE = {"documents": ", one document each", "packed": ", packed", "stream": ", with no boundaries inside"}


def describe(
    facts: Facts, source: Source, tally: Tally | None, problems: list[DataError], tokenizer: "Tokenizer | None"
) -> str:
    def place(path: str) -> str:
        return shortened(path, source.root)

    entries = [*_what(facts), *_counts(facts)]
    if "row" in facts:
        entries += _row(facts["row"], place(facts["row"]["place"]))
    else:
        entries += _contents(facts, source, tally, tokenizer)
        entries += [("sample", _sample(row, place(row["place"]))) for row in facts["samples"]]
    lines = [source.label]
    for label, texts in entries:
        lines += [f"  {'' if number else label:<11} {text}" for number, text in enumerate(texts)]
    return "\n".join([*lines, *map(place, _remarks(facts, problems))])


def _what(facts: Facts) -> Iterator[Entry]:
    size = f"{plural(facts['files'], 'file')} of {show_size(facts['bytes'])}"
    missing = f", and {len(facts['missing']):,} missing" if facts["missing"] else ""
    yield "format", [f"{facts['format']}, {size}{missing}"]
    if facts["configs"][1:]:
        yield "configs", [f"{', '.join(facts['configs'])} (choose with --input-config)"]
    marks = {facts["column"]: "  (the tokens)"} if len(facts["schema"]) > 1 else {}
    yield "columns", [f"{_printable(name)}: {kind}{marks.get(name, '')}" for name, kind in facts["schema"].items()]


def _counts(facts: Facts) -> Iterator[Entry]:
    read = facts["read"] or {}
    for unit in ("rows", "tokens"):
        count, found = facts[unit], read.get(unit)
        if count is None:
            text = "unknown" if facts["column"] or unit == "rows" else ""
        else:
            text = f"{count:,}" + ("" if count == found else ", as declared")
        if text and found is not None and found != count:
            text += f"; {found:,} could be read"
        elif unit == "rows":
            text += _ROWS_ARE.get(facts["rows_are"], "")
        yield unit, [text] if text else []
    if facts["raw_bytes"] is not None:
        yield "data", [f"{facts['raw_bytes']:,} bytes ({show_size(facts['raw_bytes'])}) before compression"]
    if list(facts["splits"]) != ["train"]:
        yield "splits", [f"{name}: {_split(split)}" for name, split in facts["splits"].items()]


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
        yield "tokenizer", [f"{_printable(record['name'])}, with ids up to {record['largest_id']:,}"]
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


def _sample(row: Facts, place: str) -> list[str]:
    return _values(row, place, _SHOWN_IDS)


def _values(row: Facts, place: str, shown_ids: int | None) -> list[str]:
    lines = [place]
    if row["ids"] is not None:
        ids = row["ids"][:shown_ids]
        lines.append(f"  {plural(row['length'], 'id')}: {' '.join(map(str, ids))}{' ...' * (len(ids) < row['length'])}")
    if row["text"] is not None:
        lines.append(f"  decoded: {row['text']!r}{' ...' * (len(row['ids']) < row['length'])}")
    return lines + [f"  {_printable(name)}: {value!r}" for name, value in row["columns"].items()]


def _row(row: Facts, place: str) -> Iterator[Entry]:
    yield f"row {row['number']}", _values(row, f"of split {row['split']!r}: {place}", None)
    if row["documents"] is not None:
        yield "documents", [", ".join(f"{key}: {value!r}" for key, value in item.items()) for item in row["documents"]]


def _remarks(facts: Facts, problems: list[DataError]) -> Iterator[str]:
    yield from finding_lines(problems[:_LISTED_PROBLEMS])
    if more := len(problems[_LISTED_PROBLEMS:]):
        yield f"`tokenbale verify` lists {plural(more, 'more problem')}."
    yield from (f"Skipped {skip.where}: {skip.problem}" for skip in facts["skipped"])
    yield from (f"Warning: {warning}" for warning in facts["warnings"])
    yield from (f"Note: {note}" for note in facts["notes"])
    if consumer := facts.get("consumer"):
        if consumer["reads_correctly"]:
            basis = "" if facts["read"] else ", as far as its metadata shows"
            yield f"{consumer['name']} would read this dataset correctly{basis}."
        else:
            yield f"{consumer['name']} would not read this dataset correctly:"
            yield from (f"  {reason}" for reason in consumer["objections"])


def _printable(name: str) -> str:
    """A name from the data cannot send control codes to the terminal."""
    return name if name.isprintable() else repr(name)
