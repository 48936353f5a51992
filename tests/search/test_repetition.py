import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.corpora import flat
from support.searching import naive_repetition_start, ragged
from tokenbale._model.repetition import repetition_starts, repetitive

RUNS = st.builds(list.__mul__, st.lists(st.integers(0, 2), max_size=14), st.sampled_from([1, 1, 16, 31, 32, 33]))


@settings(max_examples=60)
@given(st.lists(st.lists(RUNS, max_size=3).map(flat), max_size=4), st.sampled_from([50, 10_000]))
def test_repetitions_are_those_of_a_plain_loop(rows, batch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenbale._model.repetition._BATCH", batch)
        assert repetition_starts(ragged(rows)).tolist() == [naive_repetition_start(row) for row in rows]


@pytest.mark.parametrize("period", range(1, 15))
def test_32_repeats_count_at_any_position_and_one_token_fewer_does_not(period):
    run = list(range(period)) * 32
    for shift in range(9):
        start = list(range(100, 100 + shift))
        rows = [start + run, start + run[:-1], run[-1:], run[:20], run[20:]]
        assert repetitive(ragged(rows)).tolist() == [period <= 13, False, False, False, False]
