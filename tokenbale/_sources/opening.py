"""From the path that a user gives to a `Source`: list the files, choose the format, open it, take the inventory."""

from collections.abc import Sequence
from dataclasses import replace

from tokenbale._base.errors import DataError, TokenbaleError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model import records
from tokenbale._model.config import Config
from tokenbale._model.folder import CARD, JOURNAL, MANIFEST
from tokenbale._model.manifest import Manifest, read_manifest
from tokenbale._model.parts import Source
from tokenbale._sources import nested
from tokenbale._sources.choosing import choose_format
from tokenbale._sources.inventory import unreadable_data, with_inventory
from tokenbale._sources.listing import ORPHANED as ORPHANED
from tokenbale._sources.listing import WILDCARD
from tokenbale._sources.listing import listing_of as listing_of
from tokenbale._sources.listing import sidecars_of as sidecars_of
from tokenbale._sources.stored import open_config
from tokenbale._storage import hub_files, remote, storage
from tokenbale.converters import formats
from tokenbale.converters.listing import CardUse, Listing
from tokenbale.converters.shared.files.file_names import some
from tokenbale.converters.shared.files.layout_cards import stated_values


def open_source(location: str, options: ReadOptions, card: CardUse = "all") -> Source:
    return open_sources([location], options, card)[0]


def open_sources(locations: Sequence[str], options: ReadOptions, card: CardUse = "all") -> list[Source]:
    """Open each location. Each glob of `--split-files` must match a data file in at least one of them."""
    matched: set[str] = set()
    sources = []
    for location in locations:
        listing = replace(listing_of(location), card=card, split_files=options.split_files, matched_split_files=matched)
        sources.append(_open(location, listing, options))
    for entry in options.split_files:
        if entry not in matched:
            paths = [item.path for source in sources for item in source.inventory if item.role == "data"]
            example = f" Its paths look like {paths[0]}." if paths else ""
            raise UsageError(f"--split-files {entry}: the glob matches no data file of the source.{example}")
    return sources


def manifest_of(listing: Listing, location: str) -> Manifest | None:
    """Our manifest, if the listing is a folder that has one."""
    if not listing.is_folder:
        return None
    manifest = read_manifest(listing.root)
    if storage.stat(storage.join(listing.root, JOURNAL)):
        fix = "Wait for that run, or if it was stopped, run its command again."
        raise DataError(location, "a run is in the middle of replacing these files", fix)
    return manifest


def _open(location: str, listing: Listing, options: ReadOptions) -> Source:
    manifest = None if options.ignores_manifest else manifest_of(listing, location)
    config = _chosen_config(manifest, options.input_config) if manifest else None
    if manifest and config:
        source = open_config(listing, manifest, config)
    else:
        source, listing = _open_foreign(listing, manifest, options, location)
        if not (manifest or options.ignores_manifest):
            source = _with_our_records(source, listing)
        if not (manifest or source.config) and sidecars_of(listing):
            example = storage.relative(sidecars_of(listing)[0], listing.root)
            source = replace(source, notes=(*source.notes, f"Sidecars such as {example} are not read: {ORPHANED}."))
    if source.config:
        _refuse_overrides(source, options, location)
    if options.input_split is not None:
        source = _only_split(source, listing, options.input_split, location)
    source = with_inventory(source, listing)
    if options.split_files:  # the same files can then give other splits
        source = replace(source, made_with=records.fingerprint(options.split_files))
    return nested.with_column_on_top(_with_provenance(source, listing, location), options)


def _chosen_config(manifest: Manifest, asked: str | None) -> Config | None:
    return next(iter(manifest.configs), None) if asked is None else manifest.get(asked)


def _refuse_overrides(source: Source, options: ReadOptions, location: str) -> None:
    if options.split_files:
        raise UsageError(
            f"--split-files: the splits of {location} are recorded in its {MANIFEST}. "
            "To read one of them, give --input-split. To make new ones, give --holdout."
        )
    if options.input_format not in (None, source.format):
        raise UsageError(f"--input-format {options.input_format}: {MANIFEST} says that {location} is {source.format}.")


def _open_foreign(
    listing: Listing, manifest: Manifest | None, options: ReadOptions, location: str
) -> tuple[Source, Listing]:
    """A dataset that no manifest of ours describes, and its listing with the chosen format's claim."""
    try:
        name, listing, notes = choose_format(listing, options, location)
        listing, empty = _without_empty_files(listing)
        source = formats.get(name).open(listing, options)
    except TokenbaleError:
        unreadable = unreadable_data(listing)
        if unreadable:
            raise unreadable[0] from None
        raise
    if options.input_config not in (None, *source.configs):
        names = source.configs or ([config.name for config in manifest.configs] if manifest else [])
        fix = f"Give --input-config one of: {', '.join(names)}." if names else "Leave out --input-config."
        raise UsageError(f"{location} has no config {options.input_config!r}. {fix}")
    if empty:
        notes.append(f"Skipped the files of 0 bytes: {some([storage.relative(path, listing.root) for path in empty])}.")
    causes = {problem.where: problem for problem in unreadable_data(listing)}
    source = replace(
        source,
        problems=(*causes.values(), *(problem for problem in source.problems if problem.where not in causes)),
        strays=(*source.strays, *empty),
        notes=(*source.notes, *notes),
    )
    return source, listing


def _without_empty_files(listing: Listing) -> tuple[Listing, list[str]]:
    """Set aside files of 0 bytes, where the format's own files always have a header. `verify` still reports them."""
    claim = listing.claim
    if not (claim and claim.has_header and any(file.size for file in claim.data)):
        return listing, []
    empty = [file for file in claim.data if not file.size]
    listing = replace(listing, claim=replace(claim, data=tuple(file for file in claim.data if file.size)))
    return listing.without(dict.fromkeys(empty, "it is empty")), [file.path for file in empty]


def _with_our_records(source: Source, listing: Listing) -> Source:
    """If these are some of the files of a dataset that we wrote, open them with its manifest and sidecars."""
    if source.problems:
        return source
    folders = [storage.parent(listing.root), storage.parent(storage.parent(listing.root))]
    if not listing.is_folder:
        folders.insert(0, listing.root)
    for folder in folders:
        manifest = None if folder.endswith(":") else _readable_manifest(folder)
        if manifest is None:
            continue
        named = {storage.relative(file.path, folder) for file in source.files} - {CARD}
        for config in manifest.configs:
            splits = {}
            for name, split in config.splits.items():
                shards = tuple(shard for shard in split.shards if shard.files[0].path in named)
                if shards:
                    splits[name] = replace(split, shards=shards)
            if splits and named <= {file.path for file in config.files}:
                return open_config(Listing(folder, source.files, False), manifest, config.narrowed(splits))
    return source


def _readable_manifest(folder: str) -> Manifest | None:
    try:
        return read_manifest(folder)
    except (OSError, DataError, UsageError):
        return None  # a folder above the one asked for may be closed to this user, and is not their concern


def _only_split(source: Source, listing: Listing, split: str, location: str) -> Source:
    if split not in source.splits:
        raise UsageError(f"{location} has no split {split!r}. Give --input-split one of: {', '.join(source.splits)}.")
    if len(source.splits) == 1:
        return source
    for other, parts in source.splits.items():
        for part in parts:
            listing.ignored.setdefault(part.where, f"it is in the split {other!r}, and --input-split names another")
    config = source.config.narrowed({split: source.config.splits[split]}) if source.config else None
    rows, tokens = (config.tally.rows, config.tally.tokens) if config else (None, None)
    return replace(
        source, splits={split: source.splits[split]}, config=config, rows=rows, tokens=tokens, raw_bytes=None, groups={}
    )


def _with_provenance(source: Source, listing: Listing, location: str) -> Source:
    """The source with its label, its name on the Hub, and the licence and languages that its card states."""
    source = replace(source, label=_label(location, listing))
    card = listing.find(storage.join(listing.root, CARD)) if listing.is_folder else None
    if source.root.startswith("hf://"):
        place = hub_files.HubPath.parse(source.root)
        source = replace(source, hub_id=place.repo)
        card = card or storage.stat(str(replace(place, path=CARD)))
    elif source.config and not card:
        card = storage.stat(storage.join(source.root, CARD))
    if card is None:
        return source
    return replace(source, license=stated_values(card, "license"), language=stated_values(card, "language"))


def _label(location: str, listing: Listing) -> str:
    path = storage.absolute(location)
    if path.startswith("hf://"):
        return listing.root if listing.is_folder else storage.join(listing.root, storage.name(path))
    is_glob = WILDCARD.search(path) and not listing.is_folder and not listing.find(path)
    if is_glob and not storage.is_remote(path):
        return storage.relative(path, storage.parent(listing.root))
    return storage.name(path if is_glob else remote.public(path))
