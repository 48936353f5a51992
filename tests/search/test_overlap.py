import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.searching import ragged, runs
from tokenbale._model.overlap import RunIndex

ROWS = st.lists(st.lists(st.integers(0, 2), max_size=20), max_size=8)


@settings(max_examples=150)
@given(ROWS, ROWS, st.integers(1, 13), st.sampled_from([3, 1000]), st.booleans())
def test_overlap_is_that_of_sets_of_runs_even_if_hashes_collide(queries, documents, length, batch, collide):
    documents += [[9, *query[1:]] for query in queries[::2]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenbale._model.overlap._BATCH", batch)
        if collide:
            patch.setattr("tokenbale._model.overlap._BASE", 1)
        index = pickle.loads(pickle.dumps(RunIndex.of(ragged(queries, "int64"), length)))
        found = index.find(ragged(documents))
    shared = [
        (row, offset, number)
        for row, document in enumerate(documents)
        for offset, run in enumerate(runs(document, length))
        for number, query in enumerate(queries)
        if run in runs(query, length)
    ]
    firsts = sorted({item[0]: item for item in reversed(shared)}.values())
    assert list(zip(found.documents, found.offsets, found.first_queries, strict=True)) == firsts
    assert found.queries.tolist() == sorted({number for _, _, number in shared})
    assert index.too_short == sum(len(query) < length for query in queries)


def test_a_query_with_several_spellings_counts_once():
    index = RunIndex.of(ragged([[1, 2], [3, 2, 4], [5], [6]]), 3, np.array([0, 0, 1, 1]))
    assert index.too_short == 1
    assert index.find(ragged([[7, 3, 2, 4]])).queries.tolist() == [0]


def test_the_repr_changes_with_the_queries():
    reprs = [repr(RunIndex.of(ragged(rows), 2)) for rows in ([[1, 2, 3]], [[1, 2, 3]], [[1, 2, 4]], [[1, 2], [3]])]
    assert reprs[0] == reprs[1]
    assert len(set(reprs)) == 3
