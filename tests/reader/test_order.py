import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenbale._reader.order import BLOCK_ROWS, Order, even_piece


def every_step(order):
    return order.rows(range(order.steps), range(order.batch_size))


def test_the_order_that_a_seed_gives_never_changes():
    """Users resume from these. A failure here is a broken promise, and never a reason to change the numbers."""
    assert every_step(Order(10, 3, 1, 2, BLOCK_ROWS)).tolist() == [
        [7, 8, 9],
        [4, 0, 6],
        [2, 3, 5],
        [2, 0, 3],
        [9, 8, 6],
        [7, 1, 4],
    ]
    large = Order(1_000_003, 512, 7, 2, BLOCK_ROWS)
    assert large.rows(range(1000, 1001), range(512))[0, ::100].tolist() == [
        103526,
        268250,
        14226,
        824760,
        645823,
        95849,
    ]
    assert hashlib.sha256(every_step(large).astype("<i8").tobytes()).hexdigest()[:16] == "cfa27c98807503e7"
    assert Order(10**10, 4, 0, 1, 16).rows(range(10**9, 10**9 + 1), range(4)).tolist() == [
        [4498524094, 7721709040, 7106154803, 5173965546]
    ]


@given(st.integers(1, 3000), st.integers(1, 70), st.integers(0, 99), st.sampled_from([1, 7, 64, 1024]))
def test_no_row_comes_twice_in_an_epoch_and_less_than_a_batch_is_left_out(count, size, seed, block_rows):
    size = min(size, count)
    for epoch in every_step(Order(count, size, seed, 2, block_rows)).reshape(2, -1):
        assert len(set(epoch.tolist())) == len(epoch) > count - size
        assert 0 <= epoch.min() <= epoch.max() < count


@pytest.mark.parametrize("seed", [None, 3])
def test_any_steps_and_any_places_are_a_cut_of_the_same_order(seed):
    order = Order(150_001, 24, seed, 2, BLOCK_ROWS)
    whole = every_step(order)
    assert len(np.unique(whole[: order.epoch_steps])) == 150_000
    assert (order.rows(range(2000, 7000), range(6, 12)) == whole[2000:7000, 6:12]).all()


def test_without_a_seed_each_epoch_is_the_stored_order():
    assert every_step(Order(7, 2, None, 2, BLOCK_ROWS)).tolist() == [[0, 1], [2, 3], [4, 5]] * 2


def test_each_epoch_and_each_seed_has_its_own_order_and_leaves_out_other_rows():
    epochs = [epoch for seed in (0, 1) for epoch in every_step(Order(20_100, 200, seed, 2, BLOCK_ROWS)).reshape(2, -1)]
    assert len({frozenset(set(range(20_100)) - set(epoch.tolist())) for epoch in epochs}) == 4
    assert (epochs[0] == epochs[1]).mean() < 0.01


def test_a_batch_draws_on_many_blocks_and_a_rank_on_few():
    order = Order(1_000_000, 512, 0, 1, BLOCK_ROWS)
    assert len(np.unique(order.rows(range(1), range(512)) // 2048)) > 55
    share = order.rows(order.window_of(0), range(64))
    assert len(np.unique(share // 1024)) <= 18


def test_even_pieces_tile_their_range():
    for size in range(1, 30):
        for most in range(1, 12):
            whole = range(5, 5 + size)
            pieces = list(dict.fromkeys(even_piece(whole, most, member) for member in whole))
            assert [member for piece in pieces for member in piece] == list(whole)
            assert max(map(len, pieces)) <= most
