"""Datasets that we wrote, opened from their manifest: files are checked against it, and sidecars joined back."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import RESTORE, DataError, FromNewerRelease
from tokenbale._base.quantities import plural
from tokenbale._model.config import Config, Shard
from tokenbale._model.folder import MANIFEST
from tokenbale._model.manifest import Manifest
from tokenbale._model.parts import TOKENS, Part, Source
from tokenbale._model.ragged import Ints, Ragged, offsets_of, to_numpy
from tokenbale._model.tables import concat
from tokenbale._sources import stored_rows
from tokenbale._sources.hashed_files import HashedFile
from tokenbale._storage import storage
from tokenbale.converters import formats, sidecars
from tokenbale.converters.base import Listing, Writer
from tokenbale.converters.shared.tables.unify import conform

ROW_LENGTH = "__length"  # the sidecar column that keeps boundaries for a format without any


def read_sidecar(sidecar: HashedFile, columns: Sequence[str], first: int, count: int) -> pa.Table:
    sidecar.check()
    return sidecars.read_rows(sidecar.file, columns, first, count)


@dataclass(frozen=True)
class StoredPart(Part):
    """Rows `[first, first + count)` of a shard."""

    inner: tuple[Part, ...]  # one, or the whole shard where only the sidecar has boundaries
    first: int
    count: int
    files: tuple[HashedFile, ...]
    sidecar: HashedFile | None
    writer: Writer = field(compare=False)
    schema: pa.Schema = field(compare=False)
    row_length: int | None = None  # if the manifest says that all rows of the shard have it

    @property
    def where(self) -> str:
        return self.inner[0].where

    @property
    def rows(self) -> int:
        return self.count

    def locate(self, row: int) -> str:
        return f"{self.where}, row {self.first + row}"

    def lengths(self, column: str) -> Ints:
        if column == self.writer.column and self.row_length is not None and self.inner[0].rows == self.count:
            return np.full(self.count, self.row_length, np.int64)
        if column != self.writer.column or not self.writer.needs_tokens:
            return super().lengths(column)
        if self.writer.keeps_boundaries:
            return self.inner[0].lengths(TOKENS)
        assert self.sidecar
        return to_numpy(read_sidecar(self.sidecar, [ROW_LENGTH], self.first, self.count).column(0))

    def read(self, columns: Sequence[str]) -> pa.Table:
        return concat(list(self._tables(columns, at_once=True)))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self._tables(columns, at_once=False)

    def _tables(self, columns: Sequence[str], *, at_once: bool) -> Iterator[pa.Table]:
        wanted = pa.schema([self.schema.field(name) for name in columns])
        own, beside = self._by_place(columns)
        others = read_sidecar(self.sidecar, beside, self.first, self.count) if self.sidecar and beside else None
        done = 0
        tables: Iterable[pa.Table] = self._stored(own, at_once) or [others]
        for table in tables:
            if others is not None and table is not others:
                table = stored_rows.with_columns_of(table, others.slice(done, table.num_rows))
            done += table.num_rows
            yield conform(table.select(list(columns)), wanted, self.where)
        if done != self.count:
            raise DataError(self.where, f"it gave {done:,} rows where the manifest lists {self.count:,}", RESTORE)

    @property
    def has_checksums(self) -> bool:
        return self.inner[0].has_checksums

    def read_around(self, columns: Sequence[str], rows: Ints) -> stored_rows.Placed:
        own, beside = self._by_place(columns)
        if not (self.sidecar and beside):
            return self._stored_around(own, rows)
        found = sidecars.read_around(self.sidecar.file, beside, rows + self.first)
        others = ((first - self.first, table) for first, table in found)
        return stored_rows.side_by_side(self._stored_around(own, rows), others, rows) if own else others

    def _by_place(self, columns: Sequence[str]) -> tuple[list[str], list[str]]:
        """The columns that the shard holds, and those that its sidecar holds."""
        in_shard = set(self.writer.schema.names)
        return [name for name in columns if name in in_shard], [name for name in columns if name not in in_shard]

    def _stored_around(self, columns: list[str], rows: Ints) -> stored_rows.Placed:
        token_column = self.writer.column or TOKENS
        names = [TOKENS if self.writer.needs_tokens and name == token_column else name for name in columns]
        if self.writer.keeps_boundaries:
            found = self.inner[0].read_around(names, rows)
        else:
            found = stored_rows.cut_from_stream(self.inner, self.lengths(token_column), rows)
        return ((first, table.select(names).rename_columns(columns)) for first, table in found)

    def _stored(self, columns: list[str], at_once: bool) -> Iterator[pa.Table] | None:
        if not columns:
            return None
        for file in self.files:
            file.check()
        token_column = self.writer.column
        if not self.writer.keeps_boundaries:
            assert token_column
            stream = Ragged.join([Ragged.from_arrow(part.read([TOKENS]).column(0)) for part in self.inner])
            rows = Ragged.from_lengths(stream.values, self.lengths(token_column))
            return iter([pa.Table.from_arrays([rows.to_arrow()], columns)])
        names = [TOKENS if self.writer.needs_tokens and name == token_column else name for name in columns]
        tables = [self.inner[0].read(names)] if at_once else self.inner[0].batches(names)
        return (table.rename_columns(columns) for table in tables)


def writer_of(config: Config) -> Writer:
    """The writer that made a config's shards, as far as reading them back needs it."""
    in_sidecar = set(config.sidecar_columns)
    schema = pa.schema([field for field in config.schema if field.name not in in_sidecar])
    return formats.writer(config.format)(schema, config.column, shard_size=0)


def open_config(listing: Listing, manifest: Manifest, config: Config) -> Source:
    """Open one config. A file that is missing or has changed becomes one of the source's `problems`."""
    root = listing.root
    if config.format not in formats.writable():
        problem = f"it names the format {config.format!r}"
        raise FromNewerRelease(storage.join(root, MANIFEST), problem, "Upgrade tokenbale.")
    found, missing, problems = _find_files(listing, config)
    problems += _changed_indexes(config, found)
    open_shard = partial(_open_shard, config, config.schema, writer_of(config), found)
    with ThreadPoolExecutor(16 if storage.is_remote(root) else 2) as pool:
        opened = {name: list(pool.map(open_shard, split.shards)) for name, split in config.splits.items()}
    problems += [result for results in opened.values() for result in results if isinstance(result, DataError)]
    if listing.is_folder:
        _ignore_other_configs(listing, manifest, config, found)
    tally = config.tally
    return Source(
        format=config.format,
        root=root,
        schema=config.schema,
        splits={
            name: tuple(part for result in results if isinstance(result, list) for part in result)
            for name, results in opened.items()
        },
        files=tuple(item.file for item in found.values()),
        rows_are=config.rows_are,
        rows=tally.rows,
        tokens=tally.tokens if config.column else None,
        raw_bytes=sum(shard.arrow_bytes for shard in config.shards),
        problems=tuple(problems),
        missing=tuple(missing),
        strays=_strays(listing, manifest, config),
        configs=tuple(item.name for item in manifest.configs),
        config=config,
    )


def _find_files(listing: Listing, config: Config) -> tuple[dict[str, HashedFile], list[str], list[DataError]]:
    """The config's usable files by their listed paths, the full paths of the missing ones, and the problems."""
    found, missing, problems = {}, [], []
    for stored in config.files:
        path = storage.join(listing.root, stored.path)
        file = listing.find(path) or storage.stat(path)
        if file is None:
            missing.append(path)
        elif file.size != stored.size and stored not in config.indexes:
            problem = f"it has {file.size:,} bytes, but the manifest lists {stored.size:,}"
            problems.append(DataError(path, problem, RESTORE))
        else:
            found[stored.path] = HashedFile(file, stored.sha256)
            found[stored.path].forget()  # a long-lived process checks each opening anew
    if missing:
        more = f", as are {plural(len(missing) - 1, 'other file')}" if len(missing) > 1 else ""
        problems.insert(0, DataError(missing[0], f"the manifest lists this file, and it is missing{more}", RESTORE))
    return found, missing, problems


def _changed_indexes(config: Config, found: Mapping[str, HashedFile]) -> Iterator[DataError]:
    for index in config.indexes:
        try:
            if index.path in found:
                found[index.path].check()
        except DataError as error:
            fix = f"Restore it, or move {MANIFEST} away to read the folder as it now stands."
            yield DataError(error.where, error.problem, fix)


def _open_shard(
    config: Config, schema: pa.Schema, writer: Writer, found: Mapping[str, HashedFile], shard: Shard
) -> list[Part] | DataError:
    """The parts of a shard, or its damage. It has no parts if one of its files was not found."""
    if any(file and file.path not in found for file in (*shard.files, shard.sidecar)):
        return []
    files = tuple(found[file.path] for file in shard.files)
    sidecar = found[shard.sidecar.path] if shard.sidecar else None
    try:
        inner = writer.reopen(tuple(item.file for item in files), shard)
    except DataError as error:
        return error
    if len(inner) == 1 or not writer.keeps_boundaries:
        groups, counts = [tuple(inner)], [shard.tally.rows]
    else:
        groups, counts = [(part,) for part in inner], [part.rows or 0 for part in inner]
    if sum(counts) != shard.tally.rows or not inner or (not sidecar and _needs_sidecar(config, writer)):
        return DataError(files[0].file.path, "it does not hold the rows that the manifest lists", RESTORE)
    placed = zip(groups, offsets_of(counts).tolist(), counts, strict=False)
    length = shard.tally.longest if shard.tally.shortest == shard.tally.longest else None
    return [StoredPart(group, first, count, files, sidecar, writer, schema, length) for group, first, count in placed]


def _ignore_other_configs(listing: Listing, manifest: Manifest, config: Config, own: Container[str]) -> None:
    for other in manifest.configs:
        if other.name == config.name:
            continue
        for stored in other.files:
            path = storage.join(listing.root, stored.path)
            if stored.path not in own and listing.find(path):
                listing.ignored[path] = f"it belongs to the config {other.name!r}"


def _needs_sidecar(config: Config, writer: Writer) -> bool:
    return bool(config.sidecar_columns) or not writer.keeps_boundaries


def _strays(listing: Listing, manifest: Manifest, config: Config) -> tuple[str, ...]:
    """Files beside this config's shards, and of their kind, that no config lists."""
    listed = {storage.join(listing.root, file.path) for item in manifest.configs for file in item.files}
    data = [storage.join(listing.root, file.path) for shard in config.shards for file in shard.files]
    kinds = {(storage.parent(path), path.rpartition(".")[2]) for path in data}
    paths = (file.path for file in listing.files if file.path not in listed)
    return tuple(path for path in paths if (storage.parent(path), path.rpartition(".")[2]) in kinds)
