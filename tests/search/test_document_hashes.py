import hashlib
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.searching import ragged
from tokenbale._model.document_hashes import can_hash, hash_rows, hash_values

MASK = 2**64 - 1
KEYS = np.frombuffer(hashlib.shake_256(b"tokenbale document hash").digest(16 * 1025), "<u8").reshape(2, -1).tolist()


def scramble(value):
    value = ((value ^ value >> 30) * 0xBF58476D1CE4E5B9) & MASK
    value = ((value ^ value >> 27) * 0x94D049BB133111EB) & MASK
    return value ^ value >> 31


def naive_hash(row):
    total = [0, 0]
    for start in range(0, len(row), 1024):
        block, remaining = row[start : start + 1024], len(row) - start
        a, b = (sum(map(int.__mul__, keys, block)) + keys[-1] * remaining & MASK for keys in KEYS)
        first = scramble(a + scramble(b) & MASK)
        total = [total[0] + first & MASK, total[1] + scramble(b + first & MASK) & MASK]
    return total


@given(st.lists(st.sampled_from([0, 1, 2, 7, 1023, 1024, 1025, 3000]), max_size=6), st.integers(0, 99))
def test_hashes_equal_those_of_a_plain_loop_in_every_type(lengths, seed):
    random = np.random.default_rng(seed)
    rows = [random.integers(0, 30_000, length).tolist() for length in lengths]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenbale._model.document_hashes._BATCH", 700)
        for dtype in ("uint16", "int16", "int32", "uint32", "int64"):
            assert hash_rows(ragged(rows, dtype)).tolist() == [naive_hash(row) for row in rows]


def test_stored_hashes_never_change():
    hashes = hash_rows(ragged([[], [0], [1, 2, 3], [-100, 2**32 - 1], list(range(2500))], "int64"))
    assert [f"{first:016x}{second:016x}" for first, second in hashes.tolist()] == [
        "00000000000000000000000000000000",
        "c4174795efe06402f1484e0791da42e9",
        "188c31fc714a65bf422b56686c614b43",
        "30b8c166518d6d8079917869cf806f52",
        "a464bb41a8001991328954e6f056164d",
    ]


def test_documents_that_defeat_weak_hashes_stay_distinct():
    thue_morse = [bin(number).count("1") % 2 for number in range(8192)]
    a, b = [5] * 1024, [6] * 1024
    rows = [thue_morse, [1 - bit for bit in thue_morse], a + b, b + a, a + a, b + b, *([0] * n for n in range(2100))]
    rows += [[1, *row] for row in itertools.product([0, 1, 2**15, 2**31], repeat=7)]
    hashes = hash_rows(ragged(rows, "uint32"))
    assert len(set(hashes[:, 0].tolist())) == len(set(hashes[:, 1].tolist())) == len(rows)


def test_every_bit_is_set_in_about_half_of_the_hashes_of_small_numbers():
    bits = np.unpackbits(hash_values(pa.array(range(20_000))).view(np.uint8), axis=1)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 0.02


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary(2), pa.int8(), pa.uint64()]
)
def test_a_value_has_one_hash_whatever_type_holds_it(kind):
    values = pa.array([99, 17, None, 42] if pa.types.is_integer(kind) else ["99", "17", None, "42"], kind)
    expected = [naive_hash(list(text)) for text in (b"17", b"", b"42")]
    assert can_hash(kind)
    assert hash_values(values.slice(1)).tolist() == expected
    assert hash_values(pa.chunked_array([values.slice(1, 1), values.slice(0, 0), values.slice(2)])).tolist() == expected


def test_dictionaries_hash_like_their_values_and_other_types_are_refused():
    values = pa.array(["b", "a", "b"])
    assert hash_values(values.dictionary_encode()).tolist() == hash_values(values).tolist()
    assert not any(map(can_hash, [pa.float64(), pa.list_(pa.string()), pa.struct({"a": pa.binary()})]))
