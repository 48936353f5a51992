"""The columns of the output, and the writer for them. Nothing that steers training is parked or lost unasked."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._model import columns
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale.converters import formats
from tokenbale.converters.base import Writer
from tokenbale.converters.trainers import CONSUMERS


def writer_for(intake: Intake, schema: pa.Schema, with_nulls: Sequence[str] = (), *, dense: bool = False) -> Writer:
    options, kind = intake.options, formats.writer(intake.options.to)
    name = intake.record.name if intake.record else None
    size = options.shard_size or kind.default_shard_size
    writer = kind(schema, intake.column, size, options.compression, options.hashes, name, dense, tuple(with_nulls))
    return replace(writer, schema=pa.schema([field for field in schema if field.name in writer.stores()]))


def require_carried(intake: Intake, others: Sequence[pa.Field]) -> None:
    """Refuse columns beside the tokens that this run would put out of step, or out of the trainer's sight."""
    options = intake.options
    if reserved := [field.name for field in others if field.name.startswith("__") and not field.name.endswith("__")]:
        raise UsageError(f"The column name {reserved[0]!r} is kept for bookkeeping. Give --drop-columns {reserved[0]}.")
    if intake.column is None:
        return
    if intake.column in [field.name for field in others]:
        raise UsageError(
            f"The ids go into {intake.column!r}, and another column has that name. Give --drop-columns {intake.column}."
        )
    changes = intake.verb != "convert" or intake.tokenizes or intake.adds("eos") or intake.adds("bos")
    stored = writer_for(intake, pa.schema([(intake.column, pa.list_(pa.int32())), *others])).schema.names
    steering = [field.name for field in others if columns.steers_training(field)]
    steering = [name for name in steering if name != SEQ_LENGTHS or intake.verb == "convert"]
    if all(item.source.config and SEQ_LENGTHS in item.source.config.sidecar_columns for item in intake.inputs):
        stored.append(SEQ_LENGTHS)  # it goes from one sidecar to another
    if refused := [name for name in steering if changes or name not in stored]:
        why = "would no longer line up with the tokens" if changes else f"has no place in {options.to} files"
        raise UsageError(
            f"The column {refused[0]!r} changes what a model learns, and it {why}. "
            f"To go on without it, give --drop-columns {','.join(refused)}."
        )
    unwanted = (*(CONSUMERS[options.consumer].hides if options.consumer else ()), *["text"] * options.decode)
    if intake.verb != "pack" and (found := [field.name for field in others if field.name in unwanted]):
        why = "--decode would replace" if options.decode else f"{options.consumer} would pass over the ids for"
        raise UsageError(f"{why} the column {found[0]!r}. Give --drop-columns {found[0]}.")
