"""Options for the files that a run writes."""

import re
from dataclasses import dataclass
from typing import Any

from tokenbale._base.names import DTYPES, NAME
from tokenbale._options.definition import option
from tokenbale._options.values import (
    ITEMS,
    SIZE,
    Kind,
    listed_by,
    one_of,
    parse_text,
)
from tokenbale.converters import formats

_RESERVED = re.compile(r"data|sidecars|.*\.(md|json|yaml)", re.I)  # a config's folder could clash with these


def _parse_config(value: Any) -> str:
    if not NAME.fullmatch(parse_text(value)) or _RESERVED.fullmatch(value):
        raise ValueError("expected letters, digits, '.', '_' and '-', other than 'data', 'sidecars' or a file's name")
    return str(value)


_CONFIG = Kind(_parse_config, "str")
_CODEC = Kind(lambda value: parse_text(value).strip().lower(), "str")


@dataclass(frozen=True)
class Writing:
    to: str = option(formats.DEFAULT, "the format to write", listed_by(formats.writable))
    dtype: str | None = option(
        None, "the type of the written ids (default: the format's usual type)", one_of(*DTYPES), "DTYPE"
    )
    compression: str | None = option(
        None, "none, zstd, zstd:LEVEL or gz, if the format allows it (default: the format's usual one)", _CODEC, "CODEC"
    )
    hashes: tuple[str, ...] = option(
        (), "hashes to list in the format's index, such as sha1,xxh64", ITEMS, "NAME,...", repeats=True
    )
    shard_size: int | None = option(None, "the size of one shard before compression, such as 64MB", SIZE, "SIZE")
    consumer: str | None = option(
        None, "write the format, column and type that this trainer reads", one_of(*formats.TRAINERS), flag="--for"
    )
    config: str | None = option(
        None, "write this config, and leave the folder's other configs as they are", _CONFIG, "NAME"
    )
    overwrite: bool = option(False, "replace what tokenbale wrote at the destination before")
    append: bool = option(
        False, "add the sources' new files to the dataset at the destination, with the options that made it"
    )
