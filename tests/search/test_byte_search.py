import numpy as np
import pytest

from tokenbale._search.byte_search import ByteSearch


@pytest.mark.parametrize("fewest", [1, 10**6], ids=["sieved", "plain"])
@pytest.mark.parametrize("letters", [1, 2, 5, 256])
def test_matches_are_those_of_a_plain_search(monkeypatch, letters, fewest):
    monkeypatch.setattr("tokenbale._search.byte_search._FEWEST_TO_SIEVE", fewest)
    monkeypatch.setattr("tokenbale._search.byte_search._TABLE_BITS", 8)
    random = np.random.default_rng(letters)
    for size in (*range(34), *[400] * 20):
        pool = random.integers(0, letters, 420, np.uint8)
        text = pool[size % 4 :][:size]  # at any address, and with phrases that reach past both ends
        cuts = zip(random.integers(0, size + 1, 12), random.choice([1, 14, 15, 15, 16, 17, 18, 40], 12), strict=True)
        phrases = list({pool[start : start + length].tobytes() for start, length in cuts} | {text.tobytes() or b"a"})
        expected = [
            [number, start, start + len(phrase)]
            for number, phrase in enumerate(phrases)
            for start in range(size)
            if text.tobytes().startswith(phrase, start)
        ]
        assert sorted(ByteSearch(phrases).find(text).tolist()) == expected


def test_the_ends_of_two_stretches_that_the_sieve_keeps_do_not_make_a_match(monkeypatch):
    monkeypatch.setattr("tokenbale._search.byte_search._FEWEST_TO_SIEVE", 1)
    first, second = b"abcdefghijklmnop", b"ABCDEFGHIJKLMNOP"
    text = np.frombuffer(first + b"." * 100 + second, np.uint8)
    assert ByteSearch([first, second, first[8:] + second[:8]]).find(text).tolist() == [[0, 0, 16], [1, 116, 132]]
