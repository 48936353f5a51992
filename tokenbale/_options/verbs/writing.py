"""The verbs that run the pipeline."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import READING

_ROWS = f"{READING} drop_columns input_rows tokenizer tokenizer_regex dtype eos bos work_dir"
_FILES = "to compression hashes shard_size consumer config overwrite ray task dry_run"
_TEXT = "on_error from_tokenizer special_tokens chat_template train_on"
_FILTERS = "where dedup decontaminate overlap query_column query_config query_split drop_repetitive dropped"
_DOCUMENTS = f"{_TEXT} {_FILTERS} fill shuffle seed holdout holdout_by weights max_tokens repeat reshuffle"
PACKING = "length bos_at pad tail strategy seq_lengths too_long"

VERBS = (
    Verb(
        "pack",
        "pack documents, as token ids or text, into rows of one length",
        "SRC... -o",
        f"{_ROWS} {_FILES} append {_DOCUMENTS} {PACKING}",
        (
            "pack corpus/ -o packed --eos 50256",
            "pack 'texts/*.jsonl.gz' -o packed --tokenizer openai-community/gpt2 --shuffle",
            "pack web/ code/ -o mix --weights 70,30 --max-tokens 10B --holdout validation=0.001",
        ),
    ),
    Verb(
        "convert",
        "write the same rows and columns in another format",
        "SRC... -o",
        f"{_ROWS} {_FILES} append {_DOCUMENTS} decode",
        (
            "convert corpus/ -o pairs --to megatron",
            "convert texts.jsonl -o shards --for llm-foundry --tokenizer openai-community/gpt2",
        ),
        {"eos": "end each document with this id (default: auto if the run tokenizes, and otherwise none)"},
    ),
    Verb(
        "unpack",
        "turn packed rows back into documents",
        "SRC -o",
        f"{_ROWS} {_FILES} in_order decode",
        ("unpack packed -o texts --decode --to jsonl",),
    ),
    Verb(
        "build",
        "make a dataset's configs and card from one recipe file",
        "RECIPE -o",
        "check overwrite workers work_dir ray task dry_run",
        ("build recipe.yaml -o data", "build recipe.yaml -o data --check"),
        {
            "check": "change nothing, and exit with 1 if a config or the card is stale",
            "overwrite": "also replace a stale config that another command made, or that has `append: true`",
        },
    ),
    Verb("load", "open any source as a `datasets` object", None, f"{_ROWS} {_DOCUMENTS} {PACKING} revision"),
)
