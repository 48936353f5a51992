"""Writes Fast-LLM datasets: Megatron pairs, the JSON manifest of its early versions and the YAML of its later ones."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError
from tokenbale._model import records
from tokenbale._model.config import Config, Shard
from tokenbale._model.parts import Part
from tokenbale._model.ragged import lengths_of
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Create, Place
from tokenbale.converters.fast_llm.reader import JSON_MANIFEST, Listed
from tokenbale.converters.fast_llm.spans import MaskIndex, spans_of
from tokenbale.converters.megatron.index import PairIndex, open_pair, write_index
from tokenbale.converters.megatron.writer import MegatronWriter
from tokenbale.converters.shared.ids import flat, masks
from tokenbale.converters.shared.ids.flat import LOSS


@dataclass(frozen=True)
class FastLlmWriter(MegatronWriter):
    name = "fast-llm"
    takes_mask = True

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        if largest_id < 32_767:
            return "int16"
        return "int32" if largest_id < 1 << 31 else "int64"

    def stores(self) -> list[str]:
        return masks.ids_and_mask(self)

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        if LOSS.name not in self.schema.names:
            return super().write(tables, create)
        spans = []

        def noting_spans(table: pa.Table) -> pa.Table:
            spans.append(spans_of(masks.flags_of(table, self.column), lengths_of(table[self.column])))
            return table

        with create(".bin") as file:
            lengths = flat.write_ids(map(noting_spans, tables), self.column, self.token_dtype, file)
        counts, pairs = (np.concatenate(arrays) for arrays in zip(*spans, strict=True))
        with create(".idx") as file:
            write_index(file, lengths, self.token_dtype.name, (counts, pairs))
        return {}

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        if LOSS.name not in self.schema.names or len(files) != 2:
            return super().reopen(files, shard)
        pair = open_pair(files[1], files[0], [])
        if not isinstance(pair.index, PairIndex) or pair.index.spans is None:
            raise DataError(files[1].path, "it lacks the spans that the manifest lists", RESTORE)
        return replace(pair, index=MaskIndex(pair.index)).parts()

    def stem(self, place: Place) -> str:
        return f"{place.folder}shard_0_{place.index}_{place.stamp}"  # its loader takes a dot for a suffix

    def indexes(self, config: Config) -> dict[str, bytes]:
        import yaml

        files = {}
        for (name, path), split in zip(_yaml_paths(config).items(), config.splits.values(), strict=True):
            prefixes, tokens = [s.files[0].path[:-4] for s in split.shards], [s.tally.tokens for s in split.shards]
            listed = [
                Listed(storage.name(prefix), shard.tally.rows, count, count / (sum(tokens) or 1))
                for prefix, shard, count in zip(prefixes, split.shards, tokens, strict=True)
            ]
            files[storage.join(storage.parent(prefixes[0]), JSON_MANIFEST)] = records.dump(
                {"datasets": listed}, indent=2
            )
            below = "" if list(config.splits) == ["train"] else f"{name}/"
            leaves = [{"type": "memmap", "path": below + storage.name(prefix)} for prefix in prefixes]
            # Its loader rejects a blend of one.
            tree = {"type": "blended", "datasets": leaves, "weights": tokens} if len(leaves) > 1 else leaves[0]
            files[path] = yaml.safe_dump(tree, sort_keys=False).encode()
        return files

    def usage(self, config: Config, folder: str) -> list[str]:
        paths = _yaml_paths(config).items()
        entries = [
            f"    {_name_in_fast_llm(name)}: {{type: file, path: {json.dumps(storage.join(folder, path))}}}"
            for name, path in paths
        ]
        return ["data:", "  datasets:", *entries]


def _name_in_fast_llm(split: str) -> str:
    return "training" if split == "train" else split


def _yaml_paths(config: Config) -> dict[str, str]:
    folder = storage.parent(config.shards[0].files[0].path)
    if list(config.splits) == ["train"]:
        return {"train": storage.join(folder, "fast_llm_config.yaml")}
    return {
        name: storage.join(storage.parent(folder), f"fast_llm_config_{_name_in_fast_llm(name)}.yaml")
        for name in config.splits
    }
