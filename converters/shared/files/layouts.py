"""The config and the split of each file in a folder of tables or texts, from its card or its file names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale._model.folder import CARD
from tokenbale._model.parts import InventoryEntry, Part, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Listing
from tokenbale.converters.shared.files.file_names import some
from tokenbale.converters.shared.files.globs import matching as matching
from tokenbale.converters.shared.files.layout_cards import SEPARATE_HEADER, Card, CardConfig, read_card
from tokenbale.converters.shared.files.splits import (
    Kind,
    Splits,
    final_splits,
    held_out_split,
    named_splits,
    splits_by_name,
    warn_of_held_out,
)

_SERIES = re.compile(r"(.*?)(\d+)-of-(\d{1,7})(?!\d)[^/]*")
_MOST_CARDS = 256  # of sub-folders; each may be a request to a server
_BY_GLOB = "To read the files as they are, name them with a glob."


@dataclass
class Layout:
    """The data files of one config, and what is wrong with them as a set."""

    format: str
    root: str
    splits: Splits = field(default_factory=dict)
    indexes: list[File] = field(default_factory=list)  # other files that the rows depend on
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

    def assign(self, listing: Listing, files: Sequence[File]) -> None:
        """Give these files their splits, by their names and `--split-files`."""
        self.splits = splits_by_name(listing, files, self.notes)

    def source(self, schema: pa.Schema, splits: Mapping[str, Iterable[Part]], **facts: Any) -> Source:
        """The source of these parts. Where their row counts are known, they are checked against the card."""
        parts = {split: tuple(items) for split, items in splits.items()}
        rows = {split: _total(part.rows for part in items) for split, items in parts.items()}
        for split, count in self.counts.items():
            found = rows.get(split, 0)
            if self.card and not self.problems and found not in (None, count):
                problem = f"it counts {count:,} rows in split {split!r}, and the files hold {found:,}"
                fix = f"A shard is missing or left over from another version: restore or remove it. {_BY_GLOB}"
                self.problems.append(DataError(self.card.path, problem, fix))
        return Source(
            self.format,
            self.root,
            schema,
            parts,
            (*self.files, *self.indexes),
            rows=_total(self.counts.get(split, found) for split, found in rows.items()),
            problems=tuple(self.problems),
            missing=tuple(self.missing),
            strays=tuple(self.strays),
            notes=tuple(self.notes),
            configs=self.configs,
            inventory=tuple(
                InventoryEntry(storage.relative(file.path, self.root), "data", split)
                for split, files in self.splits.items()
                for file in files
            ),
            **facts,
        )


def _total(counts: Iterable[int | None]) -> int | None:
    """The sum, or None if any count is unknown."""
    counts = list(counts)
    return None if None in counts else sum(filter(None, counts))


def layout_of(listing: Listing, options: ReadOptions, format: str) -> Layout:
    """The layout of the files that `format` has claimed."""
    files, layout = {listing.relative(file): file for file in listing.data}, Layout(format, listing.root)
    kind: Kind = "documents" if listing.claim and listing.claim.evidence == "documents" else "shards"
    card = read_card(listing.root) if listing.is_folder and listing.card != "none" else None
    configs = card.configs if card and card.configs else {DEFAULT_CONFIG: CardConfig()}
    name = options.input_config or next(iter(configs))
    if name not in configs:
        if not (card and card.configs):
            raise UsageError(f"--input-config {name}: no card lists configs for this source. Leave out --input-config.")
        raise UsageError(f"{listing.root} has no config {name!r}. Give --input-config one of: {', '.join(configs)}.")
    if card:
        _take_from_card(layout, card, name, with_counts=listing.card == "all" and not listing.split_files)
    if configs[name].patterns:
        splits = _splits_by_card(files, configs[name], layout)
    else:
        folder = replace(listing, root=storage.join(listing.root, configs[name].folder).rstrip("/"))
        inside = [file for path, file in files.items() if path.startswith(configs[name].folder)]
        splits = named_splits(folder, inside, layout.notes, kind)
        if listing.is_folder and listing.card != "none":
            splits = _with_inner_cards(listing, splits)
    listed = {file for members in splits.values() for file in members}
    unlisted = [file for file in files.values() if file not in listed]
    if len(configs) > 1:
        for file in unlisted:
            listing.ignore(file, f"the card does not list it for the config {name!r}")
        unlisted = []
    if configs[name].patterns and not listing.split_files:
        layout.splits = splits  # the card has the last word, even where it lists one file in two splits
        elsewhere = {file for split, members in splits.items() if split != "train" for file in members}
        warn_of_held_out(listing, [file for file in splits.get("train", ()) if file not in elsewhere], layout.notes)
    else:
        layout.splits = final_splits(listing, splits, layout.notes, unlisted=unlisted)
    _note_unlisted(listing, layout, unlisted, configs[name])
    if options.input_split in layout.splits:
        _keep_only(listing, layout, options.input_split)
    if listing.is_folder and kind != "documents":
        _check_series([listing.relative(file) for file in layout.files], files, layout)
        empty = [listing.relative(file) for file in layout.files if not file.size]
        if empty:
            layout.notes.append(f"These files are empty: {some(empty)}.")
    if not layout.files and not layout.problems:
        layout.problems.append(DataError(listing.root, f"config {name!r} has no {format} file", _BY_GLOB))
    return layout


def _take_from_card(layout: Layout, card: Card, config: str, *, with_counts: bool) -> None:
    layout.card, layout.configs = card.file, tuple(card.configs)
    if with_counts:
        layout.counts = card.counts.get(config, {})
    if config in card.configs and card.configs[config].options:
        layout.card_options = card.configs[config].options
    if layout.card_options or storage.name(card.file.path) == SEPARATE_HEADER:
        layout.indexes.append(card.file)


def _with_inner_cards(listing: Listing, splits: Splits) -> Splits:
    """Move out of train what the card of a sub-folder holds out, as in a folder of several cloned datasets."""
    folders = [storage.parent(file.path) for file in listing.set_aside if storage.name(file.path) == CARD]
    moved: dict[File, str] = {}
    for folder in sorted(set(folders) - {listing.root}, key=lambda folder: (folder.count("/"), folder))[:_MOST_CARDS]:
        try:
            card = read_card(folder)
        except DataError:
            continue  # a README among documents need not be a card
        if card is None:
            continue
        for config in card.configs.values():
            for name, patterns in config.patterns.items():
                split = held_out_split(name)
                if split:
                    inside = (file for file in splits.get("train", ()) if file.path.startswith(folder + "/"))
                    files = {storage.relative(file.path, folder): file for file in inside}
                    moved |= {files[path]: split for path in matching(files, patterns)}
    if not moved:
        return splits
    result = {split: [file for file in members if file not in moved] for split, members in splits.items()}
    for file, split in moved.items():
        result.setdefault(split, []).append(file)
    return {split: members for split, members in result.items() if members}


def _splits_by_card(files: Mapping[str, File], config: CardConfig, layout: Layout) -> Splits:
    splits = {}
    for split, patterns in config.patterns.items():
        matches = {pattern: matching(files, [pattern]) for pattern in patterns}
        splits[split] = list(dict.fromkeys(files[path] for paths in matches.values() for path in paths))
        for pattern, paths in matches.items():
            is_spare_glob = "*" in pattern and bool(splits[split])
            if not paths and not is_spare_glob:
                layout.missing.append(storage.join(layout.root, pattern))
                problem = f"the card lists it for split {split!r}, and there is no such {layout.format} file"
                layout.problems.append(DataError(layout.missing[-1], problem, f"Restore it. {_BY_GLOB}"))
    training = set(splits.get("train", ()))
    for split, members in splits.items():
        shared = [storage.relative(file.path, layout.root) for file in members if file in training]
        if shared and split != "train":
            layout.notes.append(
                f"The card lists these files for both train and {split}, so train holds them too: {some(shared)}. "
                f"To keep them out of train, give --split-files {split}=GLOB."
            )
    return splits


def _note_unlisted(listing: Listing, layout: Layout, unlisted: Sequence[File], config: CardConfig) -> None:
    read = set(layout.files)
    for file in unlisted:
        if file in read or (listing.split_files and file.path in listing.ignored):
            continue
        if not file.path.startswith(storage.join(listing.root, config.folder)):
            listing.ignore(file, f"the card's data_dir is {config.folder}")
            continue
        listing.ignore(file, "the card does not list it")
        layout.strays.append(file.path)


def _keep_only(listing: Listing, layout: Layout, wanted: str) -> None:
    """Leave out the other splits, so that their files are not even opened."""
    for split, files in layout.splits.items():
        for file in files:
            listing.ignore(file, f"it is in the split {split!r}, and --input-split names another")
    layout.splits = {wanted: layout.splits[wanted]}
    layout.counts = {split: count for split, count in layout.counts.items() if split == wanted}


def _check_series(chosen: list[str], present: Iterable[str], layout: Layout) -> None:
    """Find missing and stale shards by names such as `train-00002-of-00004`, with or without a card."""
    numbers: dict[tuple[str, int], set[int]] = defaultdict(set)
    for match in filter(None, map(_SERIES.fullmatch, present)):
        numbers[match[1], int(match[3])].add(int(match[2]))
    series: dict[str, list[re.Match[str]]] = defaultdict(list)
    for match in filter(None, map(_SERIES.fullmatch, chosen)):
        series[match[1]].append(match)
    for prefix, matches in series.items():
        if _has_grown(matches):
            continue
        totals, first = sorted({int(match[3]) for match in matches}), matches[0]
        where, have = storage.join(layout.root, prefix + "*"), numbers[prefix, totals[0]]
        start = 1 if 0 not in have and totals[0] in have else 0
        has_repeats = len({match[2] for match in matches}) < len(matches)
        if len(totals) > 1 or has_repeats or max(have) >= totals[0] + start:
            problem = f"these {len(matches)} shards are not one series of {' or '.join(map(str, totals))}"
            layout.problems.append(DataError(where, problem, f"Remove those of an older version. {_BY_GLOB}"))
        elif len(have) < totals[0] and not layout.missing:
            absent = (number for number in range(start, start + min(totals[0], 100_000)) if number not in have)
            names = [f"{prefix}{number:0{len(first[2])}}{first[0][first.end(2) :]}" for number in absent]
            layout.missing += [storage.join(layout.root, name) for name in names]
            problem = f"only {len(have)} of {totals[0]} shards are here; missing: {some(names)}"
            layout.problems.append(DataError(where, problem, f"Restore them. {_BY_GLOB}"))


def _has_grown(matches: list[re.Match[str]]) -> bool:
    """Whether these are shards that we added to in several runs, such as 0-of-1, 1-of-3 and 2-of-3."""
    if not all(re.search(r"-[0-9a-f]{8}\.[^/-]*$", match[0]) for match in matches):
        return False
    places = sorted((int(match[2]), int(match[3])) for match in matches)
    end = 0
    for position, (number, total) in enumerate(places):
        if number == end:
            end = total
        if number != position or total != end or number >= end:
            return False
    return end == len(places)
