"""Opens a corpus, together with the tokenizer that reads it and the texts to look for."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tokenbale._base.errors import TokenbaleError, UsageError
from tokenbale._base.locations import Data
from tokenbale._model.parts import Source
from tokenbale._options.options import Options, flag_of
from tokenbale._search.excerpts import Speller
from tokenbale._search.reading.layout import Layout, layout_of, with_token_ids
from tokenbale._sources.given import opened_source
from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer
from tokenbale._tokenizers.queries import Queries, read_queries
from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class OpenCorpus:
    source: Source
    layout: Layout
    tokenizer: Tokenizer | None
    speller: Speller
    queries: Queries | None
    notes: list[str]


def open_corpus(given: Data, options: Options, *, needs_tokenizer: bool, keeps_spaces: bool = False) -> OpenCorpus:
    """Open a corpus with its tokenizer and its queries.

    Without `needs_tokenizer`, a recorded tokenizer that cannot be fetched gives a note and no error.
    """
    source = opened_source(given, options)
    source.require_sound()
    notes = list(source.notes)
    if len(source.configs) > 1 and options.input_config is None:
        first, *others = source.configs
        notes.append(
            f"Only the config {first!r} was read. For another, give --input-config one of: {', '.join(others)}."
        )
    queries = _queries(options, notes, keeps_spaces)
    # Finding the layout may read a whole shard, which takes about as long as loading the tokenizer.
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(layout_of, source, options)
        tokenizer = _tokenizer(source, options, notes, needs_tokenizer or bool(queries and queries.texts))
        speller = Speller.of(tokenizer)
        layout = with_token_ids(coming.result(), source, options, tokenizer)
    return OpenCorpus(source, layout, tokenizer, speller, queries, notes)


def _tokenizer(source: Source, options: Options, notes: list[str], is_needed: bool) -> Tokenizer | None:
    """The tokenizer that the user names, or else the recorded one."""
    if options.tokenizer is None:
        try:
            return recorded_tokenizer(source, options.census)
        except (TokenbaleError, OSError) as error:
            if is_needed:
                raise
            notes.append(f"The recorded tokenizer could not be loaded. {error}")
            return None
    tokenizer = find_tokenizer(options.tokenizer, options.census, options.tokenizer_regex)
    notes += tokenizer.warnings
    if source.tokenizer and source.tokenizer.ids_hash != tokenizer.record.ids_hash:
        notes.append(
            f"The corpus was made with {source.tokenizer.name}, and {tokenizer.record.name} has another vocabulary. "
            "The results are probably wrong. To use the recorded tokenizer, leave out --tokenizer."
        )
    return tokenizer


def _queries(options: Options, notes: list[str], keeps_spaces: bool) -> Queries | None:
    if options.queries is None:
        for name in ("query_column", "query_config", "query_split", "overlap"):
            if name in options.given:
                raise UsageError(f"{flag_of(name)} needs --queries FILE.")
        return None
    queries = read_queries(
        options.queries,
        column=options.query_column,
        split=options.query_split,
        config=options.query_config,
        keeps_spaces=keeps_spaces,
    )
    notes += queries.notes
    return queries
