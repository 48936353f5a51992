"""From the path that a user gives to a `Source`. The format is recognised, never asked for."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.manifest import CARD, JOURNAL, MANIFEST, NOT_DATA, SIDECARS, WORK, Config, Manifest, read_manifest
from tokenbale._model.parts import Source
from tokenbale._sources.inventory import with_inventory
from tokenbale._sources.stored import open_config
from tokenbale._storage import hub_files, remote, storage
from tokenbale._storage.storage import File
from tokenbale.converters import formats
from tokenbale.converters.base import CardUse, Listing

_MAGIC = re.compile(r"[*?\[]")
ORPHANED = f"no {MANIFEST} lists them, so the rows lack the columns, lengths or tokenizer that they hold"


def open_source(location: str, options: ReadOptions, card: CardUse = "all") -> Source:
    listing = replace(listing_of(location), card=card)
    manifest = None if options.ignores_manifest else manifest_of(listing, location)
    if manifest and (config := _chosen_config(manifest, options.input_config)):
        source = open_config(listing, manifest, config)
    else:
        source = _open_foreign(listing, manifest, options, location)
        source = source if manifest or options.ignores_manifest else _with_our_records(source, listing)
        if not (manifest or source.config) and (orphans := sidecars_of(listing)):
            note = f"Sidecars such as {storage.relative(orphans[0], listing.root)} are not read: {ORPHANED}."
            source = replace(source, notes=(*source.notes, note))
    if (split := options.input_split) is not None:
        if split not in source.splits:
            raise UsageError(
                f"{location} has no split {split!r}. Give --input-split one of: {', '.join(source.splits)}."
            )
        source = _only_split(source, split)
    return replace(with_inventory(source, listing), label=_label(location, listing))


def manifest_of(listing: Listing, location: str) -> Manifest | None:
    if not listing.is_folder:
        return None
    manifest = read_manifest(listing.root)
    if storage.stat(storage.join(listing.root, JOURNAL)):
        cure = "Wait for that run, or if it was stopped, run its command again."
        raise DataError(location, "a run is in the middle of replacing these files", cure)
    return manifest


def sidecars_of(listing: Listing) -> list[str]:
    return list(filter(_is_sidecar, listing.left_out))


def listing_of(location: str) -> Listing:
    path = hub_files.pin(storage.absolute(location))
    if file := storage.stat(path):
        return Listing(storage.parent(path), (file,), False)
    if pair := tuple(filter(None, (storage.stat(path + suffix) for suffix in (".bin", ".idx")))):
        return Listing(storage.parent(path), pair, False)
    if files := storage.walk(path):
        named = {storage.relative(file.path, path): file for file in files}
        data = {file for name, file in named.items() if _is_data(name, texts=name.lower() != CARD.lower())}
        return _listing(path, files, data, is_folder=True)
    if magic := _MAGIC.search(path):
        root = storage.parent(path[: magic.start()])
        matches = {file.path: file for file in (*storage.glob(path), *storage.glob(path + "/**/*"))}
        texts, card = path.lower().endswith((".md", ".txt")), storage.join(root, CARD)
        if data := {file for name, file in matches.items() if _is_data(name, texts=texts and name != card)}:
            files = [matches[name] for name in sorted(matches, key=storage.natural)]
            return _listing(root, files, data, is_folder=False)
    if storage.walk(storage.join(path, WORK), hidden=True):
        raise DataError(location, "it holds only the work of an unfinished run", "Run that command again to finish it.")
    hub = (
        f" For a dataset on the Hub, write hf://datasets/{location}."
        if re.fullmatch(r"[\w-]+/[\w.-]+", location)
        else ""
    )
    raise DataError(remote.public(location), "there is no such file, and no folder with files", f"Check the path.{hub}")


def _listing(root: str, files: Sequence[File], data: set[File], *, is_folder: bool) -> Listing:
    left_out = tuple(file.path for file in files if file not in data)
    return Listing(root, tuple(file for file in files if file in data), is_folder, left_out=left_out)


def _is_sidecar(path: str) -> bool:
    return SIDECARS in path.split("/")[:-1] and path.endswith((".sidecar", ".origins", ".tokenizer"))


def _is_data(path: str, *, texts: bool) -> bool:
    """`texts` admits a README or a licence, which may be a document like any other."""
    steps = path.split("/")
    ours = steps[-1] == MANIFEST or _is_sidecar(path)
    is_admitted = texts and steps[-1].lower().endswith((".md", ".txt"))
    return not (ours or "__MACOSX" in steps or (NOT_DATA.fullmatch(steps[-1]) and not is_admitted))


def _chosen_config(manifest: Manifest, asked: str | None) -> Config | None:
    return next(iter(manifest.configs), None) if asked is None else manifest.get(asked)


def _open_foreign(listing: Listing, manifest: Manifest | None, options: ReadOptions, location: str) -> Source:
    format = next((format for format in formats.each() if format.recognise(listing)), None)
    if format is None:
        names = ", ".join(storage.name(file.path) for file in listing.files[:3]) or "no data file"
        cure = "tokenbale reads MDS, .bin/.idx, Fast-LLM, .ds, llm.c, .npy, Parquet, Arrow, JSON Lines, CSV and .txt."
        raise DataError(remote.public(location), f"its format is not recognised (it holds {names})", cure)
    source = format.open(listing, options)
    if options.input_config not in (None, *source.configs):
        names = ", ".join(
            source.configs or [config.name for config in manifest.configs] if manifest else source.configs
        )
        cure = f"Give --input-config one of: {names}." if names else "Leave out --input-config."
        raise UsageError(f"{location} has no config {options.input_config!r}. {cure}")
    return source


def _with_our_records(source: Source, listing: Listing) -> Source:
    """Some files or a sub-folder of a dataset that we wrote, with their sidecars and their manifest's facts."""
    folders = [listing.root, storage.parent(listing.root), storage.parent(storage.parent(listing.root))]
    paths = {file.path for file in source.files}
    for folder in folders[listing.is_folder :]:
        if source.problems or folder.endswith(":") or not (manifest := _readable_manifest(folder)):
            continue
        for config in manifest.configs:
            named = {storage.relative(path, folder) for path in paths} - {CARD}
            splits = {
                name: replace(split, shards=shards)
                for name, split in config.splits.items()
                if (shards := tuple(shard for shard in split.shards if shard.files[0].path in named))
            }
            if splits and named <= {file.path for file in config.files}:
                return open_config(Listing(folder, source.files, False), manifest, config.narrowed(splits))
    return source


def _readable_manifest(folder: str) -> Manifest | None:
    try:
        return read_manifest(folder)
    except (OSError, DataError, UsageError):
        return None  # a folder above the one asked for may be closed to this user, and is not their concern


def _only_split(source: Source, split: str) -> Source:
    if len(source.splits) == 1:
        return source
    config = source.config and source.config.narrowed({split: source.config.splits[split]})
    rows, tokens = (config.tally.rows, config.tally.tokens) if config else (None, None)
    return replace(
        source, splits={split: source.splits[split]}, config=config, rows=rows, tokens=tokens, raw_bytes=None, groups={}
    )


def _label(location: str, listing: Listing) -> str:
    path = storage.absolute(location)
    if path.startswith("hf://"):
        return listing.root if listing.is_folder else storage.join(listing.root, storage.name(path))
    if _MAGIC.search(path) and not listing.is_folder and listing.files[0].path != path:
        path = storage.relative(path, storage.parent(listing.root))
        return storage.name(path) if storage.is_remote(path) else path
    return storage.name(remote.public(path))
