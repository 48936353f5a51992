"""What Parquet and Arrow files share: each declares its columns, and a dataset's files are read under one schema."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from tokenbale._base.errors import DataError, TokenbaleError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.columns import FEATURE, is_text, mark, text_column, token_column
from tokenbale._model.parts import Part
from tokenbale._model.ragged import is_integer_list, is_list
from tokenbale._model.records import fingerprint
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.tables.unify import conform, plain_table, unify


@dataclass(frozen=True, repr=False)
class TypedPart(Part):
    file: File
    schema: pa.Schema  # the dataset's, which may be wider than the file's

    def __repr__(self) -> str:
        # A schema's own repr is shortened.
        facts = [getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "schema"]
        return f"{type(self).__name__}({facts}, {fingerprint(self.schema.serialize().to_pybytes())})"

    @property
    def where(self) -> str:
        return self.file.path

    @abstractmethod
    def stored(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The rows as the file has them, with at least those of `columns` that it holds."""

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        wanted = pa.schema(map(self.schema.field, columns))
        for number, table in enumerate(self.stored(columns)):
            if number == 0:  # a streaming dataset may outlive its files
                storage.require_unchanged(self.file)
            present = set(table.column_names)
            table = table.select([name for name in columns if name in present])
            if not table.schema.equals(wanted, check_metadata=True) and table.num_columns:
                table = plain_table(table, self.where)
            yield conform(table, wanted, self.where)

    def read(self, columns: Sequence[str]) -> pa.Table:
        batches = [batch for table in self.batches(columns) for batch in table.to_batches()]
        return pa.Table.from_batches(batches, pa.schema(map(self.schema.field, columns)))


def main_column(schema: pa.Schema, options: ReadOptions) -> str | None:
    """The column of ids or text that a run will use. None where that is unclear: the run reports it later."""
    finders = (text_column, token_column) if options.prefers_text else (token_column, text_column)
    with suppress(TokenbaleError):
        return next(filter(None, (find(schema, options.column, "") for find in finders)), None)
    return None


def shared_schema(
    schemas: Mapping[File, pa.Schema], options: ReadOptions, problems: list[DataError]
) -> tuple[pa.Schema, str | None]:
    """The schema of all these files, and its main column. A file without that column is added to `problems`."""
    model = next((schema for schema in schemas.values() if main_column(schema, options)), None)
    column = None if model is None else main_column(model, options)
    sound = []
    for file, schema in schemas.items():
        try:
            if model is not None:
                _check_column(file, schema, model.field(column))
            sound.append(schema)
        except DataError as error:
            problems.append(error)
    return unify(sound), column


def check_file(file: File, schema: pa.Schema, shared: pa.Schema, column: str | None, read: Sequence[str]) -> None:
    """Refuse a file that was not seen when `shared` was made, and would lose a column or its meaning under it."""
    if column:
        _check_column(file, schema, shared.field(column))
    known, wanted = set(shared.names), set(read)
    if extra := [name for name in schema.names if name not in known]:
        problem = f"it has a column {extra[0]!r} that the first file lacks"
        raise DataError(file.path, problem, "Give the files of each kind as a source of their own, with a glob.")
    for field in schema:
        if field.name in wanted and mark(field, FEATURE) != mark(shared.field(field.name), FEATURE):
            problem = f"the features of {field.name!r}, such as the names of its labels, are not the first file's"
            raise DataError(file.path, problem, f"Leave it out with --drop-columns {field.name}.")


def _check_column(file: File, schema: pa.Schema, field: pa.Field) -> None:
    fix = "Remove the file, or name the files that belong together with a glob."
    if field.name not in schema.names:
        raise DataError(file.path, f"it lacks the column {field.name!r}, which other files have", fix)
    kind = schema.field(field.name).type
    holds_empty_lists = is_list(kind) and is_list(field.type) and pa.types.is_null(kind.value_type)
    is_same_kind = is_text(kind) if is_text(field.type) else is_integer_list(kind)
    if not (is_same_kind or holds_empty_lists or pa.types.is_null(kind)):
        raise DataError(file.path, f"its column {field.name!r} holds {kind}, and other files hold {field.type}", fix)
