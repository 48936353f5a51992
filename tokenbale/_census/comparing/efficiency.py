"""Measure how many tokens a tokenizer needs for a text, and whether it keeps all of the text."""

import unicodedata
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenbale._census.comparing.texts import Text
from tokenbale._tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class Efficiency:
    tokenizer: str
    text: str
    tokens: int
    bytes_per_token: float
    unknown_share: float
    lossless: bool  # the text decodes back unchanged
    lost_share: float  # of the characters, apart from changes of case, spacing and Unicode form
    sampled: bool
    rank: int | None = None  # None for a tokenizer that changes the text


def measure(name: str, tokenizer: Tokenizer, text: Text) -> Efficiency:
    rows = tokenizer.encode(pa.array(text.documents, pa.large_string()))
    decoded = tokenizer.decode(rows, text.name).to_pylist()
    tokens, lossless = len(rows.values), decoded == text.documents
    unknown = 0 if tokenizer.unknown_id is None else int(np.count_nonzero(rows.values == tokenizer.unknown_id))
    return Efficiency(
        tokenizer=name,
        text=text.name,
        tokens=tokens,
        bytes_per_token=text.size / tokens if tokens else 0.0,
        unknown_share=unknown / max(tokens, 1),
        lossless=lossless,
        lost_share=0.0 if lossless else _lost_share(text.documents, decoded),
        sampled=text.sampled,
    )


def _lost_share(originals: list[str], decoded: list[str]) -> float:
    before, after = _characters(originals), _characters(decoded)
    return (before - after).total() / max(before.total(), 1)


def _characters(texts: list[str]) -> Counter[str]:
    return Counter("".join(unicodedata.normalize("NFKD", "".join(texts)).casefold().split()))


def ranked(results: list[Efficiency]) -> list[Efficiency]:
    """Sort the results for one text, best first. Equal counts of tokens share a rank.

    A tokenizer that drops text needs few tokens for it. So only those that keep the text get a rank, and the others
    follow in the order of how much they lose.
    """
    keeping = sorted((result for result in results if result.lossless), key=lambda result: result.tokens)
    changing = [result for result in results if not result.lossless]
    changing.sort(key=lambda result: (round(result.lost_share, 2), result.tokens))
    counts = [result.tokens for result in keeping]
    return [*(replace(result, rank=bisect_left(counts, result.tokens) + 1) for result in keeping), *changing]
