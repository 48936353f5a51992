"""Sizes past which input is refused before memory is allocated for it. docs/guarantees.md lists them."""

from tokenbale._base.errors import DataError

MIB = 1 << 20

# Not limits: the size that readers aim at for one part.
PART_BYTES = 64 * MIB
PART_ROWS = 1 << 20
HELD_BYTES = 6 * PART_BYTES  # of the rows that stay in memory between the scan and the write

# Not a limit either: the default of `--overlap`. It holds where a config's `recipe` names none.
DEFAULT_OVERLAP = 13

ROW_BYTES = 1024 * MIB
SHARD_BYTES = 4096 * MIB - 1  # one unit that must be decoded whole; MDS offsets have 32 bits
INDEX_BYTES = 1024 * MIB  # a JSON index or manifest
YAML_BYTES = 16 * MIB  # a YAML config or a card
TOKENIZER_BYTES = 256 * MIB
NESTING = 64


def check_size(where: str, what: str, size: int, limit: int, fix: str) -> None:
    if size > limit:
        raise DataError(where, f"{what} has {size:,} bytes, past the limit of {limit:,}", fix)
