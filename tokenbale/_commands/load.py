"""`load`: any source as a `datasets` object."""

from typing import Any

from datasets import IterableDatasetDict
from datasets.exceptions import DatasetGenerationError
from typing_extensions import Unpack

from tokenbale._base.errors import TokenbaleError, UsageError
from tokenbale._base.locations import Data, Location
from tokenbale._commands.report import verb
from tokenbale._options.keywords import LoadOptions
from tokenbale.builders import CorpusBuilder


@verb
def load(
    source: Data,
    name: str | None = None,
    split: str | None = None,
    streaming: bool = False,
    *,
    num_proc: int | None = None,
    cache_dir: Location | None = None,
    **options: Unpack[LoadOptions],
) -> Any:
    """Open a source in any format as a `Dataset`, a `DatasetDict` or their iterable forms, like `load_dataset`.

    `name` is `documents` for the rows as stored, `packed-N` for rows of N tokens packed on the fly, a sub-folder of
    a merged MDS index, or a config of the source's own.

    A stream's `state_dict` is valid only for the same number of ranks. To resume on any number, use `open_rows`.

    >>> load("corpus/", "packed-2048", split="train", streaming=True, eos=50256)
    """
    builder = CorpusBuilder(source, name, cache_dir, **options)
    if streaming:
        splits = builder.as_streaming_dataset()
        if split is not None and split not in splits:
            raise UsageError(f"There is no split {split!r}. The splits are: {', '.join(splits)}.")
        return IterableDatasetDict(splits) if split is None else splits[split]
    try:
        builder.download_and_prepare(num_proc=num_proc)
    except DatasetGenerationError as error:
        if isinstance(error.__cause__, TokenbaleError):
            raise error.__cause__ from None
        raise
    return builder.as_dataset(split)
