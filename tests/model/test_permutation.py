import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenbale._model.permutation import Permutation

pytestmark = pytest.mark.usefixtures("small_parts")


@given(size=st.integers(1, 3000), seed=st.integers(0, 2**64))
def test_a_permutation_is_one(size, seed):
    assert sorted(Permutation(size, seed, "train")(np.arange(size))) == list(range(size))
