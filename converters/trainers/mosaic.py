"""Trainers that read MDS shards: llm-foundry and ModernBERT."""

from collections.abc import Iterator
from typing import Any, ClassVar

from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._model.config import Config
from tokenbale._storage import storage
from tokenbale.converters.trainers.base import Facts, Trainer, first_split_folder, quoted


class LlmFoundry(Trainer):
    name = "llm-foundry"
    formats = ("mds",)
    columns = ("tokens",)
    hides = ("text",)
    defaults: ClassVar[dict[str, Any]] = {"dtype": "int32"}

    def usage(self, config: Config, folder: str) -> list[str]:
        root, split = _root_and_split(config, folder)
        return [
            "train_loader:",
            "  name: text",
            "  dataset:",
            f"    remote: {root}",
            "    local: CACHE_FOLDER  # it unpacks shards there, and deletes the compressed ones",
            f"    split: {split}",
            f"    max_seq_len: {config.tally.longest}",
        ]

    def problems(self, facts: Facts) -> Iterator[str]:
        if facts.source and facts.dtype != "int64" and _stores_bytes(facts):
            yield f"It reads a `bytes` column as int64, and these ids are {facts.dtype}. Set token_encoding_type."


class ModernBert(Trainer):
    """ModernBERT's streaming loader reads every array as int64. Its other loader reads only uncompressed shards."""

    name = "modernbert"
    formats = ("mds",)
    columns = ("input_ids",)
    dtypes = ("int64",)
    hides = ("text",)
    needs_bos = True
    obeys_attention_mask = True
    defaults: ClassVar[dict[str, Any]] = {"dtype": "int64", "compression": "none"}

    def allowed_values(self, strategy: str) -> dict[str, tuple[str, ...]]:
        return {**super().allowed_values(strategy), "compression": ("none",)}

    def usage(self, config: Config, folder: str) -> list[str]:
        root, split = _root_and_split(config, folder)
        return [
            "train_loader:",
            "  name: text",
            "  dataset:",
            f"    local: {root}",
            f"    split: {split}",
            f"    max_seq_len: {config.tally.longest}",
            "    streaming: false",
        ]

    def problems(self, facts: Facts) -> Iterator[str]:
        if any(".mds." in storage.name(path) for path in facts.paths):
            yield "Its non-streaming loader reads only uncompressed shards, and these are compressed."
        if facts.source and _stores_bytes(facts):
            yield "Its non-streaming loader drops every column that is not an array, and these ids are `bytes`."

    def advice(self, config: Config) -> list[str]:
        if not _lacks_bos(config):
            return []
        return ["modernbert expects each document to start with [CLS], and none was added. Give --bos auto."]


def _lacks_bos(config: Config) -> bool:
    """Whether we tokenized the text ourselves and left out the tokenizer's BOS. Other people's ids may have it."""
    if config.tokenizer is None:
        return False
    record = config.tokenizer
    has_own_bos = record.bos is not None and record.bos != record.eos
    return has_own_bos and bool(record.special_text) and config.separators.bos is None


def _stores_bytes(facts: Facts) -> bool:
    """Whether the first index says that the token column has the encoding `bytes`."""
    for path in facts.paths:
        index = storage.stat(path) if storage.name(path) == "index.json" else None
        if index is None:
            continue
        try:
            shard = records.read_json(index, "")["shards"][0]
            return bool(shard["column_encodings"][shard["column_names"].index(facts.column)] == "bytes")
        except (DataError, LookupError, TypeError, ValueError):
            continue  # the reader reports a damaged index
    return False


def _root_and_split(config: Config, folder: str) -> tuple[str, str]:
    """The two YAML values that lead a streaming dataset to the first split."""
    split_folder = first_split_folder(config)
    if list(config.splits) == ["train"]:
        return quoted(storage.join(folder, split_folder)), "null"
    return quoted(storage.join(folder, storage.parent(split_folder))), quoted(storage.name(split_folder))
