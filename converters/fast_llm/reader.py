"""Fast-LLM datasets: the JSON manifest or the YAML trees, over pairs or single files."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.manifest import Config
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing, Place
from tokenbale.converters.fast_llm.single_file import ENDING, open_file
from tokenbale.converters.megatron.reader import MegatronWriter, note_weights, open_prefix
from tokenbale.converters.shared import flat, layouts
from tokenbale.converters.shared.flat import Flat, Missing

_JSON = "fast_llm_dataset.json"
_YAML = re.compile(r"fast_llm_config(?:_(\w+))?\.ya?ml", re.I | re.A)
_CURE = "Correct it, or name the data files with a glob."
_MOST_NODES = 1 << 20  # YAML aliases can make a short file describe a huge tree

Opened = list[tuple[str, Flat | DataError]]  # each under the path that lists it


@dataclass(frozen=True)
class _Listed:
    prefix: str
    num_documents: int | None = None
    num_tokens: int | None = None
    weight: float | None = None


@dataclass(frozen=True)
class _Manifest:
    datasets: tuple[_Listed, ...]


def _manifests(listing: Listing) -> list[File]:
    """Those nearest to the top; in a folder with both kinds the JSON, which has counts to check."""
    files = [f for f in listing.files if storage.name(f.path).lower() == _JSON or _YAML.fullmatch(storage.name(f.path))]
    if not listing.is_folder and not files:
        return listing.ending(".yaml", ".yml")
    files = [file for file in files if file.path.count("/") == min(item.path.count("/") for item in files)]
    return [file for file in files if file.path.lower().endswith(".json")] or files


def recognise(listing: Listing) -> bool:
    return bool(_manifests(listing) or listing.ending(ENDING))


@dataclass
class Opener:
    """What the manifests list, opened as far as it is sound."""

    listing: Listing
    notes: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    declared: list[_Listed] = field(default_factory=list)
    splits: dict[str, Opened] = field(default_factory=dict)
    whole_files: dict[str, Flat | DataError] = field(default_factory=dict)  # in the order first listed
    lost_slices: bool = False  # a slice counts rows, and a file below it does not say how many it has
    nodes: int = 0

    def manifest(self, file: File, depth: int = 0) -> Opened:
        self.files.append(file)
        try:
            if not file.path.lower().endswith(".json"):
                tree = _read_yaml(file)
                return self.tree(tree.get("config", tree) if isinstance(tree, dict) else tree, file, depth)
            listed = records.load(_Manifest, records.read_json(file, _CURE)).datasets
        except ValueError as error:
            raise DataError(file.path, f"it is not a sound Fast-LLM manifest: {error}", _CURE) from None
        self.declared += listed
        opened = self._data(file, listed)
        note_weights([item.weight for item in listed], _items(opened), self.notes)
        return opened

    def _data(self, manifest: File, listed: Sequence[_Listed]) -> Opened:
        paths = [self._below(manifest, item.prefix) for item in listed]
        new = [path for path in dict.fromkeys(paths) if path not in self.whole_files]
        self.whole_files.update(zip(new, flat.open_each(self._open, new), strict=True))
        return [
            (path, _as_listed(self.whole_files[path], item, manifest)) for path, item in zip(paths, listed, strict=True)
        ]

    def _open(self, path: str) -> Flat:
        if path.endswith(ENDING):
            return open_file(self._present(path))
        return open_prefix(self.listing, self.notes, path, use_documents=False)

    def _below(self, manifest: File, path: object) -> str:
        if not isinstance(path, str) or not path.isprintable() or not storage.stays_inside(path) or len(path) > 250:
            raise DataError(manifest.path, f"the path {path!r} does not lie below its folder", _CURE)
        return storage.join(storage.parent(manifest.path), path.removeprefix("./"))

    def _present(self, path: str) -> File:
        if (file := self.listing.find(path)) is None:
            raise Missing(path, "this file is missing", "Copy it from its origin.")
        return file

    def tree(self, node: Any, file: File, depth: int) -> Opened:
        self.nodes += 1
        if depth > limits.NESTING or self.nodes > _MOST_NODES:
            raise ValueError(f"its tree is past the limit of {limits.NESTING} levels or {_MOST_NODES:,} nodes")
        kind = node.get("type") if isinstance(node, dict) else None
        if kind in ("memmap", "legacy_memmap"):
            return self._data(file, [records.load(_Listed, {**node, "prefix": node.get("path")})])
        if kind == "file":
            return self.manifest(self._present(self._below(file, node.get("path"))), depth + 1)
        if kind == "slice":
            begin, end = (
                records.load(float, node.get(key, default), key) for key, default in (("begin", 0), ("end", 1))
            )
            if not 0 <= begin <= end <= 1:
                raise ValueError("a slice does not lie between 0 and 1")
            opened = self.tree(node.get("dataset"), file, depth + 1)
            damaged: Opened = [(path, item) for path, item in opened if isinstance(item, DataError)]
            self.lost_slices |= bool(damaged)
            return damaged or _sliced(opened, begin, end)
        if kind not in ("blended", "concatenated") or not isinstance(node.get("datasets"), list):
            raise ValueError("a node is none of memmap, file, slice, and blended or concatenated with `datasets`")
        branches = [self.tree(branch, file, depth + 1) for branch in node["datasets"]]
        opened = [item for branch in branches for item in branch]
        if kind == "blended":
            weights = records.load(list[float], node.get("weights"), "weights")
            if len(weights) != len(branches):
                raise ValueError("a blend does not have one weight for each dataset")
            note_weights(_spread(weights, branches), _items(opened), self.notes)
        return opened


def _items(opened: Opened) -> list[Flat | DataError]:
    return [item for _, item in opened]


def _as_listed(found: Flat | DataError, listed: _Listed, manifest: File) -> Flat | DataError:
    if isinstance(found, DataError):
        return found
    for unit, count, real in (
        ("documents", listed.num_documents, found.index.rows),
        ("tokens", listed.num_tokens, found.ids.count),
    ):
        if count not in (None, real):
            problem = f"it has {real:,} {unit} where {storage.name(manifest.path)} lists {count:,}"
            return DataError(found.ids.file.path, problem, RESTORE)
    return found


def _read_yaml(file: File) -> Any:
    import yaml

    limits.check_size(file.path, "the file", file.size, limits.YAML_BYTES, _CURE)
    try:
        return yaml.safe_load(storage.read(file.path).to_pybytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())[:300]) from None


def _spread(weights: Sequence[float], branches: Sequence[Opened]) -> list[float | None]:
    """Each file's weight, where a branch's weight goes to its files by their tokens."""
    tokens = [[item.tokens if isinstance(item, Flat) else 0 for _, item in branch] for branch in branches]
    return [
        weight * count / (sum(counts) or 1) for weight, counts in zip(weights, tokens, strict=True) for count in counts
    ]


def _sliced(opened: Opened, begin: float, end: float) -> Opened:
    flats = [(path, item) for path, item in opened if isinstance(item, Flat)]
    total, kept = sum(len(item.span) for _, item in flats), Opened()
    first, stop = round(begin * total), round(end * total)
    for path, item in flats:
        if span := item.span[max(first, 0) : max(stop, 0)]:
            kept.append((path, replace(item, first=span.start, stop=span.stop)))
        first, stop = first - len(item.span), stop - len(item.span)
    return kept


def open_listed(listing: Listing) -> Opener:
    opener, manifests = Opener(listing), _manifests(listing)
    for split, files in layouts.splits_by_folder(listing, manifests).items():
        for file in files:
            named = _YAML.fullmatch(storage.name(file.path))
            name = (named and listing.is_folder and named[1] and named[1].lower()) or split
            opener.splits.setdefault("train" if name == "training" else name, []).extend(opener.manifest(file))
    if not manifests:
        files = listing.ending(ENDING)
        opener.splits["train"] = list(zip([file.path for file in files], flat.open_each(open_file, files), strict=True))
    return opener


def open_source(listing: Listing, options: ReadOptions) -> Source:
    opener = open_listed(listing)
    splits = {name: _items(opened) for name, opened in opener.splits.items()}
    facts: dict[str, Any] = {"files": tuple(opener.files)}
    if opener.declared and all(None not in (item.num_documents, item.num_tokens) for item in opener.declared):
        facts["rows"] = sum(item.num_documents or 0 for item in opener.declared)
        facts["tokens"] = sum(item.num_tokens or 0 for item in opener.declared)
    source = flat.source_of("fast-llm", listing, splits, options, opener.notes, **facts)
    listed = {file.path for file in source.files}
    unlisted = (file.path for file in listing.ending(".bin", ENDING) if file.path not in listed)
    return source if source.problems else replace(source, strays=tuple(unlisted))


@dataclass(frozen=True)
class FastLlmWriter(MegatronWriter):
    name = "fast-llm"

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        return "int16" if largest_id < 32_767 else "int32" if largest_id < 1 << 31 else "int64"

    def stem(self, place: Place) -> str:
        return f"{place.folder}shard_0_{place.index}_{place.stamp}"  # its loader takes a dot for a suffix

    def indexes(self, config: Config) -> dict[str, bytes]:
        import yaml

        files = {}
        for (name, path), split in zip(_yaml_paths(config).items(), config.splits.values(), strict=True):
            prefixes, tokens = [s.files[0].path[:-4] for s in split.shards], [s.tally.tokens for s in split.shards]
            listed = [
                _Listed(storage.name(prefix), shard.tally.rows, count, count / (sum(tokens) or 1))
                for prefix, shard, count in zip(prefixes, split.shards, tokens, strict=True)
            ]
            files[storage.join(storage.parent(prefixes[0]), _JSON)] = records.dump({"datasets": listed}, indent=2)
            below = "" if list(config.splits) == ["train"] else f"{name}/"
            leaves = [{"type": "memmap", "path": below + storage.name(prefix)} for prefix in prefixes]
            # Its loader rejects a blend of one.
            tree = {"type": "blended", "datasets": leaves, "weights": tokens} if leaves[1:] else leaves[0]
            files[path] = yaml.safe_dump(tree, sort_keys=False).encode()
        return files

    def usage(self, config: Config, folder: str) -> list[str]:
        paths = _yaml_paths(config).items()
        entries = [
            f"    {_its_name(name)}: {{type: file, path: {json.dumps(storage.join(folder, path))}}}"
            for name, path in paths
        ]
        return ["data:", "  datasets:", *entries]


def _its_name(split: str) -> str:
    return "training" if split == "train" else split


def _yaml_paths(config: Config) -> dict[str, str]:
    folder = storage.parent(config.shards[0].files[0].path)
    if list(config.splits) == ["train"]:
        return {"train": storage.join(folder, "fast_llm_config.yaml")}
    return {
        name: storage.join(storage.parent(folder), f"fast_llm_config_{_its_name(name)}.yaml") for name in config.splits
    }
