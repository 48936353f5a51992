"""Writes Fast-LLM datasets: Megatron pairs, the JSON manifest of its early versions and the YAML of its later ones."""

import json
from dataclasses import dataclass

from tokenbale._model import records
from tokenbale._model.manifest import Config
from tokenbale._storage import storage
from tokenbale.converters.base import Place
from tokenbale.converters.fast_llm.reader import JSON_MANIFEST, Listed
from tokenbale.converters.megatron.writer import MegatronWriter


@dataclass(frozen=True)
class FastLlmWriter(MegatronWriter):
    name = "fast-llm"

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        if largest_id < 32_767:
            return "int16"
        return "int32" if largest_id < 1 << 31 else "int64"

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
