"""`compare`: which tokenizer suits a text, and how tokenizers differ."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from typing import Any

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location, locations
from tokenbale._census.comparing import efficiency, pairs, summary
from tokenbale._census.comparing.texts import Text, read_text
from tokenbale._census.comparing.whole_census import WholeCensus
from tokenbale._commands.report import Report, verb
from tokenbale._options.keywords import CompareOptions
from tokenbale._options.options import Options
from tokenbale._sources.given import sources_of
from tokenbale._sources.opening import open_source
from tokenbale._storage import remote
from tokenbale._tokenizers.census_lookup import NotInCensus
from tokenbale._tokenizers.finding import find_tokenizer
from tokenbale._tokenizers.kinds.tiktoken import PatternNeeded
from tokenbale._tokenizers.tokenizer import Tokenizer

_SAMPLE_BYTES = 4_000_000
_CENSUS_SAMPLE_BYTES = 200_000  # a census can hold thousands of tokenizers
_PAIRS_SHOWN = 10


@verb
def compare(tokenizers: Location | Iterable[Location] = (), **options: Unpack[CompareOptions]) -> Report:
    """Measure tokenizers on each `text`, and compare each pair of them.

    With `census` and no tokenizer, rank the whole census on the text. With `census` and one tokenizer, list its
    nearest relatives.

    >>> compare(["openai-community/gpt2", "FacebookAI/roberta-base"]).pairs[0]["shared_tokens"]
    50257
    """
    parsed = Options.parse("compare", options)
    names = _names_of(tokenizers)
    _require_enough(names, parsed)
    found = _find_all(names, parsed.census, parsed.tokenizer_regex)
    most_bytes = _SAMPLE_BYTES if names else _CENSUS_SAMPLE_BYTES
    texts = _read_texts(parsed, most_bytes)
    notes = [note for text in texts for note in text.notes]
    notes += [warning for _, tokenizer in found for warning in tokenizer.warnings]
    census = WholeCensus(parsed.census or "", parsed.workers)

    results = _measure(found, texts) if names else census.efficiencies(texts)
    sections = [summary.efficiency_table(text, [item for item in results if item.text == text.name]) for text in texts]
    vocabularies = [pairs.Vocabulary.of(tokenizer.definition) for _, tokenizer in found]
    facts: dict[str, Any] = {"efficiency": results, "relatives": []}
    facts["texts"] = [{"text": text.name, "bytes": text.size, "sampled": text.sampled} for text in texts]
    facts["pairs"], pair_sections = _compare_pairs(found, vocabularies, texts)
    sections += pair_sections
    if parsed.census and len(found) == 1:
        facts["relatives"] = census.relatives(*found[0])
        sections.append(summary.relatives_table(names[0], len(vocabularies[0].tokens), facts["relatives"]))
    if census.skipped:
        first = census.skipped[0]["reason"]
        notes.append(f"Some tokenizers of the census could not be used ({len(census.skipped):,}), such as {first}")
    if notes:
        sections.append([f"Note: {note}" for note in notes])
    return Report(facts | {"skipped": census.skipped, "notes": notes}, "\n\n".join(map("\n".join, sections)))


def _names_of(tokenizers: Location | Iterable[Location]) -> list[str]:
    try:
        return [name.strip() for name in locations(tokenizers)]
    except UsageError:
        raise UsageError(
            "Name each tokenizer by a Hub id or a path. Save a tokenizer object to a file first."
        ) from None


def _read_texts(options: Options, most_bytes: int) -> list[Text]:
    """Read each source of `text` once. Several Python objects are told apart by their places in the list."""
    texts = {}
    reading = replace(options.reading, prefers_text=True)
    for place, item in enumerate(sources_of(options.text, options), 1):
        if isinstance(item, str):
            name, source = remote.public(item), open_source(item, reading)
        else:
            name, source = item.label if len(options.text) == 1 else f"{item.label} {place}", item
        if name not in texts:
            texts[name] = read_text(name, source, options.column, most_bytes)
    return list(texts.values())


def _require_enough(names: list[str], options: Options) -> None:
    if not names and not (options.census and options.text):
        raise UsageError("Name some tokenizers to compare. To rank a whole census instead, give --census and --text.")
    if len(names) == 1 and not (options.census or options.text):
        raise UsageError(f"There is nothing to compare {names[0]} with. Add a second tokenizer, --text or --census.")


def _find_all(names: list[str], census: str | None, regex: str | None) -> list[tuple[str, Tokenizer]]:
    """Return each name with its tokenizer. `regex` goes to those that need one."""
    found, is_regex_used = [], False
    for name in names:
        try:
            tokenizer = _find(name, census, None)
        except PatternNeeded:
            if regex is None:
                raise
            tokenizer, is_regex_used = _find(name, census, regex), True
        found.append((name, tokenizer))
    if regex is not None and not is_regex_used:
        raise UsageError("None of these tokenizers needs --tokenizer-regex. Leave the option out.")
    return found


def _find(name: str, census: str | None, regex: str | None) -> Tokenizer:
    try:
        return find_tokenizer(name, census, regex)
    except NotInCensus:
        if "/" not in name:
            raise
        return find_tokenizer(name, None, regex)  # a Hub model can be compared with a census that lacks it


def _measure(found: list[tuple[str, Tokenizer]], texts: list[Text]) -> list[efficiency.Efficiency]:
    by_tokenizer = [[efficiency.measure(name, tokenizer, text) for text in texts] for name, tokenizer in found]
    return [result for of_text in zip(*by_tokenizer, strict=True) for result in efficiency.ranked(list(of_text))]


def _compare_pairs(
    found: list[tuple[str, Tokenizer]], vocabularies: list[pairs.Vocabulary], texts: list[Text]
) -> tuple[list[dict[str, Any]], list[list[str]]]:
    """Return the facts about each pair, and the sections of the summary."""
    facts, sections = [], []
    for first, second in combinations(range(len(found)), 2):
        names, tokenizers = (found[first][0], found[second][0]), (found[first][1], found[second][1])
        both = vocabularies[first], vocabularies[second]
        pair = pairs.compare_pair(names, [tokenizer.definition for tokenizer in tokenizers], both)
        passages = []
        if len(found) == 2:
            passages = [item for text in texts for item in pairs.different_passages(*tokenizers, text)]
        facts.append(vars(pair) | {"passages": [passage.facts() for passage in passages]})
        sections.append(summary.pair_section(pair, [len(vocabulary.tokens) for vocabulary in both], passages))
    if len(sections) > _PAIRS_SHOWN:
        sections[_PAIRS_SHOWN:] = [[f"--json lists {len(sections) - _PAIRS_SHOWN:,} more pairs."]]
    return facts, sections
