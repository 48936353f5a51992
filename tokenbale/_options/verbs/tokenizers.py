"""The verbs that study tokenizers."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import READING

VERBS = (
    Verb(
        "compare",
        "show which tokenizer suits a text, and how tokenizers differ",
        "[TOKENIZER...]",
        f"{READING} text tokenizer_regex",
        (
            "compare openai-community/gpt2 google-t5/t5-small --text texts.jsonl",
            "compare --census census --text texts.jsonl",
            "compare openai-community/gpt2 --census census",
        ),
        {
            "census": "with no tokenizer, rank this census on the text; with one, list its nearest relatives there",
            "column": "the column that holds the text (default: found by its name)",
        },
    ),
    Verb(
        "census",
        "describe many tokenizers in two tables, `models` and `tokenizers`",
        "[MODEL_OR_PATH...] -o",
        "census tokenizer_regex to shard_size overwrite author search limit export workers",
        (
            "census openai-community/gpt2 FacebookAI/roberta-base -o census",
            "census --author EleutherAI --limit 100 -o census",
            "census 4ddf928b --census census --export -o tokenizer.json",
        ),
        {
            "limit": "take at most this many Hub models",
            "tokenizer_regex": "the pattern that splits text, for each tokenizer file that needs one",
        },
    ),
    Verb(
        "identify",
        "find the tokenizer that made a dataset's ids",
        "SRC",
        READING,
        ("identify corpus.bin --census census",),
    ),
)
