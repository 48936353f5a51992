"""The verbs that look inside a corpus."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import READING

_SHARED = (
    f"{READING} input_rows in_order on_error tokenizer tokenizer_regex eos bos pad ray "
    "queries query_column query_config query_split"
)
_HELP = {
    "tokenizer": "the tokenizer that made the ids (default: the one in tokenbale.json)",
    "eos": "the id that ends each document (default: from tokenbale.json or the tokenizer)",
    "bos": "the id that starts each document (default: from tokenbale.json or the tokenizer)",
    "pad": "the id that pads rows, if neither tokenbale.json nor a seq_lengths column says where the padding is",
}

VERBS = (
    Verb(
        "search",
        "count the occurrences of a phrase, and show the first ones in context",
        "SRC [TEXT]",
        f"{_SHARED} ids limit",
        (
            'search packed "To be, or not to be"',
            "search corpus/ --ids 464,7850",
            "search packed --queries canaries.txt --json",
        ),
        _HELP
        | {
            "queries": "search for each text in this file or dataset; a .txt file has one on each line",
            "limit": "show at most this many hits; all of them are counted (default: 10)",
        },
    ),
    Verb(
        "audit",
        "report what would hurt a training run, such as duplicates, repetition and leaks",
        "SRC",
        f"{_SHARED} overlap strict html work_dir",
        ("audit packed --html audit.html", "audit packed --queries gsm8k.jsonl --query-column question --strict"),
        _HELP
        | {
            "queries": "also look for overlap with the texts in this file or dataset, such as a benchmark",
            "work_dir": "a local folder for scratch files (default: the system's temporary folder)",
        },
    ),
)
