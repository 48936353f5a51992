"""Options that drop documents. They apply in this order."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import PATH, TEXT

# Each of these adds a step that drops whole documents.
FILTERS = ("where", "dedup", "decontaminate", "drop_repetitive")


@dataclass(frozen=True)
class Filtering:
    where: str | None = option(
        None,
        'keep the documents for which this SQL condition holds, such as "score >= 3 AND num_tokens > 50"',
        TEXT,
        "CONDITION",
    )
    dedup: bool = option(False, "drop each document that has exactly the same ids as an earlier one")
    decontaminate: str | None = option(
        None, "drop the training documents that share a run of --overlap tokens with a text in FILE", PATH, "FILE"
    )
    drop_repetitive: bool = option(
        False, "drop documents in which a run of 1 to 13 tokens repeats at least 32 times in a row"
    )
    dropped: str | None = option(None, "list the dropped documents in this .parquet, .jsonl or .csv file", PATH, "FILE")
