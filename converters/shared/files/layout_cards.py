"""What the YAML header of a dataset card says about the files beside it: configs, splits, row counts and licence."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.names import NAME
from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale._model.folder import CARD
from tokenbale._storage import storage
from tokenbale._storage.storage import File

# A card lists this missing file to stop `load_dataset` on a format that it would misread. Its error quotes the name.
NOT_LOADABLE = "open-this-dataset-with-tokenbale.load"

SEPARATE_HEADER = ".huggingface.yaml"  # `datasets` reads this file too, and lets it override the card

_HEADER = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)
_NOT_READING_OPTIONS = ("config_name", "data_files", "data_dir", "default", "description", "version")
_FIX = "Correct the card, or name the data files with a glob, which reads them without it."


@dataclass(frozen=True)
class CardConfig:
    folder: str = ""  # or "sub/folder/"
    patterns: dict[str, list[str]] = field(default_factory=dict)  # by split; empty where file names decide
    options: dict[str, Any] = field(default_factory=dict)  # how to read the files, such as `sep` or `field`


@dataclass(frozen=True)
class Card:
    file: File
    configs: dict[str, CardConfig]  # the default first
    counts: dict[str, dict[str, int]]  # rows, by config and split


def read_card(folder: str) -> Card | None:
    """The folder's card, if it has one that lists configs or counts rows."""
    file = storage.stat(storage.join(folder, SEPARATE_HEADER))
    if file is None or b"configs" not in _header_text(file):
        file = storage.stat(storage.join(folder, CARD))
    if file is None or not re.search(rb"configs|dataset_info", _header_text(file)):
        return None
    try:
        header = _mapping(_header(file, all_text=True), "the header")
        return Card(file, _configs(file, header), _counts(header))
    except ValueError as error:
        raise DataError(file.path, f"its YAML header cannot be read: {error}", _FIX) from None


def stated_values(card: File, key: str) -> tuple[str, ...]:
    """What a card lists under a key such as `license`. A card that cannot be read states nothing."""
    try:
        header = _header(card, all_text=True) if key.encode() in _header_text(card) else None
    except DataError:
        return ()
    values = _items(header.get(key)) if isinstance(header, dict) else []
    return tuple(value for value in values if isinstance(value, str))


@lru_cache(maxsize=4)
def _header_text(file: File) -> bytes:
    limits.check_size(file.path, "the card", file.size, limits.YAML_BYTES, _FIX)
    text: bytes = storage.read(file.path).to_pybytes()
    if storage.name(file.path) == SEPARATE_HEADER:
        return text
    if text.startswith((b"\xff\xfe-\0-\0-\0", b"\xfe\xff\0-\0-\0-")):
        raise DataError(file.path, "it is UTF-16, not UTF-8, so its YAML header cannot be read", "Save it as UTF-8.")
    match = _HEADER.match(re.sub(rb"\r\n?", b"\n", text))
    return match[1] if match else b""


@lru_cache(maxsize=4)
def _header(file: File, *, all_text: bool) -> Any:
    """The parsed header. Names are read as text, so that a config may be called `no` or `1.10`."""
    from tokenbale._storage import yaml_files

    first_line = 1 if storage.name(file.path) == SEPARATE_HEADER else 2
    return yaml_files.load(_header_text(file), file.path, _FIX, first_line=first_line, all_text=all_text)


def _configs(file: File, header: dict[str, Any]) -> dict[str, CardConfig]:
    entries = [_mapping(entry, "a config") for entry in _items(header.get("configs"))]
    configs = {}
    for number, entry in sorted(enumerate(entries), key=lambda item: _default_first(item[1])):
        name = _config_name(entry)
        if name in configs:
            raise ValueError(f"two configs are named {name!r}")
        options = {}
        if entry.keys() - _NOT_READING_OPTIONS:
            typed = _mapping(_items(_header(file, all_text=False).get("configs"))[number], "a config")
            options = {str(key): value for key, value in typed.items() if key not in _NOT_READING_OPTIONS}
        configs[name] = CardConfig(*_folder_and_patterns(entry), options)
    return configs


def _folder_and_patterns(entry: dict[str, Any]) -> tuple[str, dict[str, list[str]]]:
    folder = posixpath.normpath(_text(entry.get("data_dir") or ".", "data_dir"))
    folder = "" if folder == "." else folder + "/"
    patterns = {
        split: [posixpath.normpath(folder + _text(path, "a path")) for path in _items(paths)]
        for split, paths in _paths_by_split(entry.get("data_files")).items()
    }
    if any(NOT_LOADABLE in paths for paths in patterns.values()):
        patterns = {}
    for path in (folder or ".", *(path for paths in patterns.values() for path in paths)):
        if not storage.stays_inside(path):
            raise ValueError(f"{path!r} lies outside the dataset's folder")
    return folder, patterns


def _default_first(entry: dict[str, Any]) -> tuple[bool, bool]:
    """The sort key that puts the config marked as default first, and then the one named "default"."""
    return not marks_default(str(entry.get("default"))), _config_name(entry) != DEFAULT_CONFIG


def marks_default(text: str) -> bool:
    """Whether this value of a config's `default` key makes `datasets` take that config."""
    return text.lower() in ("true", "yes", "on", "1")


def _config_name(entry: dict[str, Any]) -> str:
    return _text(entry.get("config_name", DEFAULT_CONFIG), "config_name")


def _paths_by_split(listed: Any) -> dict[str, Any]:
    if isinstance(listed, dict):
        listed = [listed] if "path" in listed else [{"split": split, "path": path} for split, path in listed.items()]
    if not any(isinstance(item, dict) for item in _items(listed)):
        return {"train": listed} if _items(listed) else {}
    paths = {}
    for item in listed:
        split = _text(_mapping(item, "an entry of data_files").get("split"), "split")
        if split in paths or not NAME.fullmatch(split) or not _items(item.get("path")):
            raise ValueError(f"split {split!r} needs a plain name of its own, and a path")
        paths[split] = item["path"]
    return paths


def _counts(header: dict[str, Any]) -> dict[str, dict[str, int]]:
    counts = {}
    for info in _items(header.get("dataset_info")):
        splits = [_mapping(split, "a split") for split in _items(_mapping(info, "dataset_info").get("splits"))]
        counts[_config_name(info)] = {
            _text(split.get("name"), "a split's name"): int(_text(split["num_examples"], "num_examples"))
            for split in splits
            if "num_examples" in split
        }
    return counts


def _items(value: Any) -> list[Any]:
    """A value that may be a list, a single item or null, as a list."""
    if isinstance(value, list):
        return value
    return [] if value in (None, "", "null", "~") else [value]


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a mapping of keys to values")
    return value


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} is missing or not text")
    return value
