"""Text is parsed and tokenized once, into scratch files that later stages read like any other part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tokenbale._base import limits, progress, skips
from tokenbale._base.errors import DataError, UsageError
from tokenbale._execution.spill import SpillPart, write_spill
from tokenbale._execution.stages import Scratch, Stages
from tokenbale._model import columns, records
from tokenbale._model.manifest import decode_schema, encode_schema
from tokenbale._model.parts import ALL_COLUMNS, TOKENS, Part
from tokenbale._model.ragged import Ragged, lengths_of
from tokenbale._model.tables import concat, with_column
from tokenbale._pipeline.resolve.intake import Input, Intake
from tokenbale._pipeline.scan.prepared import token_rows
from tokenbale._storage import storage
from tokenbale._version import VERSION
from tokenbale.converters.shared.unify import conform, unify

if TYPE_CHECKING:
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class _Reading:
    """Its `repr` keys the scratch files, so that a run with other packing options finds them."""

    columns: tuple[str, ...]
    dropped: tuple[str, ...]
    ids: str | None
    text: str | None
    decoder: "Decoder | None"
    tokenizer: "Tokenizer | None"
    skips_broken: bool
    versions: tuple[str, ...]


@dataclass(frozen=True)
class Ingested:
    scratch: tuple[Scratch, ...]
    rows: tuple[int, ...]
    schemas: tuple[str, ...]
    skipped: tuple[skips.Skip, ...]
    empty_texts: int

    def parts(self, origin: Part) -> Iterator[tuple[Part, pa.Schema]]:
        first = 0
        for file, rows, schema in zip(self.scratch, self.rows, self.schemas, strict=True):
            yield SpillPart(file.path, rows, origin, first), decode_schema(schema)
            first += rows


def ids_name(item: Input) -> str | None:
    """The name of the token column in the parts that `ingest` gives."""
    return TOKENS if item.text else item.ids


def ingest(intake: Intake, item: Input, parts: Sequence[Part], stages: Stages, name: str) -> list[Ingested]:
    source, tokenizer = item.source, intake.tokenizer if item.tokenizes else None
    skips_broken = intake.options.on_error == "skip"
    wanted = ALL_COLUMNS if source.parsed else tuple(n for n in source.schema.names if n not in item.dropped)
    versions = (VERSION, pa.__version__, tokenizer.library_version if tokenizer else "")
    reading = _Reading(wanted, item.dropped, item.ids, item.text, item.decoder, tokenizer, skips_broken, versions)
    # A part that is given twice gets scratch files of its own each time.
    paths = [storage.join(stages.text_folder, records.fingerprint(part, reading, name)) for part in parts]
    sizes = [part.size if source.parsed else part.rows or 0 for part in parts]
    return stages.map(
        f"{'Tokenizing' if tokenizer else 'Parsing'}/{name}",
        partial(_ingest_part, reading),
        list(zip(parts, paths, strict=True)),
        Ingested,
        sizes=sizes,
        unit="bytes" if source.parsed else "rows",
        receipts=[f"{path}.json" for path in paths],
    )


def _ingest_part(reading: _Reading, task: tuple[Part, str]) -> Ingested:
    part, path = task
    held: list[pa.Table] = []
    files, rows, schemas, empty, done = list[Scratch](), [], [], 0, 0

    def flush() -> None:
        schema = unify([table.schema for table in held])
        table = concat([conform(table, schema, part.where) for table in held])
        files.append(write_spill(f"{path}-{len(files)}.arrow", table))
        rows.append(table.num_rows)
        schemas.append(encode_schema(schema))
        held.clear()

    with skips.collecting() as skipped:
        for table in part.batches(reading.columns):
            table = table.drop_columns([name for name in reading.dropped if name in table.column_names])
            tokens, count = 0, table.num_rows
            if reading.text or reading.ids:
                table, ids, empty_texts = _with_ids(reading, table, part, done)
                tokens, empty = len(ids.values), empty + empty_texts
            progress.advance(0 if reading.columns == ALL_COLUMNS else count, tokens)
            held.append(table)
            done += count
            if sum(item.nbytes for item in held) >= limits.PART_BYTES:
                flush()
    if held:
        flush()
    return Ingested(tuple(files), tuple(rows), tuple(schemas), tuple(skipped), empty)


def _with_ids(reading: _Reading, table: pa.Table, part: Part, first_row: int) -> tuple[pa.Table, Ragged, int]:
    wanted = reading.text or reading.ids or ""
    try:
        name = columns.named(table.schema, wanted, "")
    except UsageError:
        cure = "Correct the records, or name the files that belong together with a glob."
        raise DataError(part.locate(first_row), f"the records from here on have no {wanted!r}", cure) from None
    table = _of_one_kind(reading, table, name, part, first_row)
    texts = table[name] if reading.text else None
    if texts is None:
        ids = token_rows(table, name, part, first_row)
        texts = reading.decoder.texts(ids, part.where) if reading.decoder else None
    if texts is not None:
        assert reading.tokenizer
        ids = reading.tokenizer.encode(texts)
    target = TOKENS if reading.text else wanted
    table = table.drop_columns([target] * (target != name and target in table.column_names))
    table = table.rename_columns([target if item == name else item for item in table.column_names])
    kind = table[target].type
    if texts is not None or kind in (pa.null(), pa.list_(pa.null())):
        table = with_column(table, target, ids.to_arrow(pa.list_(pa.from_numpy_dtype(ids.values.dtype))))
    return table, ids, 0 if texts is None else int((lengths_of(texts) == 0).sum())


def _of_one_kind(reading: _Reading, table: pa.Table, name: str, part: Part, first_row: int) -> pa.Table:
    """The rows whose column is text, or a list of ids, as it should be. Any other is a broken record."""
    field, kind = table.schema.field(name), pa.string() if reading.text else pa.list_(pa.int64())
    is_loose = columns.mark(field, columns.JSON_TEXT)
    if not is_loose and (not reading.text or columns.is_text(field.type)):
        return table
    import pyarrow.compute as pc

    pattern = '^(null$|")' if reading.text else r"^(null|\[(\s*-?\d{1,18}\s*,?)*\])$"
    sound = pc.match_substring_regex(table[name], pattern).fill_null(True) if is_loose else table[name].is_null()
    problem = f"its {name!r} is not {'text' if reading.text else 'a list of ids'}"
    for row in np.flatnonzero(~sound.to_numpy()).tolist():
        if not reading.skips_broken:
            cure = "Correct the record, name another column with --column, or pass over it with --on-error skip."
            raise DataError(part.locate(first_row + row), problem, cure)
        skips.record(part.locate(first_row + row), problem)
    table = table.filter(sound)
    values = conform(table, pa.schema({name: kind}), part.where)[name] if is_loose else pa.nulls(len(table), kind)
    return with_column(table, name, values)
