"""Check a dataset that tokenbale wrote against its manifest: hashes, counts, the ledger and the card."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from tokenbale._base import progress
from tokenbale._base.errors import RESTORE, DataError
from tokenbale._checks.reading.contents import Contents
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.config import Config
from tokenbale._model.folder import CARD, MANIFEST
from tokenbale._model.manifest import read_manifest
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale._sources.hashed_files import HashedFile
from tokenbale._sources.stored import StoredPart
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.shared.files.layout_cards import read_card

_EDITED = f"Copy {MANIFEST} again from where you got it."
_STALE = "Write the card again with `tokenbale card`."


def ledger_faults(source: Source, config: Config) -> Iterator[DataError]:
    where, ledger = storage.join(source.root, MANIFEST), config.ledger
    if ledger and ledger.read + ledger.added - ledger.dropped != ledger.written:
        sum_ = f"{ledger.read:,} read + {ledger.added:,} added - {ledger.dropped:,} dropped"
        yield DataError(where, f"its ledger does not balance: {sum_} is not {ledger.written:,} written", _EDITED)
    elif ledger and config.column and ledger.written != config.tally.tokens:
        problem = f"its ledger has {ledger.written:,} tokens written, and its shards have {config.tally.tokens:,}"
        yield DataError(where, problem, _EDITED)


def card_faults(source: Source, config: Config) -> Iterator[DataError]:
    """Check the card's counts and lists of files, which `load_dataset` relies on."""
    try:
        card = read_card(source.root)
    except DataError as error:
        yield DataError(error.where, error.problem, _STALE)
        return
    where = storage.join(source.root, CARD)
    reading = formats.get(config.format).in_datasets
    counts = card.counts.get(config.name, {}) if card else {}
    listed = card.configs[config.name].patterns if card and config.name in card.configs else {}
    for name, split in config.splits.items():
        if counts.get(name, split.tally.rows) != split.tally.rows:
            problem = f"it counts {counts[name]:,} rows in split {name!r}, and the files hold {split.tally.rows:,}"
            yield DataError(where, problem, _STALE)
        paths = [shard.files[0].path for shard in split.shards]
        if reading and reading.needs_file_list and card and listed.get(name) != paths:
            problem = f"it does not list the manifest's files for split {name!r} of config {config.name!r}"
            yield DataError(where, problem, _STALE)


def tally_faults(contents: Contents, config: Config) -> Iterator[DataError]:
    """Find the shards whose files are sound, but whose counts or digest in the manifest are wrong."""
    source, same_column = contents.dataset.source, contents.dataset.column == config.column
    by_shard = defaultdict(list)
    for part, read in zip(source.parts, contents.parts, strict=True):
        if isinstance(part, StoredPart):
            by_shard[part.files[0].file.path].append(read)
    for shard in config.shards:
        parts = by_shard.get(storage.join(source.root, shard.files[0].path))
        if not parts or any(part.damage for part in parts):
            continue
        found, listed = asdict(Tally.total(part.tally for part in parts)), asdict(shard.tally)
        keys = list(found) if same_column else ["rows"]
        wrong = [key for key in keys if found[key] != listed[key]]
        if wrong:
            key = wrong[0]
            problem = f"it lists {key} {listed[key]} for {shard.files[0].path}, whose rows give {found[key]}"
            yield DataError(storage.join(source.root, MANIFEST), problem, _EDITED)


def trained_token_faults(contents: Contents, config: Config) -> Iterator[DataError]:
    listed, found = config.trained_tokens, contents.trained_tokens
    hints = contents.dataset.hints
    is_comparable = config.ledger and contents.is_complete and not hints.column and not hints.ignored_columns
    if is_comparable and listed is not None and found is not None and listed != found:
        problem = f"it lists {listed:,} trained tokens, and the labels and masks of the rows give {found:,}"
        yield DataError(storage.join(contents.dataset.source.root, MANIFEST), problem, _EDITED)


def outdated_warnings(source: Source, config: Config) -> Iterator[str]:
    """Warn if this config was made from another one that has since been replaced or removed."""
    manifest = read_manifest(source.root) if config.made_from else None
    if manifest is None:
        return
    for parent in manifest.outdated().get(config.name, ()):
        if manifest.get(parent):
            yield (
                f"Outdated config: {config.name!r} was made from {parent!r}, which has changed since. "
                f"Their rows and splits may no longer agree. Make {config.name!r} again."
            )
        else:
            yield f"Outdated config: {config.name!r} was made from {parent!r}, which has been removed since."


def hash_faults(contents: Contents, config: Config, executor: Executor) -> list[DataError]:
    """Check the hashes that opening and reading the dataset did not check, such as those of sidecars."""
    source = contents.dataset.source
    hashed = {storage.join(source.root, index.path) for index in config.indexes}
    for part, read in zip(source.parts, contents.parts, strict=True):
        if isinstance(part, StoredPart) and not read.damage:
            hashed.update(hashed_file.file.path for hashed_file in part.files)
    present = {file.path: file for file in source.files if file.path not in hashed}
    listed = {storage.join(source.root, stored.path): stored for stored in config.files}
    tasks = [HashedFile(present[path], stored.sha256) for path, stored in listed.items() if path in present]
    size = sum(task.file.size for task in tasks)
    return list(filter(None, run_all(executor, "Hashing", _hash_fault, tasks, size, "bytes")))


def _hash_fault(hashed_file: HashedFile) -> DataError | None:
    try:
        hashed_file.check()
    except DataError as error:
        return error
    except OSError as error:
        return DataError(hashed_file.file.path, f"it cannot be read ({error})", RESTORE)
    progress.advance(hashed_file.file.size)
    return None
