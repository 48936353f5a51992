"""`search`: count the occurrences of phrases or ids, and show the first ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from tokenbale._base import terminal
from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Data
from tokenbale._base.quantities import plural
from tokenbale._commands.report import Report, verb
from tokenbale._execution.starting import executor_for
from tokenbale._options.keywords import SearchOptions
from tokenbale._options.options import Options
from tokenbale._search.excerpts import where
from tokenbale._search.hits import run_search
from tokenbale._search.opening import open_corpus
from tokenbale._search.phrases import id_search, notes_on_eos, text_search
from tokenbale._search.reading.plan import plan_reading
from tokenbale._sources.ignored import ignored_facts, ignored_lines
from tokenbale._tokenizers.queries import Queries

_HITS = 10
_LISTED_QUERIES = 20


@verb
def search(source: Data, text: str | None = None, **options: Unpack[SearchOptions]) -> Report:
    """Count the occurrences of `text` in a corpus of any format, and show the first ones in context.

    The count is that of a plain search of each document's text, overlapping matches included. Give `ids` to search
    for token ids instead, or `queries` to search for each text in a file. Nothing is written.

    >>> search("packed", "the river").count
    12
    """
    parsed = Options.parse("search", options)
    if sum([text is not None, bool(parsed.ids), parsed.queries is not None]) != 1:
        raise UsageError("Give exactly one thing to search for: a TEXT, --ids 1,2,3 or --queries FILE.")
    if text is not None and not (isinstance(text, str) and text):
        raise UsageError("TEXT must be a phrase of at least one character. To search for token ids, use --ids.")
    corpus = open_corpus(source, parsed, needs_tokenizer=text is not None, keeps_spaces=True)
    layout, queries, tokenizer = corpus.layout, corpus.queries, corpus.tokenizer
    limit = _HITS if parsed.limit is None else parsed.limit
    if text is not None:
        wanted, phrases = text_search([text], corpus, limit)
    elif queries and queries.texts:
        wanted, phrases = text_search(queries.texts, corpus, limit)
    else:
        rows = queries.ids_for(tokenizer).to_arrow().to_pylist() if queries else [parsed.ids]
        wanted, phrases = id_search(rows, corpus, limit)
        layout = replace(layout, encoder=tokenizer)
    with executor_for(parsed.workers, parsed.ray) as executor:
        plan = plan_reading(corpus.source, layout, executor)
        found = run_search(plan, wanted, executor)
    counts = found.matches[phrases].tolist()
    first_queries = {phrase: number for number, phrase in reversed(list(enumerate(phrases)))}
    for hit in found.hits:
        number = first_queries[hit.pop("phrase")]
        hit["query"] = number if queries else None
    facts: dict[str, Any] = {
        "count": int(found.matches.sum()),
        "documents": found.documents,
        "splits": found.by_split,
        "hits": found.hits,
        "queries": _query_facts(queries, counts) if queries else None,
        "rows": found.counts.rows,
        "tokens": None if layout.holds_text and not layout.encoder else found.counts.tokens,
        "tokenizer": tokenizer.record.name if tokenizer else None,
        "ignored": ignored_facts(corpus.source.ignored),
        "notes": corpus.notes + plan.notes + notes_on_eos(wanted, corpus, plan),
    }
    return Report(facts, terminal.Escaped("\n".join(_summary(facts, corpus.source.label))))


def _query_facts(queries: Queries, counts: list[int]) -> list[dict[str, Any]]:
    return [queries.describe(number, whole=True) | {"count": count} for number, count in enumerate(counts)]


def _summary(facts: dict[str, Any], label: str) -> Iterator[str]:
    """The lines to print, each escaped for a terminal."""
    for hit in facts["hits"]:
        context, (start, stop) = hit["context"], hit["span"]
        before, match, after = map(terminal.one_line, (context[:start], context[start:stop], context[stop:]))
        yield terminal.one_line(where(hit))
        yield f"  {before}{terminal.green(match) if terminal.has_colour() else f'[[{match}]]'}{after}"
    if facts["hits"]:
        yield ""
    if facts["queries"] is not None:
        yield from map(terminal.one_line, _query_lines(facts["queries"]))
    yield from map(terminal.escape, ignored_lines(facts["ignored"]))
    for note in facts["notes"]:
        yield terminal.escape(f"Note: {note}")
    yield terminal.one_line(_conclusion(facts, label))


def _query_lines(queries: list[dict[str, Any]]) -> Iterator[str]:
    occurring = sorted((query for query in queries if query["count"]), key=lambda query: -query["count"])
    for query in occurring[:_LISTED_QUERIES]:
        yield f"{query['count']:>11,}  {str(query.get('text') or query['ids'])[:100]}"
    rest = " Add --json for the count of each." if len(occurring) > _LISTED_QUERIES else ""
    yield f"Queries that occur: {len(occurring):,} of {len(queries):,}.{rest}"


def _conclusion(facts: dict[str, Any], label: str) -> str:
    count, shown = facts["count"], len(facts["hits"])
    if not count:
        return f"No match in the {plural(facts['rows'], 'row')} of {label}."
    text = f"{count:,} {'match' if count == 1 else 'matches'} in {plural(facts['documents'], 'document')} of {label}"
    if len(facts["splits"]) > 1:
        text += f" ({', '.join(f'{split}: {matches:,}' for split, matches in facts['splits'].items())})"
    return f"{text}. Showing the first {shown:,}; --limit shows more." if 0 < shown < count else f"{text}."
