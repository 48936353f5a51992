"""The verbs that study tokenizers."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import READING

VERBS = (
    Verb(
        "census",
        "describe many tokenizers in two tables, `models` and `tokenizers`",
        "[MODEL_OR_PATH...] -o",
        "census to shard_size overwrite author search limit export workers",
        (
            "census openai-community/gpt2 FacebookAI/roberta-base -o census",
            "census --author EleutherAI --limit 100 -o census",
            "census 4ddf928b --census census --export -o tokenizer.json",
        ),
    ),
    Verb(
        "identify",
        "find the tokenizer that made a dataset's ids",
        "SRC",
        READING,
        ("identify corpus.bin --census census",),
    ),
)
