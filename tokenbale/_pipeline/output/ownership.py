"""Which of the files that a manifest lists did tokenbale write? Only those are ever replaced or deleted.

A manifest or a journal can arrive with a folder, so what it lists is not enough. A file must also have a name that
the config's writer gives.
"""

import re
from contextlib import suppress

from tokenbale._base.errors import TokenbaleError
from tokenbale._model.config import DEFAULT_CONFIG, Config
from tokenbale._model.folder import SIDECARS
from tokenbale._sources.stored import writer_of
from tokenbale.converters import formats, trainers
from tokenbale.converters.base import Place

_SIDECAR = re.compile(r"[\w.-]+-[0-9a-f]{8}\.(sidecar|origins|tokenizer|hashes)")


def written_files(config: Config) -> set[str]:
    if config.format not in formats.writable():
        return set()
    writer = writer_of(config)
    folder = None if config.name == DEFAULT_CONFIG else config.name
    stems = tuple(
        _shape(writer.stem(Place(folder, split, is_alone, 0, 1, "0" * 8))) + "."
        for split in config.splits
        for is_alone in (True, False)
    )
    found = {file.path for shard in config.shards for file in shard.files if _shape(file.path).startswith(stems)}
    found |= {
        file.path
        for file in config.files
        if _SIDECAR.fullmatch(file.path.removeprefix(f"{SIDECARS}/{config.name}/")) and "/" in file.path
    }
    if all(file.path in found for shard in config.shards for file in shard.files):
        with suppress(LookupError, TypeError, TokenbaleError):  # the receipts are not those of this writer
            indexes = {
                *writer.indexes(config),
                *(path for name in formats.TRAINERS for path in trainers.get(name).files(config)),
            }
            found |= indexes & {file.path for file in config.indexes}
    return found


def _shape(path: str) -> str:
    """The path without the numbers and stamps that tell one shard from another."""
    return re.sub(r"[0-9a-f]{8}(?![0-9a-f])|\d+", "#", path)
