"""`open_rows`: any token dataset as rows by number, for training."""

from dataclasses import replace

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location, locations
from tokenbale._commands.report import verb
from tokenbale._options.keywords import OpenRowsOptions
from tokenbale._options.options import Options
from tokenbale._reader.opening import as_stored, open_split
from tokenbale._reader.rows import Rows


@verb
def open_rows(
    source: Location,
    name: str | None = None,
    split: str | None = None,
    *,
    hash_files: bool = True,
    **options: Unpack[OpenRowsOptions],
) -> Rows:
    """Open one split of a token dataset as a sequence of rows, without converting it. See [training](training.md).

    `name` chooses a config. `split` is "train" by default, or the only split. The result's `batches` method gives the
    batch of any step on any rank, so a run can resume on other hardware from its step number alone.

    With `length`, documents are packed on the fly into the rows that `pack` would write.

    A file without checksums of its own is hashed when this machine first reads it. `hash_files=False` turns that off.

    >>> rows = open_rows("packed", split="train")
    >>> batch = rows.batches(batch_size=512, seed=1, rank=0, world_size=8)[7]
    """
    parsed = Options.parse("open_rows", options)
    found = locations(source)
    if len(found) != 1:
        raise UsageError("open_rows reads a single source. To mix several, run `tokenbale pack` on them first.")
    opened, split, column = open_split(found[0], name, split, parsed)
    if "length" in parsed.given:
        from tokenbale._reader.packing import packed_on_the_fly

        return Rows(packed_on_the_fly(opened, split, replace(parsed, input_config=name), hash_files=hash_files))
    return Rows(as_stored(opened, split, column, parsed, hash_files=hash_files))
