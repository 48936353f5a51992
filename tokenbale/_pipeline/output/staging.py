"""The final names of a run's files, and the journal that moves them there."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tokenbale._model.manifest import (
    CARD,
    DEFAULT_CONFIG,
    MANIFEST,
    SIDECARS,
    Config,
    Origins,
    Shard,
    Split,
    StoredFile,
    parse_manifest,
)
from tokenbale._pipeline.output.destination import Destination, Journal, done_stamp
from tokenbale._pipeline.output.write import ORIGINS, SIDECAR, Written
from tokenbale._pipeline.plan import Plan
from tokenbale._storage import storage
from tokenbale.cards.render import read_card, update_card
from tokenbale.converters.base import Place


@dataclass
class Publication:
    """Gives staged files their final names, and stages the small ones that are made last."""

    destination: Destination
    staging: str
    moves: dict[str, str] = field(default_factory=dict)  # by final name

    def rename(self, file: StoredFile, path: str) -> StoredFile:
        # An earlier run may have reached this folder by another path.
        self.moves[path] = storage.relative(
            storage.join(self.staging, storage.name(file.path)), self.destination.folder
        )
        return replace(file, path=path)

    def add(self, path: str, data: bytes) -> StoredFile:
        storage.write(staged := storage.join(self.staging, f"last-{len(self.moves)}"), data)
        return self.rename(StoredFile(staged, len(data), hashlib.sha256(data).hexdigest()), path)

    def sidecar_path(self, name: str, sha256: str, suffix: str) -> str:
        return f"{SIDECARS}/{self.destination.config}/{name}-{sha256[:8]}{suffix}"

    def split(self, plan: Plan, name: str, results: Sequence[Written]) -> Split:
        config, shards, origins, position = self.destination.config, list[Shard](), list[Origins](), 0
        count = sum(len(result.shards) for result in results)
        for number, result in enumerate(results):
            for shard in result.shards:
                stamp = hashlib.sha256("".join(file.sha256 for file in shard.files).encode()).hexdigest()[:8]
                place = Place(
                    None if config == DEFAULT_CONFIG else config,
                    name,
                    list(plan.layouts) == ["train"],
                    len(shards),
                    count,
                    stamp,
                )
                shards.append(self._shard(shard, plan.writer.stem(place), f"{name}-{len(shards):05d}"))
            tokens = sum(shard.tally.tokens for shard in result.shards)
            if file := result.origins:
                file = self.rename(file, self.sidecar_path(f"{name}-{number:05d}", file.sha256, ORIGINS))
                origins.append(Origins(file, position, position + tokens))
            position += tokens
        return Split(tuple(shards), tuple(origins), plan.layouts[name].tail_padding)

    def _shard(self, shard: Shard, stem: str, name: str) -> Shard:
        files = (self.rename(file, f"{stem}.{storage.name(file.path).partition('.')[2]}") for file in shard.files)
        sidecar = shard.sidecar and self.rename(shard.sidecar, self.sidecar_path(name, shard.sidecar.sha256, SIDECAR))
        return replace(shard, files=tuple(files), sidecar=sidecar)

    def journal(self, config: Config, run: str) -> Journal:
        """In a new folder the card comes first: it names files still to come, so half a dataset never loads."""
        destination = self.destination
        manifest, old = destination.manifest.with_config(config), destination.manifest.get(config.name)
        parse_manifest(json.loads(manifest.dump()), destination.path(MANIFEST))  # nothing unreadable is published
        indexes = [file.path for file in config.indexes]
        data = [path for path in self.moves if path not in indexes]
        card = update_card(read_card(destination.path(CARD)), manifest, destination.path(CARD))
        for path, content in (
            (MANIFEST, manifest.dump()),
            (CARD, card.encode()),
            (destination.done_name, done_stamp(run, config)),
        ):
            self.add(path, content)
        order = [*data, MANIFEST, *indexes, CARD] if destination.manifest.configs else [CARD, *data, MANIFEST, *indexes]
        stale = [file.path for file in (old.files if old else ()) if file.path not in self.moves]
        return Journal({self.moves[path]: path for path in [*order, destination.done_name]}, tuple(reversed(stale)))
