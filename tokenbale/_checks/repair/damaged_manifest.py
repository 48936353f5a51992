"""Plan the repair of a dataset that tokenbale wrote, and whose manifest is damaged.

The card still names the configs and splits, and the names of the shards say which of them each belongs to.
"""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import DataError, FromNewerRelease, UsageError
from tokenbale._base.quantities import plural
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import try_to_open
from tokenbale._checks.repair import foreign
from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale._model.folder import CARD
from tokenbale._model.manifest import read_manifest
from tokenbale._model.parts import Source
from tokenbale._sources.opening import listing_of
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.base import Listing, Place, Writer
from tokenbale.converters.shared.files.layout_cards import NOT_LOADABLE, Card, read_card
from tokenbale.converters.shared.repair import Loss, Plan

# Values that no real shard has. They stand for the parts of a shard's name that vary.
_ANY_NUMBER, _ANY_STAMP = 987_654_321, "ANYSTAMP"


@dataclass(frozen=True)
class DamagedManifest:
    listing: Listing
    error: DataError
    card: Card | None  # None if it is lost too, or counts no rows

    @staticmethod
    def find(listing: Listing) -> "DamagedManifest | None":
        """The folder's damaged manifest, or None if it is sound or absent. One from a newer release is refused."""
        try:
            if listing.is_folder:
                read_manifest(listing.root)
        except FromNewerRelease:
            raise
        except DataError as error:
            card = _card_with_counts(listing.root)
            if card is None and len({storage.parent(file.path) for file in listing.files}) > 1:
                problem = f"it is damaged, and no {CARD} says which folders are configs and which are splits"
                raise DataError(error.where, problem, "Repair each folder of shards separately.") from None
            return DamagedManifest(listing, error, card)
        return None

    @property
    def config_names(self) -> tuple[str, ...]:
        return tuple(self.card.counts) if self.card else ()

    @property
    def needs_plan(self) -> bool:
        """Whether a reader could mix up the configs and splits. It cannot if the card lists the files of each."""
        if self.card is None:
            return False
        listed = [item for config in self.card.configs.values() for items in config.patterns.values() for item in items]
        return not listed or NOT_LOADABLE in listed

    def declared_rows(self, config: str | None) -> dict[str, int]:
        """The rows of each split, as the card counts them."""
        if self.card is None:
            return {}
        if config is not None and config not in self.card.counts:
            names = ", ".join(self.config_names)
            raise UsageError(f"{self.listing.root} has no config {config!r}. Give --input-config one of: {names}.")
        return self.card.counts[config or self.config_names[0]]

    def plan(self, options: ReadOptions) -> tuple[Plan, Source | None]:
        """Plan each split as if it were another writer's dataset. Also return the first split that could be opened."""
        if options.split_files or options.input_format:
            raise UsageError(
                f"The card of {self.listing.root} and the names of its shards give its splits and its format. "
                "Leave out --split-files and --input-format."
            )
        root, splits = self.listing.root, list(self.declared_rows(options.input_config))
        config = options.input_config or self.config_names[0]
        folder = None if config == DEFAULT_CONFIG else config
        names = [storage.relative(file.path, root) for file in self.listing.files]
        options = replace(options, input_config=None)
        plan, first_opened = Plan("", {}), None
        for split in splits:
            place = Place(folder, split, splits == ["train"], _ANY_NUMBER, _ANY_NUMBER, _ANY_STAMP)
            writer = next(
                (item for item in map(formats.writer, formats.writable()) if _wrote(item, place, names)), None
            )
            if writer is None:
                plan.lost.append(Loss(root, f"no shard of split {split!r} is there"))
                continue
            pattern = _stem(writer, place).replace(str(_ANY_NUMBER), "[0-9]*").replace(_ANY_STAMP, "*")
            location = storage.join(glob.escape(root), f"{pattern}.*")
            opened = try_to_open(location, options)
            if isinstance(opened, Source) and opened.parsed:
                raise DataError(self.error.where, self.error.problem, f"Repair the files {location} instead.")
            if isinstance(opened, Source) and first_opened is None:
                first_opened = replace(opened, format=writer.name)
            own = foreign.plan(listing_of(location), opened, options)
            plan.format = writer.name
            plan.splits[split] = [attempt for attempts in own.splits.values() for attempt in attempts]
            plan.lost += own.lost
        return plan, first_opened

    def losses(self, config: str | None, saved_rows: Mapping[str, int] | None) -> list[Loss]:
        """What is lost with the manifest, and the rows that the card counts and that were not found."""
        reason = (
            "it is damaged, so the shards could not be checked against their hashes, "
            "and the copy does not record the tokenizer, the separators or the padding"
        )
        lost = [Loss(self.error.where, reason)]
        for split, declared in self.declared_rows(config).items():
            saved = declared if saved_rows is None else saved_rows.get(split, 0)
            if saved != declared:
                reason = f"it counts {plural(declared, 'row')} in split {split!r}, and the copy has {saved:,}"
                lost.append(Loss(storage.join(self.listing.root, CARD), reason))
        return lost


def _card_with_counts(folder: str) -> Card | None:
    try:
        card = read_card(folder)
    except DataError:
        return None
    return card if card and card.counts else None


def _stem(writer: type[Writer], place: Place) -> str:
    return writer(pa.schema([]), None, shard_size=0).stem(place)


def _wrote(writer: type[Writer], place: Place, names: list[str]) -> bool:
    """Whether one of these files has the name that this writer gives to the shards of this place."""
    pattern = re.escape(_stem(writer, place)).replace(str(_ANY_NUMBER), "[0-9]+").replace(_ANY_STAMP, "[0-9a-f]{8}")
    return any(map(re.compile(pattern + r"\.").match, names))
