"""Opens a corpus together with the tokenizer that reads it."""

from tokenbale._base.errors import UsageError
from tokenbale._model.parts import Source
from tokenbale._options.options import Options, flag_of
from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer
from tokenbale._tokenizers.queries import Queries, read_queries
from tokenbale._tokenizers.tokenizer import Tokenizer


def tokenizer_for(source: Source, options: Options, notes: list[str]) -> Tokenizer | None:
    """The tokenizer that the user names, or else the recorded one."""
    if options.tokenizer is None:
        return recorded_tokenizer(source, options.census)
    tokenizer = find_tokenizer(options.tokenizer, options.census)
    notes += tokenizer.warnings
    if source.tokenizer and source.tokenizer.ids_hash != tokenizer.record.ids_hash:
        notes.append(
            f"The corpus was made with {source.tokenizer.name}, and {tokenizer.record.name} has another vocabulary. "
            "The results are probably wrong. To use the recorded tokenizer, leave out --tokenizer."
        )
    return tokenizer


def queries_for(options: Options, notes: list[str]) -> Queries | None:
    """The texts of `--queries`, if it is given."""
    if options.queries is None:
        for name in ("query_column", "query_config", "query_split", "overlap"):
            if name in options.given:
                raise UsageError(f"{flag_of(name)} needs --queries FILE.")
        return None
    queries = read_queries(
        options.queries, column=options.query_column, split=options.query_split, config=options.query_config
    )
    if queries.empty:
        notes.append(f"Left out the empty values of {queries.label}: {queries.empty:,}.")
    return queries
