"""Fast-LLM datasets: the JSON manifest or the YAML trees, over pairs or single files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Listing
from tokenbale.converters.fast_llm.single_file import EXTENSION, open_file
from tokenbale.converters.megatron.reader import note_weights, open_prefix
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import named_splits
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import Flat

JSON_MANIFEST = "fast_llm_dataset.json"
_YAML = re.compile(r"fast_llm_config(?:_(\w+))?\.ya?ml", re.I | re.A)
_FIX = "Correct it, or name the data files with a glob."
_MOST_NODES = 1 << 20  # YAML aliases can make a short file describe a huge tree

Opened = list[tuple[str, Flat | DataError]]  # each under the path that lists it


@dataclass(frozen=True)
class Listed:
    prefix: str
    num_documents: int | None = None
    num_tokens: int | None = None
    weight: float | None = None


@dataclass(frozen=True)
class _Manifest:
    datasets: tuple[Listed, ...]


def _manifests(listing: Listing) -> list[File]:
    """The manifests that have no other in a folder above them."""
    by_folder = defaultdict(list)
    for file in listing.with_suffix(".json", ".yaml", ".yml"):
        name = storage.name(file.path)
        if name.lower() == JSON_MANIFEST or _YAML.fullmatch(name):
            by_folder[storage.parent(file.path)].append(file)
    if not (listing.is_folder or by_folder):
        named = listing.with_suffix(".yaml", ".yml")
        return named if len(named) == len(listing.files) else []
    return [file for folder in claims.top_folders(by_folder) for file in _best_of(by_folder[folder])]


def _best_of(manifests: list[File]) -> list[File]:
    """Of one folder's manifests, those that name splits; else the JSON one, which has counts to check."""
    of_splits = [file for file in manifests if _split_named_by(file)]
    in_json = [file for file in manifests if file.path.lower().endswith(".json")]
    if len(of_splits) > 1:
        return of_splits
    return in_json or manifests


def _split_named_by(manifest: File) -> str | None:
    match = _YAML.fullmatch(storage.name(manifest.path))
    if not (match and match[1]):
        return None
    return "train" if match[1].lower() == "training" else match[1].lower()


def claim(listing: Listing) -> Claim:
    manifests = _manifests(listing)
    if not manifests:
        return Claim(tuple(listing.with_suffix(EXTENSION)), evidence="index")
    others = [file for file in listing.files if storage.name(file.path).lower().startswith("fast_llm_")]
    companions = dict.fromkeys([*manifests, *others, *listing.with_suffix(".idx")])
    return Claim(tuple(listing.with_suffix(".bin", EXTENSION)), tuple(companions), "index")


@dataclass
class Opener:
    """What the manifests list, opened as far as it is sound."""

    listing: Listing
    notes: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    declared: list[Listed] = field(default_factory=list)
    splits: dict[str, Opened] = field(default_factory=dict)
    whole_files: dict[str, Flat | DataError] = field(default_factory=dict)  # in the order first listed
    lost_slices: bool = False  # a slice counts rows, and a file below it does not say how many it has
    nodes: int = 0

    def manifest(self, file: File, depth: int = 0) -> Opened:
        self.files.append(file)
        try:
            if not file.path.lower().endswith(".json"):
                from tokenbale._storage import yaml_files

                tree = yaml_files.read(file, _FIX)
                return self.tree(tree.get("config", tree) if isinstance(tree, dict) else tree, file, depth)
            listed = records.load(_Manifest, records.read_json(file, _FIX)).datasets
        except ValueError as error:
            raise DataError(file.path, f"it is not a valid Fast-LLM manifest: {error}", _FIX) from None
        self.declared += listed
        opened = self._data(file, listed)
        note_weights([item.weight for item in listed], _items(opened), self.notes)
        return opened

    def _data(self, manifest: File, listed: Sequence[Listed]) -> Opened:
        paths = [self._below(manifest, item.prefix) for item in listed]
        new = [path for path in dict.fromkeys(paths) if path not in self.whole_files]
        self.whole_files.update(zip(new, flat.open_each(self._open, new), strict=True))
        return [
            (path, _as_listed(self.whole_files[path], item, manifest)) for path, item in zip(paths, listed, strict=True)
        ]

    def _open(self, path: str) -> Flat:
        if path.endswith(EXTENSION):
            return open_file(flat.required(self.listing, path))
        return open_prefix(self.listing, self.notes, path, use_documents=False)

    def _below(self, manifest: File, path: object) -> str:
        if not isinstance(path, str) or not path.isprintable() or not storage.stays_inside(path) or len(path) > 250:
            raise DataError(manifest.path, f"the path {path!r} does not lie below its folder", _FIX)
        return storage.join(storage.parent(manifest.path), path.removeprefix("./"))

    def tree(self, node: Any, file: File, depth: int) -> Opened:
        self.nodes += 1
        if depth > limits.NESTING or self.nodes > _MOST_NODES:
            raise ValueError(f"its tree is past the limit of {limits.NESTING} levels or {_MOST_NODES:,} nodes")
        kind = node.get("type") if isinstance(node, dict) else None
        if kind in ("memmap", "legacy_memmap"):
            return self._data(file, [records.load(Listed, {**node, "prefix": node.get("path")})])
        if kind == "file":
            return self.manifest(flat.required(self.listing, self._below(file, node.get("path"))), depth + 1)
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


def _as_listed(found: Flat | DataError, listed: Listed, manifest: File) -> Flat | DataError:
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
    """Open what the manifests list, or without any manifest the single files."""
    opener, manifests = Opener(listing), _manifests(listing)
    if not manifests:
        for split, files in named_splits(listing, listing.with_suffix(EXTENSION), opener.notes).items():
            opened = flat.open_each(open_file, files)
            opener.splits[split] = list(zip([file.path for file in files], opened, strict=True))
        return opener
    # A manifest speaks for its folder, so only the folder's name and the split in its own name count.
    stand_ins = {
        File(storage.join(storage.parent(file.path), str(at)), 0, ""): file for at, file in enumerate(manifests)
    }
    for split, members in named_splits(listing, list(stand_ins), [], "datasets").items():
        for file in map(stand_ins.__getitem__, members):
            own_split = _split_named_by(file) if listing.is_folder or len(manifests) > 1 else None
            opener.splits.setdefault(own_split or split, []).extend(opener.manifest(file))
    return opener


def open_source(listing: Listing, options: ReadOptions) -> Source:
    opener = open_listed(listing)
    by_data_file = {
        name: [(path if path.endswith(EXTENSION) else f"{path}.bin", item) for path, item in opened]
        for name, opened in opener.splits.items()
    }
    splits = flat.regrouped(listing, by_data_file, opener.notes)
    facts: dict[str, Any] = {"files": tuple(opener.files)}
    have_counts = all(None not in (item.num_documents, item.num_tokens) for item in opener.declared)
    if opener.declared and have_counts and not listing.ignored:
        facts["rows"] = sum(item.num_documents or 0 for item in opener.declared)
        facts["tokens"] = sum(item.num_tokens or 0 for item in opener.declared)
    source = flat.source_of("fast-llm", listing, splits, options, opener.notes, **facts)
    listed = {*listing.ignored, *(file.path for file in source.files)}
    unlisted = (file.path for file in listing.with_suffix(".bin", EXTENSION) if file.path not in listed)
    return source if source.problems else replace(source, strays=tuple(unlisted))
