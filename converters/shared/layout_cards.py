"""What the YAML header of a dataset card says about the files beside it: configs, splits and row counts."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.names import NAME
from tokenbale._model.manifest import CARD, DEFAULT_CONFIG
from tokenbale._storage import storage
from tokenbale._storage.storage import File

_HEADER = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
# A card lists this missing file to stop `load_dataset` on a format that it would misread. Its error quotes the name.
NOT_LOADABLE = "open-this-dataset-with-tokenbale.load"
_CURE = "Correct the card, or name the data files with a glob, which reads them without it."


@dataclass(frozen=True)
class CardConfig:
    folder: str  # "" or "sub/folder/"
    patterns: dict[str, list[str]]  # by split, from the card's folder; empty where file names decide


@dataclass(frozen=True)
class Card:
    file: File
    configs: dict[str, CardConfig]  # the default first
    counts: dict[str, dict[str, int]]  # rows, by config and split


def read_card(folder: str) -> Card | None:
    """The folder's card, where it has one that speaks of configs or counts."""
    if (file := storage.stat(storage.join(folder, CARD))) is None:
        return None
    limits.check_size(file.path, "the card", file.size, limits.YAML_BYTES, _CURE)
    match = _HEADER.match(storage.read(file.path).to_pybytes())
    if not match or not re.search(rb"configs|dataset_info", match[1]):
        return None
    import yaml

    try:
        # Every scalar stays text, so a config may be named `no` or `1.10`. The added line keeps line numbers true.
        header = yaml.load("\n" + match[1].decode(), yaml.BaseLoader)
        return Card(file, _configs(_mapping(header, "the header")), _counts(header))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:300]
        raise DataError(file.path, f"its YAML header cannot be read: {reason}", _CURE) from None


def _configs(header: dict[str, Any]) -> dict[str, CardConfig]:
    entries = [_mapping(entry, "a config") for entry in _items(header.get("configs"))]
    entries.sort(
        key=lambda entry: (entry.get("default") not in ("true", "True", "TRUE", "yes"), not _is_default(entry))
    )
    configs = {}
    for entry in entries:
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
        if (name := _config_name(entry)) in configs:
            raise ValueError(f"two configs are named {name!r}")
        configs[name] = CardConfig(folder, patterns)
    return configs


def _is_default(entry: dict[str, Any]) -> bool:
    return _config_name(entry) == DEFAULT_CONFIG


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
    return value if isinstance(value, list) else [] if value in (None, "", "null", "~") else [value]


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a mapping of keys to values")
    return value


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} is missing or not text")
    return value
