"""From the plan and the jobs' receipts to the manifest's record of a config, and the moves that publish it."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale._core import storage
from tokenbale._core.errors import DataError
from tokenbale._core.manifest import (
    CARD,
    DEFAULT_CONFIG,
    MANIFEST,
    SIDECARS,
    Config,
    Ledger,
    Origins,
    Shard,
    Split,
    StoredFile,
    encode_schema,
)
from tokenbale._core.options import INCIDENTAL, SPECS, Options, flag_of
from tokenbale._engine.destination import Destination, Journal, done_stamp
from tokenbale._engine.intake import Intake
from tokenbale._engine.plan import Plan
from tokenbale._engine.write import ORIGINS, SIDECAR, Written
from tokenbale._version import VERSION
from tokenbale.cards.render import read_card, update_card
from tokenbale.converters import consumers
from tokenbale.converters.base import Place
from tokenbale.converters.stored import sealed

_PACKING = ("length", "strategy", "tail")
_ORDERING = {"shuffle", "holdout", "weights", "max_tokens"}


def recipe_of(intake: Intake) -> dict[str, Any]:
    """The options that shape the output, with tokenizers by their names and never by a local path."""
    options = intake.options
    names = {*options.given, *(_PACKING if intake.verb == "pack" else ())} - {*INCIDENTAL, "census"}
    names |= {
        name
        for name in ("to", "eos", "bos", "bos_at", "dtype", "compression")
        if getattr(options, name) != getattr(Options, name)
    }
    recipe = {name: getattr(options, name) for name in SPECS if name in names}
    old = next((item.decoder.tokenizer.record for item in intake.inputs if item.decoder), None)
    for name, record in (("tokenizer", intake.record), ("from_tokenizer", old)):
        if name in recipe and record:
            recipe[name] = f"{record.name}@{record.revision}" if record.revision else record.name
    return recipe


def _command(intake: Intake, recipe: Mapping[str, Any]) -> tuple[str, ...]:
    words = ["tokenbale", intake.verb, *(item.source.label for item in intake.inputs), "-o", "OUT"]
    for name, value in recipe.items():
        if name in intake.options.given:
            items = value if isinstance(value, tuple) else [value]
            text = ",".join("=".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in items)
            words += [flag_of(name)] if value is True else [flag_of(name), text]
    return (*words, *(["--census", storage.name(intake.options.census.rstrip("/"))] if intake.options.census else []))


def ledger_of(plan: Plan, added: Sequence[Mapping[str, int]], dropped: Sequence[Mapping[str, int]]) -> Ledger:
    """What the scan and the planners say will be written, given what the jobs added and dropped."""
    taken, layouts = plan.taken, plan.layouts.values()
    gains, losses = Counter({"eos": taken.eos, "bos": taken.bos}), Counter({"source_padding": taken.padding})
    for total, counts in (
        (gains, [*added, *(i.added for i in layouts)]),
        (losses, [*dropped, *(i.dropped for i in layouts)]),
    ):
        for item in counts:
            total.update(item)
    read = taken.tokens - taken.eos - taken.bos + taken.padding
    return Ledger(
        read, gains.total(), losses.total(), read + gains.total() - losses.total(), dict(+gains), dict(+losses)
    )


@dataclass
class Publication:
    """Gives staged files their final names, and stages the small ones that are made last."""

    destination: Destination
    staging: str
    moves: dict[str, str] = field(default_factory=dict)  # by final name

    def rename(self, file: StoredFile, path: str) -> StoredFile:
        self.moves[path] = storage.relative(file.path, self.destination.folder)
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
        indexes = [file.path for file in config.indexes]
        data = [path for path in self.moves if path not in indexes]
        card = update_card(read_card(destination.path(CARD)), manifest, destination.path(CARD), keep_others=True)
        for path, content in (
            (MANIFEST, manifest.dump()),
            (CARD, card.encode()),
            (destination.done_name, done_stamp(run, config)),
        ):
            self.add(path, content)
        order = [*data, MANIFEST, *indexes, CARD] if destination.manifest.configs else [CARD, *data, MANIFEST, *indexes]
        stale = [file.path for file in (old.files if old else ()) if file.path not in self.moves]
        return Journal({self.moves[path]: path for path in [*order, destination.done_name]}, tuple(reversed(stale)))


def config_of(intake: Intake, plan: Plan, results: Mapping[str, Sequence[Written]], out: Publication) -> Config:
    options, every = intake.options, [result for items in results.values() for result in items]
    ledger = ledger_of(plan, [result.added for result in every], [result.dropped for result in every])
    record, recipe = intake.record, recipe_of(intake)
    if record and intake.tokenizer and record.revision is None:
        record = replace(
            record, file=out.add(out.sidecar_path("copy", record.hash, ".tokenizer"), intake.tokenizer.data)
        )
    config = Config(
        name=out.destination.config,
        format=options.to,
        arrow_schema=encode_schema(plan.schema),
        column=intake.column,
        splits={name: out.split(plan, name, items) for name, items in results.items()},
        sidecar_columns=tuple(name for name in plan.schema.names if name not in plan.writer.schema.names),
        rows_are=plan.rows_are,  # type: ignore[arg-type]
        row_length=options.length if intake.verb == "pack" else None,
        separators=plan.separators,
        tokenizer=record,
        sources=plan.sources,
        ledger=ledger,
        recipe=recipe,
        command=_command(intake, recipe),
        notes=notes_of(intake, plan),
        written_by=f"tokenbale {VERSION}",
    )
    if config.tally.tokens != ledger.written:
        problem = f"the ledger gives {ledger.written:,} tokens, and the files hold {config.tally.tokens:,}"
        raise DataError(
            out.destination.folder, problem, "Nothing was published. Please report this as a fault in tokenbale."
        )
    if intake.verb == "pack":
        config = replace(config, packed_from=tuple(source.name for source in plan.sources), lost_tokens=ledger.dropped)
    elif intake.verb == "convert":
        config = _with_packing_of_source(intake, config, out)
    indexes = plan.writer.indexes(config) | consumers.files(options.consumer, config)
    return replace(config, indexes=tuple(out.add(path, data) for path, data in indexes.items()))


def notes_of(intake: Intake, plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*intake.notes, *(note for layout in plan.layouts.values() for note in layout.notes)]))


def _with_packing_of_source(intake: Intake, config: Config, out: Publication) -> Config:
    """Rows that were only copied keep their padding and their origins, which count in tokens and fit any format."""
    packed = [item.source for item in intake.inputs if item.source.config and item.source.config.row_length]
    if not packed or not (old := packed[0].config):
        return config
    if (
        len(intake.inputs) > 1
        or intake.options.given & _ORDERING
        or (intake.column != old.column and not intake.options.consumer)
    ):
        note = (
            "The packed rows changed places, so the record of their documents and of a padded tail is not carried over."
        )
        return replace(config, notes=(*config.notes, note))

    def copy(item: Origins) -> Origins:
        (file := sealed(packed[0].root, item.file)).check()
        path = f"{SIDECARS}/{config.name}/{storage.name(item.file.path)}"
        return replace(item, file=out.add(path, storage.read(file.file.path).to_pybytes()))

    splits = {
        name: Split(split.shards, tuple(map(copy, old.splits[name].origins)), old.splits[name].tail_padding)
        for name, split in config.splits.items()
    }
    return replace(
        config, splits=splits, row_length=old.row_length, packed_from=old.packed_from, lost_tokens=old.lost_tokens
    )
