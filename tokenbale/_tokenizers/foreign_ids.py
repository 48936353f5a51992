"""Notice ids that plainly come from another tokenizer than the one that the user named."""

from collections.abc import Collection

import numpy as np

from tokenbale._base.errors import DataError
from tokenbale._model.ragged import Ragged
from tokenbale._tokenizers import round_trip
from tokenbale._tokenizers.tokenizer import Tokenizer

_FEWEST_DOCUMENTS = 20
_FEWEST_TOKENS = 1000
_SAMPLE_TOKENS = 8000
# The right tokenizer loses hardly any ids. A wrong one loses about as many as it does of shuffled ids.
_FEWEST_LOST = 0.02
_SHARE_OF_CHANCE = 0.7


def foreign_ids_warning(tokenizer: Tokenizer, rows: Ragged, separators: Collection[int] = ()) -> str | None:
    """Return a warning if a sample of rows plainly comes from another tokenizer, and otherwise None.

    `separators` are the ids that the user gave as EOS, BOS or padding. They need not be in the vocabulary.
    """
    if not len(rows.values):
        return None
    sign = (
        _unknown_id(tokenizer, rows, separators)
        or _other_separator(tokenizer, rows, separators)
        or _unlikely_splits(tokenizer, rows, separators)
    )
    if sign is None:
        return None
    return (
        f"The ids seem to come from another tokenizer than {tokenizer.record.name}: {sign}. "
        "To tokenize them anew, name their tokenizer with --from-tokenizer. `tokenbale identify` can find it."
    )


def _unknown_id(tokenizer: Tokenizer, rows: Ragged, separators: Collection[int]) -> str | None:
    beyond = rows.values[rows.values > tokenizer.record.largest_id]
    beyond = beyond[~np.isin(beyond, list(separators))]
    if not len(beyond):
        return None
    return f"they hold id {beyond.max()}, and its largest id is {tokenizer.record.largest_id}"


def _other_separator(tokenizer: Tokenizer, rows: Ragged, separators: Collection[int]) -> str | None:
    """Notice documents that all end in one id which is an ordinary word here."""
    last_ids = rows.values[rows.offsets[1:][rows.lengths > 1] - 1]
    if len(last_ids) < _FEWEST_DOCUMENTS or last_ids.min() != last_ids.max():
        return None
    last = int(last_ids[0])
    if last in (*separators, tokenizer.record.eos) or last in tokenizer.definition.added_ids.values():
        return None
    text = tokenizer.token_bytes.slice(last, last + 1).values.tobytes().decode(errors="ignore") if last >= 0 else ""
    if not any(character.isalpha() for character in text):  # real texts can all end in a full stop or a newline
        return None
    return f"every sampled document ends in id {last}, which is not its EOS but the ordinary token {text!r}"


def _unlikely_splits(tokenizer: Tokenizer, rows: Ragged, separators: Collection[int]) -> str | None:
    stretches = round_trip.sample_stretches(rows, _SAMPLE_TOKENS)
    pieces = round_trip.between_special_ids(stretches, [*separators, *tokenizer.special_strings.values()])
    pieces = [piece for piece in pieces if len(piece) > round_trip.SHORT_PIECE]
    if sum(map(len, pieces)) < _FEWEST_TOKENS or not tokenizer.definition.steps("decoder"):
        return None
    try:
        lost, compared = round_trip.count_lost(tokenizer.codec, pieces)
        lost_by_chance, _ = round_trip.count_lost(tokenizer.codec, round_trip.shuffled(pieces))
    except DataError:
        return None
    if lost < _FEWEST_LOST * compared or lost < _SHARE_OF_CHANCE * lost_by_chance:
        return None
    return f"when a sample is decoded and encoded again, {lost / compared:.0%} of its ids change"
