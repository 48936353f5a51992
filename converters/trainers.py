"""What each trainer reads, as one table: `--for` writes by it, and `inspect --for` judges by it."""

import json
from dataclasses import dataclass, field
from typing import Any

from tokenbale._model import records
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.manifest import DEFAULT_CONFIG, Config
from tokenbale._model.parts import Source
from tokenbale._model.ragged import dtype_of
from tokenbale._model.tally import Tally
from tokenbale._storage import storage


@dataclass(frozen=True)
class Consumer:
    formats: tuple[str, ...]  # that it reads; the first is written
    columns: tuple[str, ...] = ()  # names under which it finds tokens; the first is written
    dtypes: tuple[str, ...] = ()  # that it reads correctly, where not all
    compressed: bool = True  # it reads compressed MDS shards
    hides: tuple[str, ...] = ()  # columns that it takes in the place of the tokens
    names_tokenizer_in: str = ""  # a file from which it takes a name, and loads that tokenizer
    defaults: dict[str, Any] = field(default_factory=dict)
    pack_defaults: dict[str, Any] = field(default_factory=dict)
    usage: tuple[str, ...] = ()  # lines to paste; without any, those of the format


CONSUMERS = {
    "llm-foundry": Consumer(
        ("mds",),
        ("tokens",),
        hides=("text",),
        defaults={"dtype": "int32"},
        usage=(
            "train_loader:",
            "  name: text",
            "  dataset:",
            "    remote: {folder}",
            "    local: CACHE_FOLDER  # it unpacks shards there, and deletes the compressed ones",
            "    split: {split}",
            "    max_seq_len: {length}",
        ),
    ),
    # Its streaming loader takes any array's bytes for int64, and the other one reads raw shards only.
    "modernbert": Consumer(
        ("mds",),
        ("input_ids",),
        ("int64",),
        compressed=False,
        hides=("text",),
        defaults={"dtype": "int64", "compression": "none"},
        usage=(
            "train_loader:",
            "  name: text",
            "  dataset:",
            "    local: {folder}",
            "    split: {split}",
            "    max_seq_len: {length}",
            "    streaming: false",
        ),
    ),
    "megatron": Consumer(("megatron", "fast-llm"), dtypes=("uint8", "int8", "int16", "uint16", "int32", "int64")),
    "fast-llm": Consumer(("fast-llm",)),
    "nanotron": Consumer(
        ("datatrove",),
        names_tokenizer_in="the .ds.metadata files",
        usage=("data_stages:", "- data:", "    dataset:", "      dataset_folder: {split_folder}"),
    ),
    "saelens": Consumer(
        ("parquet", "arrow"),
        ("input_ids", "tokens"),
        names_tokenizer_in="sae_lens.json",
        pack_defaults={"eos": "none", "bos": "auto", "bos_at": "both"},
        usage=(
            "dataset_path={folder},  # once pushed, its name on the Hub",
            "is_dataset_tokenized=True,",
            "context_size={length},",
        ),
    ),
    "trl": Consumer(
        ("parquet", "arrow", "jsonl"),
        ("input_ids",),
        pack_defaults={"strategy": "best-fit", "tail": "keep"},
        usage=(
            'train_dataset = load_dataset({folder}{config}, split="train")',
            "SFTConfig(padding_free=True, packing=False, max_length=None)",
        ),
    ),
}


def usage(name: str, config: Config, folder: str) -> list[str]:
    own = storage.parent(config.shards[0].files[0].path)
    has_splits = list(config.splits) != ["train"]
    values = {
        "folder": storage.join(folder, storage.parent(own) if has_splits else own)
        if config.format == "mds"
        else folder,
        "split_folder": storage.join(folder, own),
        "split": storage.name(own) if has_splits else None,
        "length": config.tally.longest,
    }
    texts = {key: json.dumps(value.rstrip("/") if isinstance(value, str) else value) for key, value in values.items()}
    named = "" if config.name == DEFAULT_CONFIG else f", {json.dumps(config.name)}"
    return [line.format(**texts, config=named) for line in CONSUMERS[name].usage]


def caveats(name: str | None, config: Config) -> list[str]:
    file, record = name and CONSUMERS[name].names_tokenizer_in, config.tokenizer
    if not file or (record and record.revision) or (name == "saelens" and not files(name, config)):
        return []
    problem = f"{record.name!r} is no Hub id, so it must lead to that tokenizer there" if record else "none is known"
    return [
        f"{name} loads the tokenizer that is named in {file}, and {problem}. --tokenizer with a Hub id avoids this."
    ]


def files(name: str | None, config: Config) -> dict[str, bytes]:
    """The files that a consumer looks for beside the data."""
    if name != "saelens" or config.tokenizer is None or config.name != DEFAULT_CONFIG:
        return {}
    marks = config.separators
    facts = {
        "sae_lens_version": "6.18.0",
        "tokenizer_name": config.tokenizer.name,
        "original_dataset": config.sources[0].name,
        **dict.fromkeys(("original_dataset_name", "original_split", "original_data_files", "original_column_name")),
        "context_size": config.tally.longest,
        "shuffled": bool(config.recipe.get("shuffle")),
        "seed": config.recipe.get("seed"),
        "begin_batch_token": marks.bos if marks.bos_at != "document" else None,
        "begin_sequence_token": None,
        "sequence_separator_token": marks.bos if marks.bos is not None and marks.bos_at != "row" else marks.eos,
        "disable_concat_sequences": config.recipe.get("strategy") == "single",
    }
    return {"sae_lens.json": records.dump(facts, indent=2)}


def objections(name: str, source: Source, column: str | None, tally: Tally | None) -> list[str]:
    """Why this consumer would refuse or misread the dataset."""
    consumer, names = CONSUMERS[name], source.schema.names
    if source.format not in consumer.formats:
        return [f"It reads {' or '.join(consumer.formats)}, and this is {source.format}."]
    if column is None:
        return ["No column holds token ids."]
    dtype, paths = dtype_of(source.schema.field(column).type).name, [*(f.path for f in source.files), *source.missing]
    uneven = tally is not None and tally.shortest != tally.longest
    assumed = source.config and source.config.tokenizer and source.config.tokenizer.largest_id < 65_499
    checks = {
        f"It looks for tokens in {' or '.join(map(repr, consumer.columns))}, and they are in {column!r}.": (
            consumer.columns and column not in consumer.columns
        ),
        f"It reads ids as {' or '.join(consumer.dtypes)}, and these are {dtype}.": (
            consumer.dtypes and dtype not in consumer.dtypes
        ),
        "Its non-streaming loader reads raw shards only, and these are compressed.": (
            not consumer.compressed and any(".mds." in storage.name(path) for path in paths)
        ),
        **{f"It would tokenize the column {item!r} and pass over the ids.": item in names for item in consumer.hides},
        f"It takes bytes for int64 unless token_encoding_type is set, and these are {dtype}.": (
            name == "llm-foundry" and dtype != "int64" and any("No type is declared" in note for note in source.notes)
        ),
        f"It would take the column 'tokens' and pass over {column!r}.": (
            name == "saelens" and "tokens" in names and column != "tokens"
        ),
        "It checks the first row's length only, and the rows differ in length. Pack them.": name == "saelens"
        and uneven,
        f"It needs {SEQ_LENGTHS} that add up to each row's length, and these rows are padded.": (
            name == "trl" and source.config and source.config.separators.pad is not None
        ),
        f"The rows are packed without {SEQ_LENGTHS}, so attention would cross documents.": (
            name == "trl" and source.rows_are == "packed" and SEQ_LENGTHS not in names
        ),
        "It reads pairs with an index of version 1, and Fast-LLM wrote a later layout here.": (
            name == "megatron" and any(map(_is_later_layout, source.files))
        ),
        f"With --per-dataset-sequences-path it assumes uint16 for this vocabulary, and the ids are {dtype}.": (
            name == "megatron" and assumed and dtype != "uint16"
        ),
        "Today's loader needs a fast_llm_config.yaml, and rejects the JSON manifest.": (
            name == "fast-llm" and not any(file.path.endswith((".yaml", ".yml")) for file in storage.walk(source.root))
        ),
        "It needs a .ds.metadata file beside the ids.": (
            name == "nanotron" and not any(path.endswith(".metadata") for path in paths)
        ),
    }
    return [reason for reason, holds in checks.items() if holds]


def _is_later_layout(file: storage.File) -> bool:
    is_index = file.path.lower().endswith(".idx")
    return file.path.endswith(".fast_llm_dataset") or (
        is_index and storage.read(file.path, 9, 10).to_pybytes() != b"\1"
    )
