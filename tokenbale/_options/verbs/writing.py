"""The verbs that run the pipeline."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import READING

_ROWS = f"{READING} drop_columns input_rows tokenizer dtype eos bos work_dir"
_FILES = "to compression hashes shard_size consumer config overwrite ray task dry_run"
_DOCUMENTS = "on_error from_tokenizer shuffle seed holdout weights max_tokens repeat"
PACKING = "length bos_at pad tail strategy"

VERBS = (
    Verb(
        "pack",
        "pack documents, as token ids or text, into rows of one length",
        "SRC... -o",
        f"{_ROWS} {_FILES} {_DOCUMENTS} {PACKING}",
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
        f"{_ROWS} {_FILES} {_DOCUMENTS} decode",
        (
            "convert corpus/ -o pairs --to megatron",
            "convert texts.jsonl -o shards --for llm-foundry --tokenizer openai-community/gpt2",
        ),
    ),
    Verb(
        "unpack",
        "turn packed rows back into documents",
        "SRC -o",
        f"{_ROWS} {_FILES} in_order decode",
        ("unpack packed -o texts --decode --to jsonl",),
    ),
    Verb("load", "open any source as a `datasets` object", None, f"{_ROWS} {_DOCUMENTS} {PACKING}"),
)
