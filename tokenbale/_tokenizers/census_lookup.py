"""Look a tokenizer up in a census, by a hash or a model id.

The hashes serve only as keys, because a census that someone else built may define them differently.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._storage import remote
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.census_tables import Table, open_table
from tokenbale._tokenizers.definition import FIELDS
from tokenbale.converters import formats


class NotInCensus(UsageError):
    """The census has no tokenizer under this key."""


@dataclass(frozen=True)
class Found:
    name: str  # the model's id where one was asked for, or else the whole hash
    hash: str
    data: bytes  # a tokenizer.json
    where: str
    settings: dict[str, dict[str, Any]]  # what the census knows of the model's companion files, by their names


def look_up(census: str, key: str) -> Found:
    """Return the tokenizer of the model with this id. If there is none, return the one whose hash starts with it."""
    models, tokenizers, label = open_table(census, MODELS), open_table(census, TOKENIZERS), remote.public(census)
    users = models.read(["id", "hash", "tokenizer_id"])
    name, settings = None, {}
    position = _model_row(users["id"], key)
    if position is not None:
        name, key = users["id"][position].as_py(), users["hash"][position].as_py()
        settings = _settings(models.row(position, ["config"])["config"][0].as_py())
        if key is None:
            raise NotInCensus(f"The census {label} lists the model {name} without a tokenizer.")
    row = _likely_row(tokenizers, users, key, label)
    if row is None:
        hashes = tokenizers.read(["hash"])["hash"]
        position = _hash_row(hashes, key, label)
        if position is None:
            if name is not None:
                raise DataError(label, f"it lists {name}, but its table of tokenizers lacks the hash {key}", RESTORE)
            raise NotInCensus(
                f"The census {label} has no model {key!r} and no hash that starts with it. "
                "`tokenbale inspect` shows what the census holds. To ask the Hub instead, leave out --census."
            )
        row = tokenizers.row(position, ["hash", *FIELDS]).to_pylist()[0]
    return Found(name or row["hash"], row["hash"], rebuild(row), f"{label}, tokenizer {row['hash'][:12]}", settings)


def rebuild(row: Mapping[str, str | None]) -> bytes:
    """Turn a row into a `tokenizer.json`. A null `version` or `added_tokens` is left out: the library refuses it."""
    texts = {name: row[name] or "null" for name in FIELDS}
    if texts["version"] != "null":
        texts["version"] = json.dumps(texts["version"].strip('"'))
    kept = (name for name in FIELDS if texts[name] != "null" or name not in ("version", "added_tokens"))
    return ("{" + ",".join(f'"{name}":{texts[name]}' for name in kept) + "}").encode()


def _model_row(ids: pa.ChunkedArray, key: str) -> int | None:
    position = pc.index(ids, key).as_py()
    if position < 0:  # the Hub takes an id in any letter case
        position = pc.index(pc.utf8_lower(ids), key.lower()).as_py()
    return None if position < 0 else int(position)


def _hash_row(hashes: pa.ChunkedArray | pa.Array, key: str, label: str) -> int | None:
    position = pc.index(hashes, key).as_py()
    if position >= 0:
        return int(position)
    matches = pc.unique(pc.filter(hashes, pc.starts_with(hashes, key, ignore_case=True))).to_pylist() if key else []
    if len(matches) > 1:
        some = ", ".join(match[: len(key) + 10] for match in matches[:3])
        raise UsageError(f"{len(matches):,} hashes in {label} start with {key!r}, such as {some}. Give more digits.")
    return int(pc.index(hashes, matches[0]).as_py()) if matches else None


def _likely_row(tokenizers: Table, users: pa.Table, key: str, label: str) -> dict[str, Any] | None:
    """Try the row at the position of the tokenizer's `tokenizer_id`, where it usually is.

    This saves reading the whole table in a format such as MDS, which cannot read the column `hash` alone.
    """
    if formats.get(tokenizers.source.format).blocks:
        return None
    is_exact = pc.index(users["hash"], key).as_py() >= 0
    if not is_exact and pc.count_distinct(users["hash"]).as_py() != tokenizers.rows:
        return None  # a hash that no model has may start the same way
    user = _hash_row(users["hash"], key, label)
    if user is None:
        return None
    position = users["tokenizer_id"][user].as_py()
    if position is None or not 0 <= position < tokenizers.rows:
        return None
    row: dict[str, Any] = tokenizers.row(position, ["hash", *FIELDS]).to_pylist()[0]
    return row if row["hash"] == users["hash"][user].as_py() else None


def _settings(config: str | None) -> dict[str, dict[str, Any]]:
    """Return what the column `config` holds of a model's `config.json` and `tokenizer_config.json`."""
    with suppress(ValueError, RecursionError):
        value = json.loads(config or "null")
        if isinstance(value, dict):
            files = {"config.json": value, "tokenizer_config.json": value.get("tokenizer_config")}
            return {name: content for name, content in files.items() if isinstance(content, dict)}
    return {}
