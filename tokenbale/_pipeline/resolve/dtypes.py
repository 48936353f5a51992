"""The type of the written ids, and the largest id that a run accepts."""

from collections.abc import Sequence

import numpy as np

from tokenbale._base.errors import UsageError
from tokenbale._model.ragged import dtype_of
from tokenbale._pipeline.resolve.intake import Input, Intake
from tokenbale._pipeline.scan.prepared import IdLimit
from tokenbale.converters import formats


def stated(intake: Intake) -> str | None:
    """The type that the user, the Hub's convention or the format's convention for the vocabulary gives."""
    options = intake.options
    if options.dtype:
        return options.dtype
    if options.to in ("parquet", "jsonl"):
        return "int32" if intake.verb == "pack" or intake.tokenizes else None
    keeps_its_own = options.to == "mds" and intake.verb != "pack" and not intake.tokenizes and not options.tokenizer
    if intake.record and not keeps_its_own:
        return formats.writer(options.to).dtype_for_vocabulary(intake.record.largest_id)
    return None


def ceiling(intake: Intake) -> IdLimit:
    dtype, record = stated(intake), intake.record
    widest = dtype or max(formats.writer(intake.options.to).dtypes, key=lambda name: np.iinfo(name).max)
    if record and record.largest_id <= np.iinfo(widest).max:
        problem = f"is past the vocabulary of {record.name}, whose largest id is {record.largest_id}"
        return IdLimit(
            record.largest_id, problem, "Give the tokenizer that made the ids; `tokenbale identify` finds it."
        )
    cure = "Choose a wider --dtype." if dtype else "Choose another format with --to."
    return IdLimit(min(int(np.iinfo(widest).max), (1 << 63) - 1), f"does not fit {widest}", cure)


def depends_on_ids(intake: Intake, item: Input) -> bool:
    """Whether the format may lack the source's type, so that the largest id has to choose another."""
    if item.ids is None or stated(intake):
        return False
    own = dtype_of(item.source.schema.field(item.ids).type).name
    return own not in formats.writer(intake.options.to).dtypes or len(intake.inputs) > 1


def holding(dtype: str, ids: Sequence[int | None]) -> str:
    """`dtype`, widened for these separators."""
    largest = max(filter(None, ids), default=0)
    return dtype if largest <= np.iinfo(dtype).max else "int32" if largest < 1 << 31 else "int64"


def require_fitting(intake: Intake, ids: dict[str, int | None]) -> None:
    most = ceiling(intake)
    for flag, token in ids.items():
        if token is not None and token > most.largest:
            raise UsageError(f"{flag}: id {token} {most.problem}. Check the id. {most.cure}")


def chosen(intake: Intake, source: str, largest: int) -> str:
    """The stated type, or else the source's, or else the format's nearest that holds the ids."""
    dtypes = formats.writer(intake.options.to).dtypes
    if dtype := stated(intake) or (source if source in dtypes else None):
        return dtype
    width = min(np.dtype(source).itemsize, np.dtype(dtypes[-1]).itemsize)
    return next(name for name in dtypes if np.dtype(name).itemsize >= width and np.iinfo(name).max >= largest)
