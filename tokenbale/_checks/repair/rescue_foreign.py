"""How to save the rows of a dataset that has no manifest of ours."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.fast_llm import reader as fast_llm
from tokenbale.converters.mds import reader as mds
from tokenbale.converters.mds.index import Entry, read_index
from tokenbale.converters.megatron import reader as megatron
from tokenbale.converters.shared import layouts, salvage
from tokenbale.converters.shared.flat import Flat, FlatPart, companion
from tokenbale.converters.shared.salvage import Loss, Saved, Step, Steps

UNLISTED = "nothing lists it among the shards, so it is not copied; if it belongs, convert it as a source of its own"
_NO_INDEX = "No index says which shards there were, so the loss of a folder's last shards would go unseen."
_NUMBERED = re.compile(r"(.*/shard\.)(\d{5})\.mds")


def part_steps(source: Source, options: ReadOptions) -> Steps:
    """For a format whose parts are sound or not as a whole."""
    problems = {item.where: Loss(item.where, item.problem) for item in source.problems}
    doubted, steps = set(problems), Steps()
    for name, parts in source.splits.items():
        own = steps.setdefault(name, [])
        for part in parts:
            if part.where not in doubted:
                own.append((part.where, partial(salvage.save_part, part, source.schema)))
            elif isinstance(part, FlatPart) and isinstance(options.eos, int) and part.where in problems:
                del problems[part.where]
                typed = replace(options, input_dtype=part.ids.dtype)  # it lacks the index that its neighbours have
                own.append((part.where, partial(salvage.save_bare, part.file, typed)))
    steps[next(iter(steps))] += map(_losing, problems.values())
    return steps


def _listed_shards(listing: Listing) -> Iterator[tuple[str, Entry]]:
    """What the topmost readable indexes list."""
    for index in mds.top_indexes(listing):
        folder = storage.parent(index.path)
        try:
            entries = [entry for entry in read_index(index) if isinstance(entry, Entry)]
            yield from ((storage.join(folder, entry.raw_data.basename), entry) for entry in entries)
        except DataError:
            below = (file for file in listing.files if file != index and storage.contains(folder, file.path))
            yield from _listed_shards(replace(listing, files=tuple(below)))


def _gaps(paths: Collection[str]) -> Iterator[str]:
    """The absent shards that the numbers of these imply."""
    numbers = defaultdict(set)
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        numbers[match[1]].add(int(match[2]))
    for start, present in numbers.items():
        yield from (f"{start}{number:05d}.mds" for number in range(max(present)) if number not in present)


def shard_steps(listing: Listing, options: ReadOptions) -> Steps:
    """Shards in the order of the index, as far as there is one, and then the others by name."""
    files = {file.path.rpartition(".mds")[0] + ".mds": file for file in mds.distinct_shards(listing)}
    listed: dict[str, Entry | None] = dict(_listed_shards(listing))
    steps: dict[File, Step] = {}
    for path, entry in (listed | dict.fromkeys(path for path in files if path not in listed)).items():
        if file := files.get(path):
            steps[file] = partial(salvage.save_shard, file, entry, options)
            if listed and not entry:
                steps[file] = partial(_save_unlisted, storage.relative(file.path, listing.root), steps[file])
            elif not entry and listing.is_folder:
                steps[file] = partial(_save_noting, _NO_INDEX, steps[file])
        elif entry:
            steps[File(path, 0, "")] = partial(salvage.lose, Loss(path, "it is missing", 0, entry.samples))
    for path in _gaps(files) if listing.is_folder and not listed else ():
        steps[File(path, 0, "")] = partial(salvage.lose, Loss(path, "it is missing, by the numbers of the others"))
    splits = layouts.splits_by_folder(listing, list(steps))
    is_merged = any(storage.parent(index.path) == listing.root for index in mds.top_indexes(listing))
    return {
        name: [(f.path, steps[f]) for f in items]
        for name, items in ({"train": list(steps)} if is_merged else splits).items()
    }


def pair_steps(listing: Listing, options: ReadOptions) -> Steps:
    """Pairs in the order and the splits that their names give."""
    every = list(megatron.prefixes_of(listing).values())
    splits = layouts.splits_by_name(listing, every, [])
    steps = {name: [_pair_step(listing, file.path[:-4], options) for file in files] for name, files in splits.items()}
    placed = {file for files in splits.values() for file in files}
    others = (f"{file.path[:-4]}.bin" for file in every if file not in placed)
    steps[next(iter(steps))] += [_losing(Loss(path, UNLISTED)) for path in others]
    return steps


def fast_llm_steps(listing: Listing, options: ReadOptions) -> Steps:
    """Files in the order and the splits of the manifests, and then the pairs that none lists."""
    opened = fast_llm.open_listed(listing)
    splits = {"train": list(opened.whole_files.items())} if opened.lost_slices else opened.splits
    steps = {name: [_listed_step(listing, *item, options) for item in items] for name, items in splits.items()}
    losses = [
        Loss(item.where, item.problem)  # a sound file that is not the one listed
        for items in opened.splits.values()
        for path, item in items
        if isinstance(item, DataError) and isinstance(opened.whole_files.get(path), Flat)
    ]
    if opened.lost_slices:
        losses.append(Loss(listing.root, "its slices cannot be placed in damaged files, so its splits are not kept"))
    steps[next(iter(steps))] += map(_losing, losses)
    unlisted = [prefix for prefix in megatron.prefixes_of(listing) if prefix not in opened.whole_files]
    for path, step in (_pair_step(listing, prefix, options) for prefix in unlisted):
        steps.setdefault("train", []).append(
            (path, partial(_save_unlisted, storage.relative(path, listing.root), step))
        )
    return steps


def _losing(loss: Loss) -> tuple[str, Step]:
    return loss.file, partial(salvage.lose, loss)


def _save_unlisted(name: str, step: Step, saved: Saved) -> None:
    _save_noting(f"No index lists {name}. Its rows follow the others.", step, saved)


def _save_noting(note: str, step: Step, saved: Saved) -> None:
    step(saved)
    saved.notes.append(note)


def _listed_step(listing: Listing, path: str, item: Flat | DataError, options: ReadOptions) -> tuple[str, Step]:
    if isinstance(item, Flat):
        return item.ids.file.path, partial(salvage.save_flat, item)
    if companion(listing, f"{path}.bin"):
        return _pair_step(listing, path, options)
    return _losing(Loss(item.where, item.problem))


def _pair_step(listing: Listing, prefix: str, options: ReadOptions) -> tuple[str, Step]:
    data, index = companion(listing, path := f"{prefix}.bin"), companion(listing, f"{prefix}.idx")
    return (path, partial(_save_bin, data, index, options)) if data else _losing(Loss(path, "it is missing"))


def _save_bin(data: File, index: File | None, options: ReadOptions, saved: Saved) -> None:
    try:
        if index:
            return salvage.save_pair(index, data, saved)
    except DataError:
        if not (options.input_dtype and isinstance(options.eos, int)):
            raise
    return salvage.save_bare(data, options, saved)
