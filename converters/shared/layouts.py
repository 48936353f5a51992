"""Which files of a folder of tables or texts are its data, and to which config and split each belongs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.manifest import DEFAULT_CONFIG, NOT_DATA
from tokenbale._model.parts import Part, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.shared.layout_cards import Card, CardConfig, read_card

_ENDING = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|zst|zstd|bz2))?$")
_FORMAT_OF_ENDING = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "feather"), "arrow"),
    **dict.fromkeys(("jsonl", "ndjson", "jsonlines", "json"), "jsonl"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("txt", "text", "md", "rst"), "text"),
    "bin": "raw",
}
# Files that describe a dataset or a tokenizer, and the folders that archivers and notebooks leave behind.
_NOT_DATA = re.compile(
    r"(^|/)(__[^/]*/|(readme|licen[cs]e|notice)\.(md|txt|rst)$|(config|dataset_infos?|dataset_dict|state|index|meta|metadata"
    r"|stats|tokenizer|tokenizer_config|special_tokens_map|sae_lens)\.json$)"
)
_SPLIT_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_SPLIT_WORD = {
    split: re.compile(rf"(?:^|[-._ 0-9/])(?:{words})(?:$|[-._ 0-9/])", re.I) for split, words in _SPLIT_WORDS.items()
}
_HUB_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*")
_SERIES = re.compile(r"(.*?)(\d+)-of-(\d{1,7})(?!\d)[^/]*")
_ABOUT = re.compile(r"/(readme|licen[cs]e|notice)[^/]*$", re.I)
_PARTITION = re.compile(r"(?:^|/)(\w+=[^/]*)/")
_BY_GLOB = "To read the files as they are, name them with a glob."


@dataclass
class Layout:
    """The data files of one config, and what is wrong with the set."""

    format: str
    root: str
    splits: dict[str, list[File]] = field(default_factory=dict)
    configs: tuple[str, ...] = ()
    card: File | None = None
    card_options: dict[str, Any] = field(default_factory=dict)  # how the card says to read the files, such as `sep`
    counts: dict[str, int] = field(default_factory=dict)  # rows by split, as the card has them
    problems: list[DataError] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys(file for files in self.splits.values() for file in files))

    def source(self, schema: pa.Schema, splits: Mapping[str, Iterable[Part]], **facts: Any) -> Source:
        """The source of these parts, whose rows are checked against the card where they are known."""
        parts = {split: tuple(items) for split, items in splits.items()}
        rows = {split: _rows(items) for split, items in parts.items()}
        for split, count in self.counts.items():
            if self.card and not self.problems and (found := rows.get(split, 0)) not in (None, count):
                problem = f"it counts {count:,} rows in split {split!r}, and the files hold {found:,}"
                cure = f"A shard is missing or left over from another version: restore or remove it. {_BY_GLOB}"
                self.problems.append(DataError(self.card.path, problem, cure))
        declared = [self.counts.get(split, found) for split, found in rows.items()]
        return Source(
            self.format,
            self.root,
            schema,
            parts,
            tuple(self.files),
            rows=None if None in declared else sum(filter(None, declared)),
            problems=tuple(self.problems),
            missing=tuple(self.missing),
            strays=tuple(self.strays),
            notes=tuple(self.notes),
            configs=self.configs,
            **facts,
        )


def _rows(parts: Sequence[Part]) -> int | None:
    counts = [part.rows for part in parts]
    return None if None in counts else sum(filter(None, counts))


def _by_format(listing: Listing) -> dict[str, dict[str, File]]:
    """The data files by format and relative path."""
    found: dict[str, dict[str, File]] = defaultdict(dict)
    for file in listing.files:
        path = storage.relative(file.path, listing.root)
        ending = _ENDING.search(path.lower())
        if ending and ending[1] in _FORMAT_OF_ENDING and not (listing.is_folder and _NOT_DATA.search(path.lower())):
            found[_FORMAT_OF_ENDING[ending[1]]][path] = file
    return found


def format_of(listing: Listing) -> str | None:
    """The format of the files that the card lists, or else the one that holds most of the bytes."""
    found = _by_format(listing)
    if len(found) > 1 and listing.is_folder and (card := read_card(listing.root)) and card.configs:
        patterns = [item for items in next(iter(card.configs.values())).patterns.values() for item in items]
        found = {name: files for name, files in found.items() if matching(files, patterns)} or found
    return max(found, key=lambda name: sum(file.size for file in found[name].values()), default=None)


def layout_of(listing: Listing, options: ReadOptions, format: str) -> Layout:
    files, layout = _by_format(listing).get(format, {}), Layout(format, listing.root)
    card = read_card(listing.root) if listing.is_folder and listing.card != "none" else None
    configs = (card and card.configs) or {DEFAULT_CONFIG: CardConfig("", {})}
    name = options.input_config or next(iter(configs))
    if name not in configs:
        raise UsageError(f"{listing.root} has no config {name!r}. Give --input-config one of: {', '.join(configs)}.")
    if card:
        layout.card, layout.configs, layout.counts = card.file, tuple(card.configs), card.counts.get(name, {})
        layout.counts = layout.counts if listing.card == "all" else {}
    layout.card_options = configs[name].options
    if not listing.is_folder:
        splits = {"train": list(files)}
    elif card and configs[name].patterns:
        splits = _splits_by_card(files, card, name, layout)
    else:
        splits = _splits_by_name(
            [path for path in files if path.startswith(configs[name].folder)], configs[name], layout
        )
    if options.input_split in splits:
        splits = {split: paths for split, paths in splits.items() if split == options.input_split}
        layout.counts = {split: count for split, count in layout.counts.items() if split in splits}
    layout.splits = {split: [files[path] for path in paths] for split, paths in splits.items()}
    if listing.is_folder and format != "text":
        _check_series([path for paths in splits.values() for path in paths], files, layout)
    layout.notes += _passed_over(listing, layout, files, is_listed=bool(card and card.configs))
    if not layout.files and not layout.problems:
        layout.problems.append(DataError(listing.root, f"config {name!r} has no {format} file", _BY_GLOB))
    return layout


def _passed_over(listing: Listing, layout: Layout, files: Mapping[str, File], *, is_listed: bool) -> Iterator[str]:
    others = [path for file in listing.files if (path := storage.relative(file.path, listing.root)) not in files]
    if layout.format == "text":  # any file beside documents may have been meant as one
        others += [storage.relative(path, listing.root) for path in listing.left_out if _ABOUT.search(path)]
    else:
        others = [
            path for path in others if not (_NOT_DATA.search(path.lower()) or NOT_DATA.fullmatch(storage.name(path)))
        ]
        if empty := [storage.relative(file.path, listing.root) for file in layout.files if not file.size]:
            yield f"These files are empty: {_some(empty)}."
    if others and not is_listed:
        yield f"Only the {layout.format} files are read, which leaves out {_some(others)}."
    if partition := next(filter(None, map(_PARTITION.search, files)), None):
        yield f"Folder names such as {partition[1]} are not read as columns, so the rows lack what they say."


def splits_by_folder(listing: Listing, indexes: Sequence[File]) -> dict[str, list[File]]:
    """Where a top folder has exactly a split's name, each top folder is a split. Otherwise all are training data."""
    tops = {file: storage.parent(storage.relative(file.path, listing.root)).partition("/")[0] for file in indexes}
    named = {
        top: split for top in tops.values() for split, words in _SPLIT_WORDS.items() if top.lower() in words.split("|")
    }
    splits: dict[str, list[File]] = {"train": []}
    for file, top in tops.items():
        splits.setdefault(named.get(top) or (named and re.sub(r"\W", "_", top, flags=re.A)) or "train", []).append(file)
    return {split: files for split, files in splits.items() if files}


def splits_by_name(listing: Listing, files: Sequence[File], notes: list[str]) -> dict[str, list[File]]:
    """The splits that the names of a folder's files tell."""
    if not listing.is_folder:
        return {"train": list(files)}
    layout, by_path = Layout("", listing.root, notes=notes), {storage.relative(f.path, listing.root): f for f in files}
    splits = _splits_by_name(list(by_path), CardConfig("", {}), layout)
    return {split: [by_path[path] for path in paths] for split, paths in splits.items()}


def _splits_by_card(files: Mapping[str, File], card: Card, name: str, layout: Layout) -> dict[str, list[str]]:
    splits = {}
    for split, patterns in card.configs[name].patterns.items():
        matches = {pattern: matching(files, [pattern]) for pattern in patterns}
        splits[split] = list(dict.fromkeys(path for paths in matches.values() for path in paths))
        for pattern, paths in matches.items():
            if not paths and not (splits[split] and "*" in pattern):
                layout.missing.append(storage.join(layout.root, pattern))
                problem = f"the card lists it for split {split!r}, and there is no such {layout.format} file"
                layout.problems.append(DataError(layout.missing[-1], problem, f"Restore it. {_BY_GLOB}"))
    if len(card.configs) == 1:
        listed = {path for paths in splits.values() for path in paths}
        layout.strays += [file.path for path, file in files.items() if path not in listed]
    return splits


def matching(files: Mapping[str, File], patterns: Iterable[str]) -> list[str]:
    found = []
    for pattern in patterns:
        steps = pattern.split("/")
        found += [pattern] if pattern in files else [path for path in files if _matches(path.split("/"), steps)]
    return found


def _matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a glob in which `*` stays within a folder and `**` crosses any number of them."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached), len(path) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(path) and fnmatchcase(path[at], step)}):
            return False
    return len(path) in reached


def _splits_by_name(paths: list[str], config: CardConfig, layout: Layout) -> dict[str, list[str]]:
    """The Hub's conventions, except that a file whose name tells no split is training data and not passed over."""
    rules: tuple[Callable[[str], str | None], ...] = (
        lambda path: match[1] if (match := _HUB_SHARD.fullmatch(path)) else None,
        lambda path: _split_in(storage.parent(path)),
        lambda path: _split_in(storage.name(path)),
    )
    for rule in rules:
        named = {path: rule(path.removeprefix(config.folder)) for path in paths}
        rest = [path for path, split in named.items() if split is None]
        # Among documents, "test results.txt" is a title.
        if len(rest) < len(paths) and not (rest and rule is rules[2] and layout.format == "text"):
            break
    else:
        return {"train": paths}
    if rest and rule is rules[0]:
        layout.strays += [storage.join(layout.root, path) for path in rest]
        layout.notes.append(f"Only the shards in data/ are read, which leaves out {_some(rest)}.")
        named = {path: split for path, split in named.items() if split}
    elif rest:
        layout.notes.append(f"File names give the splits. Those that name none count as train: {_some(rest)}.")
    splits: dict[str, list[str]] = {split: [] for split in _SPLIT_WORDS}
    for path, split in named.items():
        splits.setdefault(split or "train", []).append(path)
    return {split: members for split, members in splits.items() if members}


def _split_in(name: str) -> str | None:
    """The split that a name mentions last: `train_test/test` is a test set."""
    places = {match.start(): split for split, word in _SPLIT_WORD.items() for match in word.finditer(name)}
    return places[max(places)] if places else None


def _check_series(chosen: list[str], present: Iterable[str], layout: Layout) -> None:
    """Names like `train-00002-of-00004` tell of missing and stale shards, with or without a card."""
    numbers: dict[tuple[str, int], set[int]] = defaultdict(set)
    for match in filter(None, map(_SERIES.fullmatch, present)):
        numbers[match[1], int(match[3])].add(int(match[2]))
    series: dict[str, list[re.Match[str]]] = defaultdict(list)
    for match in filter(None, map(_SERIES.fullmatch, dict.fromkeys(chosen))):
        series[match[1]].append(match)
    for prefix, matches in series.items():
        totals, first = sorted({int(match[3]) for match in matches}), matches[0]
        where, have = storage.join(layout.root, prefix + "*"), numbers[prefix, totals[0]]
        start = int(0 not in have and totals[0] in have)
        if len(totals) > 1 or len({match[2] for match in matches}) < len(matches) or max(have) >= totals[0] + start:
            problem = f"these {len(matches)} shards are not one series of {' or '.join(map(str, totals))}"
            layout.problems.append(DataError(where, problem, f"Remove those of an older version. {_BY_GLOB}"))
        elif len(have) < totals[0] and not layout.missing:
            absent = (number for number in range(start, start + min(totals[0], 100_000)) if number not in have)
            names = [f"{prefix}{number:0{len(first[2])}}{first[0][first.end(2) :]}" for number in absent]
            layout.missing += [storage.join(layout.root, name) for name in names]
            problem = f"only {len(have)} of {totals[0]} shards are here; missing: {_some(names)}"
            layout.problems.append(DataError(where, problem, f"Restore them. {_BY_GLOB}"))


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
