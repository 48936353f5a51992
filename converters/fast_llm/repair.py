"""Saving rows from a damaged Fast-LLM dataset. Its files are repaired as Megatron pairs, in its manifests' order."""

from functools import partial

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale.converters.base import Listing
from tokenbale.converters.fast_llm import reader
from tokenbale.converters.megatron.reader import prefixes_of
from tokenbale.converters.megatron.repair import MegatronRepair, pair_attempt
from tokenbale.converters.shared.ids.flat import Flat, companion
from tokenbale.converters.shared.ids.repair_flat import save_indexed
from tokenbale.converters.shared.repair import Attempt, Loss, Plan

_SLICES_LOST = "its splits are slices of the rows, and a damaged file hides where they begin, so all rows are in train"


class FastLlmRepair(MegatronRepair):
    def claims(self, listing: Listing, opened: Source | DataError) -> bool:
        if isinstance(opened, Source):
            return opened.format == "fast-llm"
        return bool(reader.claim(listing).files) and super().claims(listing, opened)

    def plan(self, listing: Listing, opened: Source | DataError, options: ReadOptions) -> Plan:
        """Take the files in the order and the splits of the manifests, and then the pairs that none lists."""
        if isinstance(opened, DataError):  # a manifest is damaged, so only the pairs are left
            plan = super().plan(listing, opened, options)
            plan.lost.append(Loss(opened.where, opened.problem))
            return plan
        found = reader.open_listed(listing)
        splits = {"train": list(found.whole_files.items())} if found.lost_slices else found.splits
        attempts = {name: [_attempt(listing, *item, options) for item in items] for name, items in splits.items()}
        first_split = attempts[next(iter(attempts))]
        for items in found.splits.values():
            for path, item in items:
                # The file is sound, but it is not the one that the manifest describes.
                if isinstance(item, DataError) and isinstance(found.whole_files.get(path), Flat):
                    first_split.append(Attempt.hopeless(Loss(item.where, item.problem)))
        if found.lost_slices:
            first_split.append(Attempt.hopeless(Loss(listing.root, _SLICES_LOST)))
        for prefix in prefixes_of(listing):
            if prefix not in found.whole_files:
                attempt = pair_attempt(listing, prefix, options)
                name = storage.relative(attempt.file, listing.root)
                attempts.setdefault("train", []).append(attempt.noting_unlisted(name))
        return Plan("fast-llm", attempts)


REPAIR = FastLlmRepair()


def _attempt(listing: Listing, path: str, item: Flat | DataError, options: ReadOptions) -> Attempt:
    if isinstance(item, Flat):
        return Attempt(item.ids.file.path, partial(save_indexed, item))
    if companion(listing, f"{path}.bin"):
        return pair_attempt(listing, path, options)
    return Attempt.hopeless(Loss(item.where, item.problem))
