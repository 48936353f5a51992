"""Hashes of the source files' content. They let `--append` recognise a file, and `build` see that a source changed."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import xxhash

from tokenbale._base import progress
from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._execution.executors import Threads, run_all
from tokenbale._execution.stages import Stages
from tokenbale._model import records
from tokenbale._model.config import Config, InputFile
from tokenbale._model.parts import Source
from tokenbale._pipeline.output.destination import done_name
from tokenbale._sources import objects
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.streams import open_stream

_FILES_IN_A_TASK, _BYTES_IN_A_TASK = 1000, 64 << 20
_BLOCK = 1 << 20
_BLANK_BYTES = 1024  # the most that a file without records is taken to hold
_HASH = re.compile("[0-9a-f]{32}")  # a store's tag may be only a time, which different files can share
_IF_CHANGED = (
    "Put the old file back and its new documents in a new file, or make the dataset again with --overwrite. "
    "If it is another file with the same name, rename it, or give one source that holds both files."
)

Contents = dict[File, str]


@dataclass(frozen=True)
class _Hashed:
    contents: tuple[str, ...]


def read_memo(folder: str, config: str) -> dict[str, str]:
    """Each source file's hash by its path, size and time of change, as the last run left it. It is not published."""
    try:
        _, _, memo = storage.read(storage.join(folder, done_name(config))).to_pybytes().partition(b"\n")
        return records.load(dict[str, str], json.loads(memo))
    except (FileNotFoundError, ValueError):
        return {}  # it only saves time


def memo_of(contents: Contents) -> dict[str, str]:
    return {_memo_key(file): content for file, content in contents.items()}


def _memo_key(file: File) -> str:
    """A program can set a file's time of change back, as `cp -p` does. It cannot set the inode's time."""
    if storage.is_remote(file.path):
        return records.fingerprint(file)
    return records.fingerprint(file, os.stat(file.path).st_ctime_ns)


def contents_of(
    sources: Sequence[Source], files: Sequence[File], memo: Mapping[str, str], runner: Stages | Threads
) -> Contents:
    """A hash or a tag for each of these files of the sources. Only local files that no manifest lists are read."""
    listed = {
        storage.join(item.root, file.path): file.sha256[:32]
        for item in sources
        if item.config
        for file in item.config.files
    }
    found: Contents = {}
    for file in files:
        known = listed.get(file.path) or (
            f"tag {file.version}" if storage.is_remote(file.path) else memo.get(_memo_key(file))
        )
        if known:
            found[file] = known
    tasks = _grouped([file for file in dict.fromkeys(files) if file not in found])
    sizes = [sum(file.size for file in task) for task in tasks]
    if isinstance(runner, Stages):
        hashed = runner.map("Hashing the sources", _hash_files, tasks, _Hashed, sizes=sizes, unit="bytes")
    else:
        hashed = run_all(runner, "Hashing the sources", _hash_files, tasks, sum(sizes), "bytes")
    for task, result in zip(tasks, hashed, strict=True):
        found.update(zip(task, result.contents, strict=True))
    return found


def _grouped(files: Sequence[File]) -> list[list[File]]:
    groups, size = list[list[File]](), 0
    for file in files:
        if not groups or size >= _BYTES_IN_A_TASK or len(groups[-1]) == _FILES_IN_A_TASK:
            groups.append([])
            size = 0
        groups[-1].append(file)
        size += file.size
    return groups


def _hash_files(files: list[File]) -> _Hashed:
    contents = []
    block = memoryview(bytearray(_BLOCK))
    for file in files:
        digest = xxhash.xxh3_128()
        with storage.open_file(file.path) as stream:
            while size := stream.readinto(block):
                digest.update(block[:size])
                progress.advance(size)
        contents.append(digest.hexdigest())
    return _Hashed(tuple(contents))


def digest_of(source: Source, contents: Contents) -> str:
    """One hash for all the files that a source's rows depend on, with their names."""
    files = sorted((storage.relative(file.path, source.root), contents[file]) for file in source.files)
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:32]


def data_files(source: Source) -> list[File]:
    paths = {storage.join(source.root, entry.path) for entry in source.inventory if entry.role == "data"}
    return [file for file in source.files if file.path in paths]


def training_paths(source: Source) -> set[str]:
    return {storage.join(source.root, entry.path) for entry in source.inventory if entry.split == "train"}


def input_file(file: File, root: str, content: str, *, in_train: bool) -> InputFile:
    depth = storage.relative(file.path, root).count("/") + 1
    return InputFile(storage.name(file.path), _folder_hash(file, depth), file.size, content, depth, in_train)


def _folder_hash(file: File, depth: int) -> str:
    """A hash of the names of the last folders above a file. A Hub revision in a name does not count."""
    names = [name.partition("@")[0] for name in storage.parent(file.path).split("/")[-depth:]]
    return hashlib.sha256("/".join(names).encode(errors="replace")).hexdigest()[:8]


def object_inputs(source: Source) -> list[InputFile]:
    """The record of a Python object, by which `--append` recognises the same rows. Other sources have none."""
    if not objects.is_object(source):
        return []
    return [InputFile(source.label, "", source.rows or 0, source.made_with)]


def already_added(
    sources: Sequence[Source], config: Config, folder: str, workers: int | None, notes: list[str] | None = None
) -> set[str]:
    """The paths of the sources' data files that the config was made from. A file that has changed since is an error.

    A file that was moved or renamed is recognised by its content.
    """
    sizes, depths = {item.size for item in config.inputs}, {item.depth for item in config.inputs}
    files = [file for source in sources for file in data_files(source)]
    alike = [file for file in files if file.size in sizes]
    contents = contents_of(sources, alike, read_memo(folder, config.name), Threads(workers))
    recorded = {item: item for item in config.inputs}
    added: dict[File, InputFile] = {}
    found = set[InputFile]()
    for file in alike:
        for depth in depths:
            item = InputFile(storage.name(file.path), _folder_hash(file, depth), file.size, contents[file], depth)
            if item in recorded:
                added[file] = recorded[item]
                found.add(item)

    absent = {
        (item.size, item.content): item for item in config.inputs if item not in found and _HASH.search(item.content)
    }
    earlier_folders = defaultdict[str, set[str]](set)  # for a folder, the hashes of those that its files came from
    for file in alike:
        moved = absent.get((file.size, contents[file]))
        if moved and file not in added:
            added[file] = moved
            found.add(moved)
            if moved.name == storage.name(file.path):
                earlier_folders[storage.parent(file.path)].add(moved.folder)

    _require_still_in_train(sources, added)

    gone = defaultdict[str, set[str]](set)  # by folder, the names of the recorded files that are nowhere now
    for item in recorded.keys() - found:
        gone[item.folder].add(item.name)
    beside_new = set[tuple[str, str]]()  # the folder of a new file, with a hash by which the dataset may know it
    for file in files:
        if file not in added:
            folders = {_folder_hash(file, depth) for depth in depths} | earlier_folders[storage.parent(file.path)]
            if any(storage.name(file.path) in gone[name] for name in folders):
                raise DataError(file.path, "it has changed since it was added to the dataset", _IF_CHANGED)
            beside_new |= {(storage.parent(file.path), hashed) for hashed in folders}
    if notes is not None and not config.recipe.get("dedup"):
        notes += _on_missing({storage.join(parent, name) for parent, hashed in beside_new for name in gone[hashed]})
        notes += _on_copies([file for file in alike if file not in added], contents, config)
    return {file.path for file in added}


def _require_still_in_train(sources: Sequence[Source], added: Mapping[File, InputFile]) -> None:
    """Refuse a file that is held out now, while the dataset still trains on its documents."""
    training = {path for source in sources for path in training_paths(source)}
    for file, item in added.items():
        if item.in_train and file.path not in training:
            fix = "Put the file back in 'train', or make the dataset again with --overwrite."
            raise DataError(file.path, "it was added to the split 'train', and the source now holds it out", fix)


def _on_missing(paths: set[str]) -> Iterator[str]:
    """A note on added files that the sources lack. A local one that is still in its place was only not named."""
    missing = sorted(storage.name(path) for path in paths if storage.is_remote(path) or not storage.stat(path))
    if missing:
        yield (
            f"The source no longer shows {plural(len(missing), 'file')} that the dataset has, such as {missing[0]}. "
            "Deleting added files is fine. If you merged them into a new file, their documents are added twice."
        )


def _on_copies(new: Sequence[File], contents: Contents, config: Config) -> Iterator[str]:
    """A note on new files that equal an added one. They are added, as a run on all the files would add them."""
    names = {item.content: item.name for item in config.inputs if _HASH.search(item.content)}
    copies = [file for file in new if contents[file] in names and not _is_blank(file)]
    if copies:
        yield (
            f"The dataset already has the content of {plural(len(copies), 'new file')}, so those documents are added "
            f"twice. For example, {storage.name(copies[0].path)} is a copy of {names[contents[copies[0]]]}."
        )


def only_blank(sources: Sequence[Source], added: set[str]) -> set[str]:
    """The new files of those sources whose new files are all blank. They are not recorded, so they may still fill."""
    blank = set[str]()
    for source in sources:
        new = [file for file in data_files(source) if file.path not in added]
        if source.parsed and all(map(_is_blank, new)):
            blank.update(file.path for file in new)
    return blank


def _is_blank(file: File) -> bool:
    if file.size > _BLANK_BYTES:
        return False
    with open_stream(file) as (content, _):
        start = content.read(_BLANK_BYTES + 1)
    return len(start) <= _BLANK_BYTES and not start.strip()
