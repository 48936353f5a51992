"""A manifest for any dataset: its own where we wrote it, and otherwise one made by reading every row."""

import re
from collections import defaultdict
from dataclasses import replace

from tokenbale._base.errors import DataError
from tokenbale._base.progress import log
from tokenbale._checks.reading.dataset import Subject
from tokenbale._checks.reading.survey import survey
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.manifest import (
    CARD,
    DEFAULT_CONFIG,
    FORMAT_VERSION,
    Config,
    Manifest,
    Shard,
    Split,
    StoredFile,
    TokenizerRecord,
    encode_schema,
    read_manifest,
)
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale._options.options import Options
from tokenbale._sources.opening import listing_of, open_source
from tokenbale._sources.stored import sha256_of
from tokenbale._storage import storage
from tokenbale.cards.metadata import STAMP
from tokenbale.cards.render import read_card


def describe(location: str, options: Options, executor: Executor) -> tuple[str, Manifest]:
    """The dataset's folder and its manifest. A dataset with missing or damaged files is refused."""
    listing = listing_of(location)
    if not listing.is_folder:
        raise DataError(location, "it is not a folder, so it has no place for a card", "Give the folder that holds it.")
    if manifest := read_manifest(listing.root):
        for config in manifest.configs:
            open_source(listing.root, Options(input_config=config.name).reading).require_sound()
        return listing.root, manifest
    first = open_source(listing.root, options.reading, card="files")
    is_outdated = (first.missing or first.strays) and len(first.configs) == 1
    if is_outdated and STAMP.search(read_card(storage.join(listing.root, CARD)) or ""):
        first = replace(
            open_source(listing.root, options.reading, card="none"), configs=first.configs
        )  # our list of its files
    others = [
        open_source(listing.root, replace(options, input_config=name).reading, card="files")
        for name in first.configs[1:]
    ]
    record = None
    if options.tokenizer:
        from tokenbale._tokenizers.finding import find_tokenizer

        record = find_tokenizer(options.tokenizer, options.census).record
    named = zip(first.configs or (DEFAULT_CONFIG,), [first, *others], strict=True)
    configs = (_surveyed(name, source, options, record, executor) for name, source in named)
    return listing.root, Manifest(FORMAT_VERSION, tuple(configs))


def _sha256(file: storage.File) -> str:
    is_known = file.path.startswith("hf://") and re.fullmatch("[0-9a-f]{64}", file.version)
    return file.version if is_known else sha256_of(file.path)


def _surveyed(
    name: str, source: Source, options: Options, record: TokenizerRecord | None, executor: Executor
) -> Config:
    source.require_sound()
    for note in source.notes:
        log.warning("Note: %s", note)
    subject = Subject.of(source, options, record)
    hashes = run_all(executor, "Hashing", _sha256, list(source.files), None, "files")
    files = {
        file.path: StoredFile(storage.relative(file.path, source.root), file.size, sha256)
        for file, sha256 in zip(source.files, hashes, strict=True)
    }
    splits = {}
    for split, found in survey(source, subject.column, executor).items():
        by_file = defaultdict(list)
        for part, item in zip(source.splits[split], found, strict=True):
            by_file[part.where].append(item)
        splits[split] = Split(
            tuple(
                Shard(
                    (files[path],), Tally.total(item.tally for item in items), sum(item.arrow_bytes for item in items)
                )
                for path, items in by_file.items()
            )
        )
    config = Config(name, source.format, encode_schema(source.schema), subject.column, splits)
    if record and (config.tally.largest_id or 0) > record.largest_id:
        problem = f"it holds id {config.tally.largest_id}, past the vocabulary of {record.name}"
        raise DataError(source.root, problem, "Give the tokenizer that made the ids; `tokenbale identify` finds it.")
    listed = set(config.files)
    return replace(
        config,
        rows_are=subject.rows_are(config.tally),  # type: ignore[arg-type]
        tokenizer=record,
        indexes=tuple(file for file in files.values() if file not in listed),
    )
