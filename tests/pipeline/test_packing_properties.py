from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tokenbale
from support.corpora import FORMATS, flat, naive_pack, published, read_rows, read_table, write_parquet
from tokenbale._pipeline.planners.fitting import best_fit

pytestmark = pytest.mark.usefixtures("small_parts")


EOS, BOS = 1, 2


corpora = st.lists(st.lists(st.integers(1, 6), max_size=30), min_size=1, max_size=60).filter(any)


lengths = st.integers(2, 12)


files = st.integers(1, 9)


DOCUMENTS = {"input_rows": "documents", "eos": EOS}


@given(documents=corpora, length=lengths, files=files)
def test_a_pack_equals_the_naive_packer(new_folder, documents, length, files):
    assume(expected := naive_pack(documents, length, EOS))
    report = tokenbale.pack(
        write_parquet(new_folder(), documents, files=files), out := new_folder(), length=length, **DOCUMENTS
    )
    assert read_rows(out) == expected
    assert report.ledger["read"] == len(flat(documents))


@pytest.mark.slow
@given(
    documents=corpora,
    length=lengths,
    files=files,
    bos=st.sampled_from([EOS, BOS]),
    tail=st.sampled_from(["drop", "keep"]),
)
def test_every_row_starts_with_one_bos(new_folder, documents, length, files, bos, tail):
    stream, expected = flat(naive_pack(documents, 1, EOS)), []
    while stream:
        stream = stream if stream[0] == bos else [bos, *stream]
        expected, stream = [*expected, stream[:length]], stream[length:]
    assume(expected := [row for row in expected if len(row) == length or tail == "keep"])
    source = write_parquet(new_folder(), documents, files=files)
    tokenbale.pack(source, out := new_folder(), length=length, bos=bos, bos_at="row", tail=tail, **DOCUMENTS)
    assert read_rows(out) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"tail": "keep"},
        pytest.param({"tail": "pad", "bos": BOS}, marks=pytest.mark.slow),
        pytest.param({"tail": "pad", "bos": BOS, "bos_at": "row"}, marks=pytest.mark.slow),
        pytest.param({"tail": "keep", "eos": "none"}, marks=pytest.mark.slow),
        pytest.param({"tail": "keep", "consumer": "saelens", "bos": BOS}, marks=pytest.mark.slow),
        {"strategy": "best-fit"},
        pytest.param({"strategy": "best-fit", "tail": "keep", "eos": "none", "to": "llmc"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
@given(documents=corpora, length=lengths, files=files)
def test_unpack_undoes_pack(new_folder, options, documents, length, files):
    source = write_parquet(new_folder(), documents, files=files)
    tokenbale.pack(source, packed := new_folder(), length=length, **DOCUMENTS | options)
    tokenbale.unpack(packed, out := new_folder())
    assert read_table(out).to_pylist() == read_table(source).to_pylist()


@pytest.mark.slow
@given(documents=corpora, length=lengths, files=files)
def test_only_a_dropped_tail_is_missing_after_unpack(new_folder, documents, length, files):
    assume(rows := naive_pack(documents, length, EOS))
    packed = tokenbale.pack(
        write_parquet(new_folder(), documents, files=files), new_folder(), length=length, **DOCUMENTS
    )
    report = tokenbale.unpack(packed.destination, out := new_folder())
    found = read_rows(out)
    assert found[:-1] == documents[: len(found) - 1]
    assert flat(naive_pack(found, 1, EOS))[: len(flat(rows))] == flat(rows)
    assert ("Packing dropped" in str(report)) == (packed.ledger["dropped"] > 0)


@pytest.mark.slow
@given(documents=corpora, length=lengths, files=files)
def test_a_strangers_rows_in_order_split_at_the_separator(new_folder, documents, length, files):
    assume(EOS in flat(rows := naive_pack(documents, length, EOS)))
    tokenbale.unpack(write_parquet(new_folder(), rows, files=files), out := new_folder(), eos=EOS, in_order=True)
    found = read_rows(out)
    assert flat(found) == flat(rows)
    assert all(row[-1] == EOS for row in found[:-1])
    assert not any(EOS in row[:-1] for row in found)


@given(documents=corpora, length=lengths, files=files)
def test_best_fit_cuts_only_what_is_longer_than_a_row(new_folder, documents, length, files):
    source = write_parquet(new_folder(), documents, files=files)
    tokenbale.pack(source, out := new_folder(), length=length, strategy="best-fit", pad=0, **DOCUMENTS)
    pieces = Counter()
    for row in read_table(out).to_pylist():
        ends = np.cumsum([0, *row["seq_lengths"]])
        assert row["input_ids"][ends[-1] :] == [0] * (length - ends[-1])
        pieces.update(tuple(row["input_ids"][start:stop]) for start, stop in zip(ends, ends[1:], strict=False))  # noqa: RUF007
    whole = [flat(naive_pack([document], 1, EOS)) for document in documents]
    assert pieces == Counter(tuple(item[at : at + length]) for item in whole for at in range(0, len(item), length))


@given(sizes=st.lists(st.integers(1, 20), min_size=1, max_size=80))
def test_best_fit_fills_rows_as_the_textbook_method_does(sizes):
    rooms = []
    for size in sorted(sizes, reverse=True):
        room = min((room for room in rooms if room >= size), default=20)
        rooms = [*rooms[: rooms.index(room)], *rooms[rooms.index(room) + 1 :]] if room < 20 else rooms
        rooms.append(room - size)
    assert sorted(20 - np.bincount(best_fit(np.array(sizes), 20), sizes)) == sorted(rooms)


@pytest.mark.slow
@pytest.mark.parametrize("to", FORMATS)
@given(
    documents=corpora,
    options=st.sampled_from([{}, {"shuffle": True}, {"strategy": "best-fit"}, {"max_tokens": 40, "repeat": True}]),
)
def test_parallel_equals_serial(new_folder, to, documents, options):
    source = write_parquet(new_folder(), documents, files=4)
    outs = [new_folder(), new_folder()]
    for workers, out in zip((1, 3), outs, strict=True):
        tokenbale.pack(source, out, length=5, tail="pad", to=to, workers=workers, **DOCUMENTS | options)
    assert published(outs[0]) == published(outs[1])
