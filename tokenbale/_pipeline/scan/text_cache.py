"""Text is parsed and tokenized once, into scratch files that later stages, and later runs, read like any other part."""

from collections.abc import Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from tokenbale._base import limits, progress, skips
from tokenbale._execution.executors import ahead
from tokenbale._execution.spill import SpillPart, write_spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import records
from tokenbale._model.config import decode_schema, encode_schema
from tokenbale._model.parts import ALL_COLUMNS, Part
from tokenbale._model.tables import concat
from tokenbale._pipeline.scan.tokenizing import TextCounts, TextReading
from tokenbale._pipeline.spec import SourceSpec
from tokenbale._storage import storage
from tokenbale.converters.shared.tables.unify import conform, unify


@dataclass(frozen=True)
class CachedPart:
    """The scratch files that hold one part's rows."""

    scratch: tuple[Scratch, ...]
    rows: tuple[int, ...]
    schemas: tuple[str, ...]
    skipped: tuple[skips.Skip, ...]
    counts: TextCounts

    def parts(self, origin: Part) -> Iterator[tuple[Part, pa.Schema]]:
        first = 0
        for file, rows, schema in zip(self.scratch, self.rows, self.schemas, strict=True):
            yield SpillPart(file.path, rows, origin, first), decode_schema(schema)
            first += rows


def cached(source: SourceSpec, parts: Sequence[Part], stages: Stages, name: str, workers: int) -> list[CachedPart]:
    """Parse and tokenize those parts that the work folder does not hold yet."""
    reading = TextReading.of(source)
    is_parsed = source.source.parsed
    paths = [storage.join(stages.text_folder, records.fingerprint(part, reading.key(part))) for part in parts]
    return stages.map(
        f"{'Tokenizing' if source.tokenizer else 'Parsing'}/{name}",
        partial(_cache_part, reading, is_parsed and len(parts) < workers),
        list(zip(parts, paths, strict=True)),
        CachedPart,
        sizes=[part.size if is_parsed else part.rows or 0 for part in parts],
        unit="bytes" if is_parsed else "rows",
        receipts=[f"{path}.json" for path in paths],
    )


def _cache_part(reading: TextReading, reads_ahead: bool, task: tuple[Part, str]) -> CachedPart:
    part, path = task
    held: list[pa.Table] = []
    files, rows, schemas = list[Scratch](), list[int](), list[str]()
    counts = TextCounts()
    done = 0

    def flush() -> None:
        schema = unify([table.schema for table in held])
        table = concat([conform(table, schema, part.where) for table in held])
        files.append(write_spill(f"{path}-{len(files)}.arrow", table))
        rows.append(table.num_rows)
        schemas.append(encode_schema(schema))
        held.clear()

    with skips.collecting() as skipped:
        batches = part.batches(reading.columns)
        if reads_ahead:
            batches = _parsed_ahead(batches)
        for batch in batches:
            table, own = reading.apply(batch, part, done)
            progress.advance(0 if reading.columns == ALL_COLUMNS else batch.num_rows, own.tokens)
            held.append(table)
            counts, done = counts + own, done + batch.num_rows
            if sum(item.nbytes for item in held) >= limits.PART_BYTES or sum(map(len, held)) >= limits.PART_ROWS:
                flush()
    if held:
        flush()
    return CachedPart(tuple(files), tuple(rows), tuple(schemas), tuple(skipped), counts)


def _parsed_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Parse each batch in another thread while the one before it is tokenized. Skipped records keep their order."""
    context = copy_context()  # it has the progress bar

    def parse_next() -> tuple[pa.Table | None, list[skips.Skip]]:
        with skips.collecting() as skipped:
            return next(batches, None), skipped

    for batch, skipped in ahead(iter(partial(context.run, parse_next), None)):
        for skip in skipped:
            skips.record(skip.where, skip.problem, skip.left_out)
        if batch is None:
            return
        yield batch
