"""Which rows each step holds. The order that a seed gives never changes, and depends on no format and no rank.

A full shuffle would decode a page or a shard for every row. So an epoch is shuffled in three stages:

1. The rows are cut into blocks, starting at a random row, and the blocks are shuffled.
2. That sequence is cut into windows of about 64 blocks. A window fills consecutive steps.
3. A window is cut into one lane for each place in the batch, and each lane is shuffled. A step takes one row from
   every lane. A rank owns neighbouring lanes, so it reads only its own blocks.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from tokenbale._model.permutation import Permutation
from tokenbale._model.ragged import Ints

# Changing one of these changes every user's order.
BLOCK_ROWS = 1024
_WINDOW_BLOCKS = 64
_FEWEST_BLOCKS = 8  # a smaller dataset is shuffled row by row


@dataclass(frozen=True)
class Order:
    row_count: int
    batch_size: int
    seed: int | None
    epochs: int
    block_rows: int

    @property
    def epoch_steps(self) -> int:
        return self.row_count // self.batch_size

    @property
    def steps(self) -> int:
        return self.epoch_steps * self.epochs

    def epoch_of(self, step: int) -> range:
        start = step - step % self.epoch_steps
        return range(start, start + self.epoch_steps)

    def window_of(self, step: int) -> range:
        """The steps that draw on the same blocks as this one."""
        window_rows = _WINDOW_BLOCKS * max(self.block_rows, BLOCK_ROWS)
        return even_piece(self.epoch_of(step), -(-window_rows // self.batch_size), step)

    def rows(self, steps: range, places: range) -> Ints:
        """The row numbers at these places of the batch, with a line for each of these consecutive steps."""
        found, step = [], steps.start
        while step < steps.stop:
            window = self.window_of(step)
            found.append(self._window_rows(window, places)[step - window.start : steps.stop - window.start])
            step = window.stop
        return np.concatenate(found)

    def _window_rows(self, window: range, places: range) -> Ints:
        epoch, first_step = divmod(window.start, self.epoch_steps)
        first = first_step * self.batch_size
        steps, lanes = np.arange(len(window))[:, None], np.arange(places.start, places.stop)
        if self.seed is None:
            return first + steps * self.batch_size + lanes
        lane_starts = first + lanes * len(window)
        positions = lane_starts + steps
        keys = Permutation(self.row_count, self.seed, f"training lanes {epoch}")(positions.ravel())
        shuffled = lane_starts + np.argsort(keys.reshape(positions.shape), axis=0)
        return self._rows_at(shuffled, self.seed, epoch)

    def _rows_at(self, positions: Ints, seed: int, epoch: int) -> Ints:
        """The rows at these positions of the sequence of shuffled blocks. A last, short block stays last."""
        size = self.block_rows if self.row_count >= _FEWEST_BLOCKS * self.block_rows else 1
        whole_blocks = self.row_count // size
        blocks, within = np.divmod(positions, size)
        distinct, inverse = np.unique(blocks.ravel(), return_inverse=True)
        is_whole = distinct < whole_blocks
        distinct[is_whole] = Permutation(whole_blocks, seed, f"training blocks {epoch}")(distinct[is_whole])
        start = int.from_bytes(hashlib.sha256(f"training start {epoch} {seed}".encode()).digest()[:8], "little")
        return (distinct[inverse].reshape(blocks.shape) * size + within + start % self.row_count) % self.row_count


def even_piece(whole: range, most: int, member: int) -> range:
    """Cut `whole` into the fewest even pieces of at most `most` numbers, and give the piece that holds `member`."""
    count = -(-len(whole) // most)
    number = ((member - whole.start + 1) * count - 1) // len(whole)
    return whole[number * len(whole) // count : (number + 1) * len(whole) // count]
