"""A manifest for any dataset: its own where we wrote it, and otherwise one made by reading every row."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from tokenbale._base.errors import DataError
from tokenbale._base.progress import log
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import Dataset, DatasetHints
from tokenbale._checks.reading.survey import survey
from tokenbale._execution.executors import Executor, run_all
from tokenbale._model.config import DEFAULT_CONFIG, Config, Shard, Split, StoredFile, encode_schema
from tokenbale._model.folder import CARD
from tokenbale._model.manifest import EMPTY, Manifest, read_manifest
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally, total_if_known
from tokenbale._publish.examining import CardHints, findings_for
from tokenbale._sources.hashed_files import sha256_of
from tokenbale._sources.opening import listing_of, open_source
from tokenbale._storage import storage
from tokenbale.cards.document import OVERVIEW, parse_card, read_card
from tokenbale.cards.findings import Findings, read_findings
from tokenbale.cards.metadata import STAMP


@dataclass(frozen=True)
class Description:
    root: str
    card: str | None  # as it is in the folder now
    manifest: Manifest
    findings: dict[str, Findings]  # by config


def describe(location: str, hints: CardHints, executor: Executor) -> Description:
    """All that a card needs to know of a folder. A dataset with missing or damaged files is refused."""
    listing = listing_of(location)
    if not listing.is_folder:
        raise DataError(location, "it is not a folder, so it has no place for a card", "Give the folder that holds it.")
    root, path = listing.root, storage.join(listing.root, CARD)
    card = read_card(path)
    document = parse_card(card or "", path)
    earlier = read_findings(document)
    manifest = read_manifest(root)
    if manifest:
        sources = {item.name: open_source(root, ReadOptions(input_config=item.name)) for item in manifest.configs}
        for source in sources.values():
            source.require_sound()
    else:
        hints = hints.completed_by(next(iter(earlier.values()), Findings()))
        reading = ReadOptions(column=hints.column, input_dtype=hints.input_dtype, input_format=hints.input_format)
        sources = _foreign_sources(root, card, reading)
        configs = tuple(_surveyed(name, source, hints.column, executor) for name, source in sources.items())
        manifest = replace(EMPTY, configs=configs)
    is_new_card = OVERVIEW not in document.sections
    findings = findings_for(manifest, sources, hints, earlier, is_new_card=is_new_card)
    return Description(root, card, manifest, findings)


def _foreign_sources(root: str, card: str | None, reading: ReadOptions) -> dict[str, Source]:
    first = open_source(root, reading, card="files")
    has_other_files = (first.missing or first.strays) and len(first.configs) == 1
    if has_other_files and STAMP.search(card or ""):  # we wrote the card's list of files, so the folder overrules it
        first = replace(open_source(root, reading, card="none"), configs=first.configs)
    sources = {first.configs[0] if first.configs else DEFAULT_CONFIG: first}
    for name in first.configs[1:]:
        sources[name] = open_source(root, replace(reading, input_config=name), card="files")
    return sources


def _sha256(file: storage.File) -> str:
    is_known = file.path.startswith("hf://") and re.fullmatch("[0-9a-f]{64}", file.version)
    return file.version if is_known else sha256_of(file.path)


def _surveyed(name: str, source: Source, column: str | None, executor: Executor) -> Config:
    """The record of a config that others wrote."""
    source.require_sound()
    for note in source.notes:
        log.warning("Note: %s", note)
    dataset = Dataset(source, DatasetHints(column=column))
    hashes = run_all(executor, "Hashing", _sha256, list(source.files), None, "files")
    files = {
        file.path: StoredFile(storage.relative(file.path, source.root), file.size, sha256)
        for file, sha256 in zip(source.files, hashes, strict=True)
    }
    splits = {}
    paddings = []
    for split, found in survey(source, dataset.column, executor).items():
        by_file = defaultdict(list)
        for part, item in zip(source.splits[split], found, strict=True):
            by_file[part.where].append(item)
        shards = [
            Shard((files[path],), Tally.total(item.tally for item in items), sum(item.arrow_bytes for item in items))
            for path, items in by_file.items()
        ]
        splits[split] = Split(tuple(shards))
        paddings += [item.padding for item in found]
    config = Config(name, source.format, encode_schema(source.schema), dataset.column, splits)
    config = replace(config, padding_tokens=total_if_known(paddings))
    listed = set(config.files)
    indexes = tuple(file for file in files.values() if file not in listed and file.path != CARD)
    return replace(config, rows_are=dataset.rows_are(config.tally), indexes=indexes)
