"""The naive collator that the training reader must equal."""

import itertools


def naive_row(pieces, padding=(), labels=None):
    """The ids, labels and positions of a row that holds these pieces of documents and then these pad ids."""
    ids = [token for piece in pieces for token in piece]
    positions = [position for piece in pieces for position in range(len(piece))]
    labels = [label if position else -100 for label, position in zip(labels or ids, positions, strict=False)]
    return {
        "input_ids": [*ids, *padding],
        "labels": labels + [-100] * len(padding),
        "position_ids": positions + [0] * len(padding),
    }


def naive_pieces(documents, length):
    """For each row of the joined documents, a last short one included, the pieces of documents in it."""
    tokens = [(number, token) for number, document in enumerate(documents) for token in document]
    rows = (tokens[start : start + length] for start in range(0, len(tokens), length))
    return [[[token for _, token in own] for _, own in itertools.groupby(row, lambda pair: pair[0])] for row in rows]


def lines_of(batches):
    """Each line of each batch as lists, by row number."""
    found = {}
    for batch in batches:
        for place, row in enumerate(batch["row"].tolist()):
            found[row] = {name: batch[name][place].tolist() for name in ("input_ids", "labels", "position_ids")}
    return found


def plain(batch):
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in batch.items()}
