"""Dataclasses to JSON and back, with the types checked on the way in."""

import dataclasses
import hashlib
import json
import types
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.fields import fields_of
from tokenbale._storage import storage

T = TypeVar("T")


def dump(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(value, default=fields_of, indent=indent).encode() + b"\n"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def read_json(file: storage.File, fix: str, limit: int = limits.INDEX_BYTES) -> Any:
    """The JSON value in a file, with or without a byte-order mark."""
    limits.check_size(file.path, "the file", file.size, limit, fix)
    return parse_json(storage.read(file.path).to_pybytes(), file.path, fix)


def parse_json(data: bytes, where: str, fix: str, make_object: Any = None) -> Any:
    try:
        return json.loads(data, object_pairs_hook=make_object)
    except RecursionError:
        raise DataError(where, "its JSON is nested too deeply", fix) from None
    except ValueError as error:
        raise DataError(where, f"it is not valid JSON ({error})", fix) from None


def load(kind: type[T], value: Any, place: str = "") -> T:
    """Build `kind` from parsed JSON; a mismatch raises ValueError with its place. Unknown keys are ignored."""
    return cast(T, _load(kind, value, place))


_hints = cache(get_type_hints)


def _load(kind: Any, value: Any, place: str) -> Any:
    origin = get_origin(kind)
    arguments = get_args(kind)
    if kind is Any or kind is type(value) or (origin is Literal and value in arguments):
        return value
    if kind is float and type(value) is int and abs(value) < 1 << 63:
        return float(value)
    if origin in (Union, types.UnionType):
        return value if type(value) in arguments else _load(arguments[0], value, place)
    if origin in (tuple, list) and isinstance(value, list):
        return origin(_load(arguments[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _load(arguments[1], item, f"{place}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        for field in dataclasses.fields(kind):
            if field.name not in value and field.default is field.default_factory is dataclasses.MISSING:
                raise ValueError(f"{place}.{field.name} is missing".lstrip("."))
        known = _hints(kind).items()
        return kind(**{key: _load(hint, value[key], f"{place}.{key}") for key, hint in known if key in value})
    raise ValueError(f"{place.lstrip('.') or 'the top level'} has an unexpected value")
