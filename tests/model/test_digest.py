import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.corpora import flat
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import BASE, PRIME, Tally

pytestmark = pytest.mark.usefixtures("small_parts")


EDGES = [0, 1, 255, 256, 32_767, 32_768, 65_535, 65_536, 2**31 - 1, 2**31, 2**32 - 1]


@given(documents=st.lists(st.lists(st.sampled_from(EDGES), max_size=6), max_size=9), cut=st.integers(0, 9))
def test_the_digest_is_its_definition_however_the_rows_are_cut(documents, cut):
    def tally(rows):
        return Tally.of(Ragged.from_lengths(np.array(flat(rows), np.int64), list(map(len, rows))))

    joined = tally(documents[:cut]).then(tally(documents[cut:]))
    assert joined.id_sum == sum(token * BASE**at for at, token in enumerate(flat(documents))) % PRIME
    assert joined.length_sum == sum(len(row) * BASE**at for at, row in enumerate(documents)) % PRIME
