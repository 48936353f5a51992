"""What a reader may know about a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """How to open one source. A field with the name of an option gets that option's value."""

    column: str | None = None
    input_config: str | None = None
    input_format: str | None = None
    split_files: tuple[str, ...] = ()  # each is "NAME=GLOB"
    input_split: str | None = None
    input_dtype: str | None = None
    drop_columns: tuple[str, ...] = ()
    on_error: str = "stop"
    quick: bool = False
    eos: int | str = "auto"  # `repair` cuts a file of bare ids at it
    prefers_text: bool = False  # the run tokenizes, so a text column matters more than a column of ids
    reads_start_only: bool = False  # the run may stop early, so later files should not be opened yet
    ignores_manifest: bool = False  # `repair` opens a folder whose tokenbale.json is damaged as if it had none
