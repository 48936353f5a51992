"""Per-token columns against a naive packer that moves one token at a time, with all its values."""

import random
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import flat, read_table, write_parquet

pytestmark = pytest.mark.usefixtures("small_parts")

PAD, EOS, BOS, FILL = 0, 1, 2, -0.5
OPTIONS = {"input_rows": "documents", "eos": EOS, "fill": f"score={FILL}"}


class Token(NamedTuple):
    input_ids: int
    labels: int
    loss_mask: bool
    score: float
    attention_mask: int = 1


def untrained(number):
    return Token(number, -100, False, FILL)


PADDING = untrained(PAD)._replace(attention_mask=0)


def make_documents(chance, count=30):
    def token():
        number = chance.randint(1, 9)  # so some documents have an EOS or a BOS of their own
        return Token(number, chance.choice([number, -100]), chance.random() < 0.5, chance.randrange(1000) / 4)

    return [[token() for _ in range(chance.choice([0, 1, 2, 3, 5, 8, 13, 21]))] for _ in range(count)]


def write(folder, documents, chance):
    """The documents with padding on either side, and with position ids that are all wrong."""
    rows = [[PADDING] * chance.choice([0, 0, 2]) + item + [PADDING] * chance.choice([0, 0, 3]) for item in documents]
    kinds = {"labels": pa.int64(), "loss_mask": pa.bool_(), "score": pa.float32(), "attention_mask": pa.int8()}
    columns = {name: pa.array(column_of(rows, name), pa.list_(kind)) for name, kind in kinds.items()}
    positions = pa.array([[77] * len(row) for row in rows], pa.list_(pa.int32()))
    write_parquet(folder, column_of(rows, "input_ids"), files=chance.randint(1, 5), position_ids=positions, **columns)
    return folder, len(flat(rows)) - len(flat(documents))


def column_of(rows, name):
    return [[getattr(token, name) for token in row] for row in rows]


def tokens_of(record):
    return [Token(*values) for values in zip(*(record[name] for name in Token._fields), strict=True)]


def read(folder, split=None):
    return [tokens_of(record) for record in read_table(folder, split).to_pylist()]


def separated(document, has_bos=False):
    result = list(document)
    if not document or document[-1].input_ids != EOS:
        last = document[-1] if document else PADDING
        result.append(Token(EOS, -100 if last.labels == -100 else EOS, last.loss_mask, FILL))
    if has_bos and (not document or document[0].input_ids != BOS):
        result.insert(0, untrained(BOS))
    return result


def fitted(documents, length, too_long):
    if too_long == "drop":
        return [document for document in documents if len(document) <= length]
    return [document[:length] for document in documents] if too_long == "truncate" else documents


def naive_concat(documents, length, has_row_bos):
    """Each row as a list of its pieces of documents. A row's BOS belongs to the piece after it."""
    rows, room = [], 0
    for document in documents:
        for position, token in enumerate(document):
            if room == 0:
                start = [untrained(BOS)] if has_row_bos and token.input_ids != BOS else []
                rows.append([start])
                room = length - len(start)
            elif position == 0:
                rows[-1].append([])
            rows[-1][-1].append(token)
            room -= 1
    return rows


def pieces_of(record, length, tail):
    """Check a packed row's padding and position ids, and return its pieces of documents."""
    tokens, pieces = tokens_of(record), []
    for size in record["seq_lengths"]:
        pieces.append(tokens[:size])
        del tokens[:size]
    assert tokens == [PADDING] * (length - len(flat(pieces)) if tail == "pad" else 0)
    assert record["position_ids"] == flat(range(len(piece)) for piece in pieces) + [0] * len(tokens)
    return pieces


def counted(rows):
    return Counter(map(tuple, rows))


def trained(rows):
    return sum(token.labels != -100 and token.loss_mask for token in flat(rows))


LAYOUTS = [
    *(("concat", tail, bos_at) for tail in ("drop", "pad", "keep") for bos_at in (None, "document", "row", "both")),
    *(("best-fit", tail, bos_at) for tail in ("pad", "keep") for bos_at in (None, "document")),
    *(("single", tail, bos_at) for tail in ("drop", "pad", "keep") for bos_at in (None, "document")),
]
CASES = [
    (*layout, too_long)
    for layout in LAYOUTS
    for too_long in ("drop", "truncate", "split")
    if (layout[0], too_long) != ("single", "split")
]


@pytest.mark.parametrize(
    ("strategy", "tail", "bos_at", "too_long"),
    # Every fifth case is quick, which still covers each value of each option.
    [pytest.param(*case, marks=[pytest.mark.slow] if number % 5 else []) for number, case in enumerate(CASES)],
)
def test_a_pack_equals_the_naive_packer(new_folder, strategy, tail, bos_at, too_long):
    chance = random.Random(f"{strategy} {tail} {bos_at} {too_long}")
    documents, length = make_documents(chance), chance.randint(3, 12)
    documents.append([Token(5, 5, True, 1.0)] * (length - 1 - bool(bos_at)))  # one that fills a row exactly
    source, padding = write(new_folder(), documents, chance)
    options = OPTIONS | {"strategy": strategy, "tail": tail, "too_long": too_long, "seq_lengths": True}
    options |= {"pad": PAD} if tail == "pad" else {}
    options |= {"bos": BOS, "bos_at": bos_at} if bos_at else {}
    report = tokenbale.pack(source, out := new_folder(), length=length, **options)

    whole = fitted([separated(item, bos_at in ("document", "both")) for item in documents], length, too_long)
    found = [pieces_of(record, length, tail) for record in read_table(out).to_pylist()]
    if strategy == "best-fit":
        expected = [item[start : start + length] for item in whole for start in range(0, len(item), length)]
        assert counted(flat(found)) == counted(expected)
    else:
        rows = naive_concat(whole, length, bos_at in ("row", "both")) if strategy == "concat" else [[d] for d in whole]
        assert found == [row for row in rows if tail != "drop" or len(flat(row)) == length]
    assert report.ledger["read"] == len(flat(documents)) + padding
    assert report.ledger["dropped_by"]["source_padding"] == padding
    assert report["trained_tokens"] == trained(flat(found))
    assert tokenbale.verify(out).ok


@pytest.mark.parametrize("to", ["mds", "jsonl"])
@pytest.mark.parametrize(
    "options",
    [{"tail": "keep"}, {"tail": "pad", "bos": BOS, "bos_at": "row"}, {"strategy": "best-fit", "bos": BOS}],
    ids=str,
)
def test_unpack_undoes_pack_after_a_conversion(new_folder, options, to):
    chance = random.Random(f"{options} {to}")
    documents = make_documents(chance)
    source, _ = write(new_folder(), documents, chance)
    tokenbale.pack(source, packed := new_folder(), length=7, too_long="split", **OPTIONS | options)
    tokenbale.convert(packed, converted := new_folder(), to=to)
    assert read_table(converted).to_pylist() == read_table(packed).to_pylist()
    report = tokenbale.unpack(converted, out := new_folder())
    assert read(out) == documents
    assert read_table(out)["position_ids"].to_pylist() == [list(range(len(item))) for item in documents]
    assert report["trained_tokens"] == trained(documents)


@pytest.mark.parametrize("by", ["seq_lengths", "separator"])
def test_a_strangers_rows_are_unpacked_with_their_values(new_folder, by):
    chance = random.Random(by)
    documents = [[token for token in item if token.input_ids != EOS] for item in make_documents(chance)]
    source, _ = write(new_folder(), documents, chance)
    layout = {"strategy": "best-fit", "length": 30} if by == "seq_lengths" else {"too_long": "split", "length": 7}
    tokenbale.pack(source, packed := new_folder(), tail="pad", pad=PAD, **OPTIONS | layout)
    (packed / "tokenbale.json").unlink()
    options = {"eos": EOS, "in_order": True} if by == "separator" else {}
    tokenbale.unpack(packed / "data", out := new_folder(), **options)
    assert counted(read(out)) == counted(map(separated, documents))


@pytest.mark.parametrize("seed", range(2))
def test_a_convert_adds_separators_to_every_column(new_folder, seed):
    chance = random.Random(seed)
    documents = make_documents(chance)
    source, _ = write(new_folder(), documents, chance)
    tokenbale.convert(source, out := new_folder(), bos=BOS, **OPTIONS)
    assert read(out) == [separated(item, has_bos=True) for item in documents]
    assert read_table(out)["position_ids"].to_pylist() == [list(range(len(row))) for row in read(out)]


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "holdout": "test=0.2"}], ids=str)
def test_a_plain_convert_keeps_each_row_as_it_is(new_folder, options):
    chance = random.Random(0)
    source, _ = write(new_folder(), make_documents(chance), chance)
    tokenbale.convert(source, out := new_folder(), **options)
    assert read_table(out).sort_by("id").to_pylist() == read_table(source).sort_by("id").to_pylist()


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [pytest.param("concat", marks=pytest.mark.slow), "best-fit"])
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"shuffle": True, "holdout": "test=0.2"},
        {"dedup": True, "shuffle": True},
        {"weights": [3, 1], "shuffle": True},
        {"weights": [1, 1], "max_tokens": 900, "repeat": True, "shuffle": True, "reshuffle": True},
    ],
    ids=str,
)
def test_values_stay_with_their_tokens_in_shuffles_and_mixes(new_folder, strategy, options):
    chance = random.Random(f"{strategy} {options}")
    first, second = make_documents(chance), make_documents(chance)
    sources = [write(new_folder(), documents, chance)[0] for documents in (first, second)]
    settings = {"length": 16, "tail": "keep", "strategy": strategy, "too_long": "truncate", "seq_lengths": True}
    tokenbale.pack(sources, out := new_folder(), **OPTIONS | settings | options)
    whole = [separated(item)[:16] for item in first + second]
    found = [piece for record in read_table(out).to_pylist() for piece in pieces_of(record, 16, "keep")]
    stretches = {tuple(item[start:stop]) for item in whole for stop in range(17) for start in range(stop)}
    assert len(found) > 20 and set(counted(found)) <= (stretches if strategy == "concat" else set(counted(whole)))
    if options.keys() <= {"shuffle", "holdout"}:
        assert Counter(flat(found)) == Counter(flat(whole))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("options", [{"tail": "pad", "seq_lengths": True}, {"strategy": "best-fit"}], ids=str)
def test_load_gives_the_rows_that_pack_writes(new_folder, options, streaming):
    chance = random.Random(0)
    source, _ = write(new_folder(), make_documents(chance), chance)
    options = OPTIONS | options | {"too_long": "split"}
    tokenbale.pack(source, out := new_folder(), length=8, **options)
    assert list(tokenbale.load(source, "packed-8", "train", streaming, **options)) == read_table(out).to_pylist()
    assert list(tokenbale.load(source, split="train", streaming=streaming)) == read_table(source).to_pylist()
