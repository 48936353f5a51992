"""`tokenbale.json`: a folder's configs, written and read with checks. docs/stored-formats.md describes it."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from tokenbale._base.errors import DataError, FromNewerRelease
from tokenbale._base.names import NAME
from tokenbale._model import records
from tokenbale._model.config import DEFAULT_CONFIG, Config
from tokenbale._model.folder import MANIFEST
from tokenbale._storage import storage

FORMAT_VERSION = 1  # what a dataset is written as, unless it needs a later version
NEWEST_VERSION = 2


@dataclass(frozen=True)
class Manifest:
    format_version: int
    configs: tuple[Config, ...]  # the default first

    def get(self, name: str) -> Config | None:
        return next((config for config in self.configs if config.name == name), None)

    def with_config(self, config: Config) -> "Manifest":
        """This manifest with `config` in the place of its namesake, or last. One named "default" is first."""
        configs = {item.name: item for item in self.configs} | {config.name: config}
        return Manifest(FORMAT_VERSION, tuple(sorted(configs.values(), key=lambda item: item.name != DEFAULT_CONFIG)))

    def outdated(self) -> dict[str, list[str]]:
        """The configs whose parents were replaced or removed since they were made, each with those parents."""
        stamps = {config.name: config.stamp for config in self.configs}
        found: dict[str, list[str]] = {}
        for _ in self.configs:  # a config that was made from an outdated one is outdated too
            for config in self.configs:
                changed = [
                    item.config
                    for item in config.made_from
                    if stamps.get(item.config) != item.stamp or item.config in found
                ]
                if changed:
                    found[config.name] = changed
        return found

    def dump(self) -> bytes:
        # Release 0.1.0 would take inner padding for tokens, so it must refuse such a dataset.
        is_later = any(split.inner_padding for config in self.configs for split in config.splits.values())
        value = json.loads(records.dump(replace(self, format_version=NEWEST_VERSION if is_later else FORMAT_VERSION)))
        return records.dump(value | {"checksum": _checksum(value)}, indent=1)


def _checksum(value: dict[str, Any]) -> str:
    """Counts such as `tail_padding` steer later runs, and no other hash covers them."""
    return hashlib.sha256(json.dumps(value["configs"], sort_keys=True, separators=(",", ":")).encode()).hexdigest()


EMPTY = Manifest(FORMAT_VERSION, ())


_FIX = (
    "Copy it again from where you got it, or move it away to read the bare files, without their configs and sidecars."
)


def read_manifest(folder: str) -> Manifest | None:
    file = storage.stat(storage.join(folder, MANIFEST))
    return None if file is None else parse_manifest(records.read_json(file, _FIX), file.path)


def parse_manifest(value: Any, where: str) -> Manifest:
    version = value.get("format_version") if isinstance(value, dict) else None
    if type(version) is int and version > NEWEST_VERSION:
        problem = f"it has format version {version}, and this tokenbale reads up to {NEWEST_VERSION}"
        raise FromNewerRelease(where, problem, "Upgrade tokenbale.")
    try:
        manifest = records.load(Manifest, value)
        if version not in range(FORMAT_VERSION, NEWEST_VERSION + 1):
            raise ValueError(f"there is no format version {version}")
        for config in manifest.configs:
            _check(config)
        if value.get("checksum") != _checksum(value):
            raise ValueError("its checksum is missing or wrong, so it has changed since it was written")
    except (ValueError, OSError, pa.ArrowException) as error:
        raise DataError(where, f"it is not a valid manifest: {error}", _FIX) from None
    return manifest


def _check(config: Config) -> None:
    if config.column not in (None, *config.schema.names):
        raise ValueError(f"the schema lacks the token column {config.column!r}")
    for name in (config.name, *config.splits):
        if not NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a config or a split")
    for shard in config.shards:
        if not shard.files or min(shard.tally.rows, shard.tally.tokens) < 0:
            raise ValueError("a shard has no file or a negative count")
    for file in config.files:
        if not storage.stays_inside(file.path):
            raise ValueError(f"{file.path!r} lies outside the dataset's folder")
