"""Saving rows from damaged `.bin/.idx` pairs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import TOKENS, Part, Source
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import Tally
from tokenbale._storage.storage import File
from tokenbale.converters.base import Listing
from tokenbale.converters.megatron import index as megatron_index
from tokenbale.converters.megatron import reader
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids.flat import Even, Flat, FlatPart, Numbers, companion
from tokenbale.converters.shared.ids.repair_flat import save_by_eos, save_indexed
from tokenbale.converters.shared.repair import (
    UNLISTED,
    Attempt,
    DamagedShard,
    Loss,
    Plan,
    RecoveredRows,
    Repair,
    Saved,
    with_first_rows,
)


class MegatronRepair(Repair):
    def claims(self, listing: Listing, opened: Source | DataError) -> bool:
        if isinstance(opened, Source) and opened.format not in ("megatron", "raw"):  # a .bin without its .idx is "raw"
            return False
        return bool(reader.prefixes_of(listing))

    def plan(self, listing: Listing, opened: Source | DataError, options: ReadOptions) -> Plan:
        """Take the pairs in the order and the splits that their names give."""
        prefixes = {file: prefix for prefix, file in reader.prefixes_of(listing).items()}
        splits = splits_by_name(listing, list(prefixes), [])
        attempts = {
            name: [pair_attempt(listing, prefixes[file], options) for file in files] for name, files in splits.items()
        }
        placed = {file for files in splits.values() for file in files}
        for file, prefix in prefixes.items():
            if file not in placed:
                attempts[next(iter(attempts))].append(Attempt.hopeless(Loss(f"{prefix}.bin", UNLISTED)))
        return Plan("megatron", attempts)

    def recover(self, damaged: DamagedShard, options: ReadOptions, saved: Saved) -> RecoveredRows | None:
        sound_data, sound_index = damaged.sound_files[0], damaged.sound_files[-1]
        if damaged.is_cut_short and sound_index:
            found = Saved(lost=saved.lost)
            _save_pair(sound_index, damaged.data, found)
            return RecoveredRows([(part, part.first) for part, _ in found.parts if isinstance(part, FlatPart)])
        if damaged.is_cut_short or sound_data:
            return _rebuild_index(damaged, options, saved)
        return None


REPAIR = MegatronRepair()


def pair_attempt(listing: Listing, prefix: str, options: ReadOptions) -> Attempt:
    path = f"{prefix}.bin"
    data = companion(listing, path)
    if data is None:
        return Attempt.hopeless(Loss(path, "it is missing"))
    return Attempt(path, partial(_save_bin, data, companion(listing, f"{prefix}.idx"), options))


def _save_bin(data: File, index: File | None, options: ReadOptions, saved: Saved) -> None:
    """Save rows by the index, or by EOS if the index is of no use."""
    if index:
        try:
            _save_pair(index, data, saved)
            return
        except DataError:
            if not (options.input_dtype and isinstance(options.eos, int)):
                raise
    save_by_eos(data, options, saved)


def _save_pair(index_file: File, data: File, saved: Saved) -> None:
    index, ids = megatron_index.typed(megatron_index.read_index(index_file), data, saved.notes)
    if ids.end < data.size:
        raise DataError(data.path, "it is longer than its index says, so they may not belong together", "")
    save_indexed(Flat(ids, index, (index_file, data)), saved)


def _rebuild_index(damaged: DamagedShard, options: ReadOptions, saved: Saved) -> RecoveredRows:
    """Cut a `.bin` into rows of equal length, or else at EOS. The manifest's digest shows whether that is right."""
    assert damaged.dtype
    data, tally = damaged.data, damaged.shard.tally
    ids = Numbers(data, 0, damaged.dtype, data.size // np.dtype(damaged.dtype).itemsize)
    even = Flat(ids, Even(tally.longest or 1, ids.count), (data,)).parts()
    if _have_tally(even, tally):
        return RecoveredRows(with_first_rows(even))
    if not isinstance(options.eos, int) and damaged.config.separators.eos is not None:
        options = replace(options, eos=damaged.config.separators.eos)
    found = Saved(lost=saved.lost)
    save_by_eos(data, replace(options, input_dtype=damaged.dtype), found)
    parts = [part for part, _ in found.parts]
    is_exact = _have_tally(parts, tally)
    if not is_exact and not damaged.config.sidecar_columns:
        saved.lost.append(Loss(data.path, "its rows were cut at each EOS, and they are not the rows that it had"))
    return RecoveredRows(with_first_rows(parts), match_sidecar=is_exact)


def _have_tally(parts: Sequence[Part], tally: Tally) -> bool:
    if sum(part.rows or 0 for part in parts) != tally.rows:
        return False
    return Tally.total(Tally.of(Ragged.from_arrow(part.read([TOKENS]).column(0))) for part in parts) == tally
