"""The format and the type of the written ids, and the largest id that a run accepts."""

import numpy as np

from tokenbale._base.errors import UsageError
from tokenbale._model.config import Config, TokenizerRecord
from tokenbale._model.ragged import dtype_of
from tokenbale._options.options import Options
from tokenbale._pipeline.spec import IdLimit, OutputSpec, SeparatorSpec
from tokenbale._storage import storage
from tokenbale.converters import formats, trainers
from tokenbale.converters.base import WriteOptions


def output_spec(
    options: Options, record: TokenizerRecord | None, earlier: Config | None, *, new_rows: bool, is_stored: bool
) -> OutputSpec:
    writer = formats.writer(options.to)
    largest_id = record.largest_id if record else None
    dtype = options.dtype or writer.usual_dtype(largest_id, new_rows=new_rows, tokenizer_named=bool(options.tokenizer))
    if earlier and earlier.column:
        dtype = dtype_of(earlier.schema.field(earlier.column).type).name
    widest = dtype or max(writer.dtypes, key=lambda name: np.iinfo(name).max)
    if record and record.largest_id <= np.iinfo(widest).max:
        problem = f"is outside the vocabulary of {record.name}, whose largest id is {record.largest_id}"
        limit = IdLimit(
            record.largest_id, problem, "Give the tokenizer that made the ids; `tokenbale identify` finds it."
        )
    else:
        fix = "Choose a wider --dtype." if dtype else "Choose another format with --to."
        if earlier:
            fix = "An addition cannot change the type, so make the dataset again with a wider --dtype."
        limit = IdLimit(min(int(np.iinfo(widest).max), (1 << 63) - 1), f"does not fit {widest}", fix)
    files = WriteOptions(options.compression, options.hashes, options.shard_size)
    trainer = trainers.get(options.consumer) if options.consumer else None
    dropped_list = storage.absolute(options.dropped) if options.dropped else None
    return OutputSpec(options.to, dtype, limit, files, trainer, is_stored, dropped_list)


def require_fitting(separators: SeparatorSpec, limit: IdLimit) -> None:
    for flag, token in (("--eos", separators.eos), ("--bos", separators.bos), ("--pad", separators.pad)):
        if token is not None and token > limit.largest:
            raise UsageError(f"{flag}: id {token} {limit.problem}. Check the id. {limit.fix}")
