"""The keys of a card's YAML that tokenbale keeps true: `configs`, `dataset_info`, `size_categories` and `tags`."""

import glob
import posixpath
import re
from typing import Any

import pyarrow as pa
from yaml import MappingNode, Node

from tokenbale._base.errors import DataError
from tokenbale._model.config import DEFAULT_CONFIG, Config, Split
from tokenbale._model.manifest import Manifest
from tokenbale.cards import features
from tokenbale.cards.header import FIX, Header, fields, items, node, text_of
from tokenbale.converters import formats
from tokenbale.converters.base import DatasetsReading
from tokenbale.converters.shared.files.layout_cards import NOT_LOADABLE, marks_default

STAMP = re.compile(r"tokenbale stamp \w+")
Entries = dict[str, Any]  # by config name: the card's own node, or a dict to write in its place

_SIZES = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")
_SPLIT = re.compile(r"\w+(\.\w+)*")


def loadable(manifest: Manifest) -> list[str]:
    """The configs that plain `load_dataset` opens. It reads all of a folder's configs in one format."""
    able = [config for config in manifest.configs if _could_load(config)]
    return [config.name for config in able if config.format == able[0].format]


def is_left_alone(config: Config) -> bool:
    """Whether the header must not list a config: others wrote it, and `load_dataset` reads it in its own way."""
    return not config.written_by and bool(formats.get(config.format).in_datasets) and not _could_load(config)


def _reading(config: Config) -> DatasetsReading:
    return formats.get(config.format).in_datasets or DatasetsReading()


def _could_load(config: Config) -> bool:
    names, refuses = _reading(config).file_names, _reading(config).refuses
    paths = [file.path for shard in config.shards for file in shard.files]
    return bool(
        names
        and all(names.fullmatch(path) and "::" not in path for path in paths)
        and all(map(_SPLIT.fullmatch, config.splits))
        and _splits(config)
        and not (refuses and any(map(refuses, config.shards)))
        and len(left_out(config)) < len(_stored(config))
    )


def _stored(config: Config) -> list[pa.Field]:
    in_sidecars = set(config.sidecar_columns)
    return [field for field in config.schema if field.name not in in_sidecars]


def left_out(config: Config) -> list[str]:
    """Parquet columns that would make `load_dataset` fail, so that the card tells it to skip them."""
    if not _reading(config).skips_columns or features.names_own_features(config.schema):
        return []
    return [field.name for field in _stored(config) if features.feature(field) is None]


def _splits(config: Config) -> dict[str, Split]:
    """The splits that have rows. `datasets` cannot load the others."""
    return {name: split for name, split in config.splits.items() if any(shard.tally.rows for shard in split.shards)}


def _data_files(config: Config, loads: bool) -> list[dict[str, Any]]:
    if loads:
        return [
            {"split": name, "path": [glob.escape(f.path) for s in split.shards if s.tally.rows for f in s.files]}
            for name, split in _splits(config).items()
        ]
    # Where no manifest lists the real files, they follow, so that `push` can replace them.
    listed = [] if config.written_by else [glob.escape(file.path) for file in config.files]
    return [{"split": "train", "path": [NOT_LOADABLE, *listed]}]


def _config_entry(config: Config, loads: bool, old: dict[str, Node]) -> dict[str, Any]:
    stamp, words = f"tokenbale stamp {config.stamp}", text_of(old.get("description"))
    entry: dict[str, Any] = {"config_name": config.name, **old}
    entry["config_name"] = config.name
    if STAMP.search(words):
        entry["description"] = STAMP.sub(stamp, words)
    else:
        entry["description"] = f"{words} ({stamp})" if words else stamp
    entry["data_files"] = _data_files(config, loads)
    entry.pop("data_dir", None)  # the paths start at the top of the folder
    if config.written_by:
        entry.pop("columns", None)
    skipped = set(left_out(config))
    if loads and skipped:
        entry.setdefault("columns", [field.name for field in _stored(config) if field.name not in skipped])
    return entry


def _features(config: Config, old: Node | None, chosen: set[str]) -> list[Any] | None:
    """The `features` of a config, or None where only the files can tell `datasets` the types."""
    skipped = set(left_out(config))
    stored = [field for field in _stored(config) if field.name not in skipped]
    stored = [field for field in stored if not chosen or field.name in chosen]
    known = {text_of(fields(item).get("name")): item for item in items(old)}
    if _reading(config).finds_features and features.names_own_features(config.schema):
        return items(old) if list(known) == [field.name for field in stored] and not config.written_by else None
    if _reading(config).parses_json and not all(map(features.survives_json, stored)):
        return None
    described = [
        known[field.name] if _says_more(known.get(field.name), field) else features.feature(field) for field in stored
    ]
    return None if None in described else described


def _says_more(old: Node | None, field: pa.Field) -> bool:
    """Whether someone declared this column as class labels or media, and its type still allows that."""
    dtype = fields(old).get("dtype")
    kind = next(iter(fields(dtype)), text_of(dtype))
    if kind == "class_label":
        return bool(pa.types.is_integer(field.type))
    is_media = pa.types.is_struct(field.type) and {item.name for item in field.type} == {"bytes", "path"}
    return is_media and kind in ("image", "audio", "video", "pdf")


def _info_entry(config: Config, old: dict[str, Node], chosen: set[str]) -> dict[str, Any]:
    splits = [
        {"name": name, "num_bytes": sum(s.arrow_bytes for s in split.shards), "num_examples": split.tally.rows}
        for name, split in _splits(config).items()
    ]
    ours = {
        "config_name": config.name,
        "features": _features(config, old.get("features"), chosen),
        "splits": splits,
        "download_size": sum(file.size for shard in config.shards for file in shard.files),
        "dataset_size": sum(shard.arrow_bytes for shard in config.shards),
    }
    merged = ours | {key: value for key, value in old.items() if key not in ours}
    return {key: value for key, value in merged.items() if value is not None}


def entries(header: Header, key: str, where: str) -> dict[str, Node]:
    """The entries of `configs` or `dataset_info`, by config name."""
    found: dict[str, Node] = {}
    for item in items(header.fields.get(key)):
        name = text_of(fields(item).get("config_name")) or DEFAULT_CONFIG
        if not isinstance(item, MappingNode) or name in found:
            problem = f"each entry of `{key}` must be a mapping with a `config_name` of its own"
            raise DataError(f"{where}, line {item.start_mark.line + 2}", problem, FIX)
        found[name] = item
    return found


def _mark_default(configs: Entries, old: dict[str, Node], first: str, where: str) -> None:
    """Leave exactly one default, as datasets demands: the one that the card had, or else the manifest's first."""
    marked = [name for name in configs if marks_default(text_of(fields(old.get(name)).get("default")))]
    alone = [name for name in old if len(old) == 1 and name in configs]
    default = DEFAULT_CONFIG if DEFAULT_CONFIG in configs else [*marked, *alone, first][0]
    for name in marked:
        if name != default and not isinstance(configs[name], dict):
            problem = f"config {name!r} is marked as the default, and so is {default!r}"
            raise DataError(where, problem, "Remove its `default: true`, or name the other config with --config.")
        if name != default:
            del configs[name]["default"]
    if isinstance(configs[default], dict):
        configs[default]["default"] = True
    elif default not in (*marked, DEFAULT_CONFIG):
        configs[default] = {**fields(configs[default]), "default": True}


def _size_category(infos: list[Node]) -> str:
    counts = [[text_of(fields(s).get("num_examples")) for s in items(fields(info).get("splits"))] for info in infos]
    rows = max(sum(int(count) for count in split if re.fullmatch("[0-9]{1,18}", count)) for split in counts)
    step = len(str(rows)) - 4
    if step < 0:
        return "n<1K"
    return "n>1T" if step >= len(_SIZES) - 1 else f"{_SIZES[step]}<n<{_SIZES[step + 1]}"


def listed_files(header: Header, where: str) -> dict[str, list[str]]:
    """The paths and globs that the header lists for each config."""
    listed = {}
    for name, entry in entries(header, "configs", where).items():
        folder, splits = text_of(fields(entry).get("data_dir")), items(fields(entry).get("data_files"))
        paths = [text_of(path) for split in splits for path in items(fields(split).get("path", split))]
        listed[name] = [posixpath.normpath(posixpath.join(folder, path)) for path in paths if path]
    return listed


def without_entries(header: Header, name: str, where: str) -> Header:
    """The header without one config's entries."""
    values: dict[str, Any] = {}
    for key in ("configs", "dataset_info"):
        values[key] = [entry for other, entry in entries(header, key, where).items() if other != name] or None
    if not values["configs"]:
        values["size_categories"] = None
    return header.with_values(values)


def updated_header(header: Header, manifest: Manifest, where: str) -> str:
    """The text of the header, with our keys made true of `manifest`."""
    old, old_infos = entries(header, "configs", where), entries(header, "dataset_info", where)
    configs: Entries = dict(old)
    infos: Entries = dict(old_infos)
    loads = loadable(manifest)
    described = [config for config in manifest.configs if not is_left_alone(config)]
    for config in described:
        entry = configs[config.name] = _config_entry(config, config.name in loads, fields(old.get(config.name)))
        chosen = {text_of(item) for item in items(node(entry.get("columns", [])))}
        infos[config.name] = _info_entry(config, fields(old_infos.get(config.name)), chosen)
    tags = items(header.fields.get("tags"))
    wanted = ["tokenbale"]
    if any(config.column for config in manifest.configs):
        wanted.append("pretokenized")
    all_tags = [*tags, *(tag for tag in wanted if tag not in map(text_of, tags))]
    if not described:
        return header.updated({"tags": all_tags})
    _mark_default(configs, old, described[0].name, where)
    # datasets looks at the first entry's files whichever config it is asked for, so those that fail go last.
    order = sorted(configs, key=lambda name: any(item.name == name for item in described) and name not in loads)
    info_nodes = [node(info) for info in infos.values()]
    return header.updated(
        {
            "size_categories": [_size_category(info_nodes)],
            "tags": all_tags,
            "dataset_info": info_nodes,
            "configs": [configs[name] for name in order],
        }
    )
