"""The final names of a run's files, and the journal that moves them there."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tokenbale._model.config import DEFAULT_CONFIG, Config, Origins, Shard, Split, StoredFile
from tokenbale._model.folder import CARD, MANIFEST, SIDECARS
from tokenbale._model.manifest import parse_manifest
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.output.journal import Journal
from tokenbale._pipeline.output.write import SIDECAR, Written
from tokenbale._sources import origins
from tokenbale._storage import storage
from tokenbale.cards.details import CardDetails
from tokenbale.cards.render import card_files, obsolete_files, read_card
from tokenbale.converters.base import Place, Writer


@dataclass
class Staging:
    """Gives staged files their final names, and stages the small ones that are made last."""

    destination: Destination
    folder: str
    moves: dict[str, str] = field(default_factory=dict)  # by final name

    def rename(self, file: StoredFile, path: str) -> StoredFile:
        # An earlier run may have reached this folder by another path.
        self.moves[path] = storage.relative(storage.join(self.folder, storage.name(file.path)), self.destination.folder)
        return replace(file, path=path)

    def add(self, path: str, data: bytes) -> StoredFile:
        staged = storage.join(self.folder, f"last-{hashlib.sha256(path.encode()).hexdigest()[:16]}")
        storage.write(staged, data)
        return self.rename(StoredFile(staged, len(data), hashlib.sha256(data).hexdigest()), path)

    def add_sidecar(self, name: str, data: bytes, extension: str) -> StoredFile:
        return self.add(self.sidecar_path(name, hashlib.sha256(data).hexdigest(), extension), data)

    def sidecar_path(self, name: str, sha256: str, extension: str) -> str:
        return f"{SIDECARS}/{self.destination.config}/{name}-{sha256[:8]}{extension}"

    def split(self, writer: Writer, name: str, results: Sequence[Written], before: Split, is_alone: bool) -> Split:
        """Name the files of a split. They are numbered after those that it had `before`, if the run appends."""
        config = None if self.destination.config == DEFAULT_CONFIG else self.destination.config
        count = len(before.shards) + sum(len(result.shards) for result in results)
        shards, files, position = list[Shard](), list[Origins](), 0
        for number, result in enumerate(results, len(before.origins)):
            for shard in result.shards:
                index = len(before.shards) + len(shards)
                stamp = hashlib.sha256("".join(file.sha256 for file in shard.files).encode()).hexdigest()[:8]
                stem = writer.stem(Place(config, name, is_alone, index, count, stamp))
                shards.append(self._shard(shard, stem, f"{name}-{index:05d}"))
            tokens = sum(shard.tally.tokens for shard in result.shards)
            if result.origins_file:
                path = self.sidecar_path(f"{name}-{number:05d}", result.origins_file.sha256, origins.EXTENSION)
                files.append(Origins(self.rename(result.origins_file, path), position, position + tokens))
            position += tokens
        return Split(tuple(shards), tuple(files))

    def _shard(self, shard: Shard, stem: str, name: str) -> Shard:
        files = (self.rename(file, f"{stem}.{storage.name(file.path).partition('.')[2]}") for file in shard.files)
        sidecar = shard.sidecar
        if sidecar:
            sidecar = self.rename(sidecar, self.sidecar_path(name, sidecar.sha256, SIDECAR))
        return replace(shard, files=tuple(files), sidecar=sidecar)

    def journal(self, config: Config, done: bytes, details: CardDetails | None, others: Mapping[str, bytes]) -> Journal:
        """The moves that publish the config, its manifest, its card and some `others` files."""
        destination = self.destination
        card_path = self.destination.path(CARD)
        manifest = destination.manifest.with_config(config)
        old = destination.manifest.get(config.name)
        parse_manifest(json.loads(manifest.dump()), destination.path(MANIFEST))  # nothing unreadable is published
        listed = {file.path for file in config.files}
        indexes = [file.path for file in config.indexes]
        data = [path for path in self.moves if path in listed and path not in indexes]
        old_card = read_card(card_path)
        card = card_files(old_card, manifest, card_path, details)
        last = {**others, destination.done_name: done}
        for path, content in {MANIFEST: manifest.dump(), **card, **last}.items():
            self.add(path, content)
        if destination.manifest.configs:
            order = [*data, MANIFEST, *indexes, *card, *last]
        else:  # the card names files that are still to come, so half a dataset never loads
            order = [*card, *data, MANIFEST, *indexes, *last]
        stale = [file.path for file in reversed(old.files if old else ()) if file.path not in listed]
        return Journal({self.moves[path]: path for path in order}, (*stale, *obsolete_files(old_card, card)))
