"""Megatron `.bin/.idx` pairs: a prefix, either file, a folder, or a file that lists a blend."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.manifest import Config, Shard
from tokenbale._model.parts import Part, Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Create, Listing, Place, Writer
from tokenbale.converters.megatron.index import open_pair, write_index
from tokenbale.converters.shared import flat, layouts
from tokenbale.converters.shared.flat import Flat, Missing, companion

_WEIGHT = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)


def prefixes_of(listing: Listing) -> dict[str, File]:
    """Each prefix, and a file of it."""
    return {file.path[:-4]: file for file in listing.ending(".bin", ".idx")}


def recognise(listing: Listing) -> bool:
    return bool(_blend(listing)) or any(companion(listing, f"{prefix}.idx") for prefix in prefixes_of(listing))


def open_prefix(listing: Listing, notes: list[str], prefix: str, *, use_documents: bool = True) -> Flat:
    index, data = companion(listing, f"{prefix}.idx"), companion(listing, f"{prefix}.bin")
    if data is None:
        raise Missing(f"{prefix}.bin", "this file is missing", "Copy it from its origin.")
    if index is None:
        cure = "Copy it from its origin, or rebuild it with `tokenbale repair --eos ID --input-dtype DTYPE`."
        raise Missing(f"{prefix}.idx", "this file is missing", cure)
    return open_pair(index, data, notes, use_documents=use_documents)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    opener = partial(open_prefix, listing, notes)
    if blend := _blend(listing):
        opened = flat.open_each(opener, [prefix for _, prefix in blend])
        note_weights([weight for weight, _ in blend], opened, notes)
        return flat.source_of("megatron", listing, {"train": opened}, options, notes, files=listing.files)
    splits = layouts.splits_by_name(listing, list(prefixes_of(listing).values()), notes)
    pairs = {split: flat.open_each(opener, [file.path[:-4] for file in files]) for split, files in splits.items()}
    return flat.source_of("megatron", listing, pairs, options, notes)


def _blend(listing: Listing) -> list[tuple[float | None, str]]:
    """The weights and prefixes in a file like those of `--data-args-path`, or nothing for any other file."""
    file = listing.files[0] if len(listing.files) == 1 and not listing.is_folder else None
    if file is None or file.size > limits.YAML_BYTES or not re.search(r"/[^/.]*$|\.(txt|blend|list)$", file.path, re.I):
        return []
    text = storage.read(file.path).to_pybytes().decode("utf-8-sig", "replace")
    words = [
        word.strip("\"'") for word in re.findall(r"\"[^\"\n]*\"|'[^'\n]*'|[^\s,;]+", re.sub(r"(?m)^\s*#.*", "", text))
    ]
    weighted = len(words) % 2 == 0 and all(map(_WEIGHT.fullmatch, words[::2]))
    names = [re.sub(r"\.(bin|idx)$", "", word) for word in (words[1::2] if weighted else words)]
    prefixes = [name if storage.is_remote(name) else storage.join(listing.root, name) for name in names]
    plausible = (prefix for prefix in prefixes[:4] if len(prefix) < 1024 and prefix.isprintable())
    # A text file that happens to hold URLs must not make us ask those servers.
    near = (prefix for prefix in plausible if not storage.is_remote(prefix) or storage.contains(listing.root, prefix))
    if not any(storage.stat(f"{prefix}.idx") for prefix in near if len(storage.name(prefix).encode()) < 250):
        return []
    return [(float(words[2 * at]) if weighted else None, storage.absolute(item)) for at, item in enumerate(prefixes)]


def note_weights(weights: Sequence[float | None], opened: Sequence[Flat | DataError], notes: list[str]) -> None:
    """Say so where a blend's weights are not simply its files' shares of the tokens."""
    tokens = [item.tokens for item in opened if isinstance(item, Flat)]
    known = [weight for weight in weights if weight is not None]
    if len(known) == len(tokens) == len(opened) and sum(known) > 0 and any(tokens):
        shares = [weight / sum(known) for weight in known]
        if any(abs(share - count / sum(tokens)) > 1e-4 for share, count in zip(shares, tokens, strict=True)):
            listed = ", ".join(f"{share:.4g}" for share in shares[:8]) + ", ..." * (len(shares) > 8)
            notes.append(
                f"The blend's weights ({listed}) are not its files' shares of the tokens, and are not carried over: "
                "each document is read once. To mix by them, give the files as sources, with --weights."
            )


@dataclass(frozen=True)
class MegatronWriter(Writer):
    name = "megatron"
    default_shard_size = 1 << 30
    dtypes = ("uint8", "int16", "uint16", "int32", "int64")

    @classmethod
    def dtype_for_vocabulary(cls, largest_id: int) -> str:
        return "uint16" if largest_id + 1 < 65_500 else "int32" if largest_id < 1 << 31 else "int64"

    def write(self, tables: Iterator[pa.Table], create: Create) -> dict[str, Any]:
        with create(".bin") as file:
            lengths = flat.write_ids(tables, self.column, self.token_dtype, file)
        with create(".idx") as file:
            write_index(file, lengths, self.token_dtype.name)
        return {}

    def stem(self, place: Place) -> str:
        return f"{place.folder}shard_{place.index:05d}"

    def usage(self, config: Config, folder: str) -> list[str]:
        flags = {"train": "--train-data-path", "validation": "--valid-data-path", "test": "--test-data-path"}
        lines = []
        for name, split in config.splits.items():
            prefixes = (shlex.quote(storage.join(folder, shard.files[0].path[:-4])) for shard in split.shards)
            flag = flags.get(name, f"# {name}:") if len(config.splits) > 1 else "--data-path"
            lines.append(" ".join([flag, *prefixes]))  # bare prefixes are weighted by their size
        return lines

    def reopen(self, files: tuple[File, ...], shard: Shard) -> Sequence[Part]:
        if len(files) != 2:
            raise DataError(files[0].path, "the manifest does not list a pair for it", "Restore the manifest.")
        return open_pair(files[1], files[0], []).parts()
