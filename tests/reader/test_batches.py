import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tokenbale
from support.batches import lines_of, naive_pieces, naive_row, plain
from support.corpora import FORMATS, flat, random_documents, write_parquet

EOS, BOS, PAD = 50256, 50257, 50258
DOCUMENTS = random_documents(150)
DOCUMENTS[3] = [5, 6, EOS, 7, 8]  # an EOS inside a document does not end it
ENDED = [[*document, EOS] for document in DOCUMENTS]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_parquet(tmp_path_factory.mktemp("batches") / "docs", DOCUMENTS, files=3)


@pytest.fixture(scope="module")
def packed(source):
    tokenbale.pack(source, source.parent / "packed", eos=EOS, length=16, workers=1)
    return source.parent / "packed"


def opened(source, folder, **options):
    tokenbale.pack(source, folder / "out", workers=1, **{"eos": EOS, "length": 16} | options)
    return tokenbale.open_rows(folder / "out")


@pytest.mark.slow
@pytest.mark.parametrize("target", FORMATS)
def test_every_format_gives_the_same_batches(source, packed, tmp_path, small_parts, target):
    batches = opened(source, tmp_path, to=target, shard_size=4000).batches(12, seed=5, epochs=2)
    expected = tokenbale.open_rows(packed).batches(12, seed=5, epochs=2)
    assert list(map(plain, batches)) == list(map(plain, expected))


@pytest.mark.parametrize("eos", [EOS, "none"])
@pytest.mark.parametrize("tail", ["drop", "pad", "keep"])
def test_positions_restart_at_each_document_and_padding_is_not_trained(source, tmp_path, small_parts, eos, tail):
    rows = opened(source, tmp_path, eos=eos, tail=tail, pad=EOS if tail == "pad" else None)
    pieces = naive_pieces(ENDED if eos == EOS else DOCUMENTS, 16)
    assert len(flat(pieces[-1])) < 16
    fill = EOS if eos == EOS or tail == "pad" else 0
    expected = [naive_row(own, [fill] * (16 - len(flat(own)))) for own in pieces[: -1 if tail == "drop" else None]]
    assert lines_of(rows.batches(1, seed=0)) == dict(enumerate(expected))


def test_a_bos_at_the_start_of_a_row_belongs_to_the_piece_after_it(source, tmp_path):
    lines = lines_of(opened(source, tmp_path, bos=BOS, bos_at="row").batches(1))
    expected = [naive_row([[BOS, *own[0]], *own[1:]]) for own in naive_pieces(ENDED, 15)[: len(lines)]]
    assert lines == dict(enumerate(expected))


@pytest.mark.parametrize("target", ["parquet", "mds"])
def test_best_fit_rows_follow_their_seq_lengths(source, tmp_path, target):
    rows = opened(source, tmp_path, length=64, strategy="best-fit", pad=PAD, to=target)
    found = []
    for number, line in lines_of(rows.batches(1, seed=2)).items():
        own = [ENDED[document["source_row"]] for document in rows.documents(number)]
        assert line == naive_row(own, [PAD] * (64 - len(flat(own))))
        found += own
    assert sorted(found) == sorted(ENDED)


def test_one_shard_of_a_dataset_falls_back_on_its_eos_and_its_padding(source, tmp_path):
    opened(source, tmp_path, tail="pad", shard_size=4000)
    last = sorted((tmp_path / "out" / "data").iterdir())[-1]
    pieces = naive_pieces(ENDED, 16)[-1]
    line = lines_of(tokenbale.open_rows(last).batches(1)[-1:])
    assert list(line.values()) == [naive_row(pieces, [EOS] * (16 - len(flat(pieces))))]


def test_documents_are_padded_to_the_longest(source):
    batch = tokenbale.open_rows(source, pad=PAD).batches(10)[0]
    width = max(map(len, DOCUMENTS[:10]))
    assert lines_of([batch]) == {n: naive_row([d], [PAD] * (width - len(d))) for n, d in enumerate(DOCUMENTS[:10])}
    assert {value.dtype for value in batch.values()} == {np.dtype("int64")}


def test_a_flat_batch_has_no_padding(source, tmp_path):
    rows = opened(source, tmp_path, length=64, strategy="best-fit")
    batches = rows.batches(6, seed=1, flatten=True)
    own = [ENDED[document["source_row"]] for document in batches.documents(2)]
    edges, longest = [0, *np.cumsum([len(document) for document in own]).tolist()], max(map(len, own))
    assert plain(batches[2]) == {
        **{name: [values] for name, values in naive_row(own).items()},
        **{"cu_seq_lens_q": edges, "cu_seq_lens_k": edges, "max_length_q": longest, "max_length_k": longest},
        "row": rows.batches(6, seed=1)[2]["row"].tolist(),
    }


@pytest.mark.parametrize("seed", [None, 9])
@pytest.mark.parametrize("world_size", [2, 3, 12])
def test_the_ranks_shares_join_into_the_same_batch(packed, seed, world_size):
    rows = tokenbale.open_rows(packed)
    whole = rows.batches(12, seed=seed, epochs=2)
    ranks = [rows.batches(12, seed=seed, epochs=2, rank=rank, world_size=world_size) for rank in range(world_size)]
    for step, batch in enumerate(whole):
        assert plain(batch) == plain({name: np.concatenate([rank[step][name] for rank in ranks]) for name in batch})


def test_a_step_that_lags_behind_a_new_span_is_not_read_again(packed, monkeypatch):
    expected = list(map(plain, tokenbale.open_rows(packed).batches(4, seed=1, epochs=2)))
    batches, middle = tokenbale.open_rows(packed).batches(4, seed=1, epochs=2), len(expected) // 2
    assert [plain(batches[step]) for step in (0, middle)] == [expected[0], expected[middle]]
    monkeypatch.delattr("tokenbale._reader.store.Store.read")
    steps = [middle - 1, middle + 1, middle - 3]
    assert [plain(batches[step]) for step in steps] == [expected[step] for step in steps]


def test_a_slice_resumes_at_its_step(packed):
    whole = list(map(plain, tokenbale.open_rows(packed).batches(8, seed=1, epochs=3)))
    resumed = tokenbale.open_rows(packed).batches(8, seed=1, epochs=3)[30:]
    assert list(map(plain, resumed)) == whole[30:]
    assert {document["row"] for document in resumed.documents(0)} == set(whole[30]["row"])
    with pytest.raises(IndexError, match="no step"):
        resumed[len(resumed)]


def test_a_slice_of_the_rows_has_batches_of_its_own(packed):
    rows = tokenbale.open_rows(packed)[100:20:-2]
    lines = lines_of(rows.batches(8, seed=1))
    assert {number: line["input_ids"] for number, line in lines.items()} == {
        number: row["input_ids"].tolist() for number, row in enumerate(rows)
    }


@pytest.mark.parametrize("limit", ["_SPAN_BYTES", "_MOST_SPAN_BYTES"])
def test_reading_less_far_ahead_changes_no_batch(packed, monkeypatch, limit):
    expected = list(map(plain, tokenbale.open_rows(packed).batches(8, seed=1, epochs=2)))
    monkeypatch.setattr(f"tokenbale._reader.read_ahead.{limit}", 2000)
    batches = tokenbale.open_rows(packed).batches(8, seed=1, epochs=2)
    with ThreadPoolExecutor(4) as pool:
        assert list(map(plain, pool.map(batches.__getitem__, range(len(batches))))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world_size": 5}, "world_size=5 does not divide batch_size=12"),
        ({"rank": 2, "world_size": 2}, "rank=2 does not exist"),
        ({"rank": -1}, "rank=-1"),
        ({"epochs": 0}, "epochs=0"),
        ({"seed": "1"}, "seed='1'"),
        ({"batch_size": 1.5}, "batch_size=1.5"),
        ({"batch_size": 10_000}, "more than the"),
    ],
)
def test_settings_that_cannot_work_are_refused(packed, options, message):
    with pytest.raises(tokenbale.UsageError, match=message):
        tokenbale.open_rows(packed).batches(**{"batch_size": 12} | options)


@pytest.mark.parametrize("options", [{}, {"strategy": "best-fit", "tail": "keep"}, {"tail": "keep", "to": "megatron"}])
def test_a_rows_documents_are_those_that_inspect_names(source, tmp_path, small_parts, options):
    rows = opened(source, tmp_path, **options)
    for number in (0, 57, len(rows) - 1):
        assert rows.documents(number) == tokenbale.inspect(tmp_path / "out", row=number)["row"]["documents"]


def test_a_row_that_is_a_document_names_itself(source):
    document = {"id": "docs-7", "source": "docs", "source_row": 7, "start": 0, "tokens": len(DOCUMENTS[7])}
    rows = tokenbale.open_rows(source)
    assert rows.documents(7) == [document]
    assert rows.batches(2, rank=1, world_size=2).documents(3) == [{"row": 7} | document]


def test_the_fingerprint_follows_the_data_and_the_order_and_nothing_else(source, packed, tmp_path):
    def fingerprint(folder=packed, **options):
        return tokenbale.open_rows(folder).batches(**{"batch_size": 8, "seed": 1} | options).fingerprint

    moved = shutil.copytree(packed, tmp_path / "moved", copy_function=shutil.copy)
    assert fingerprint() == fingerprint(moved) == fingerprint(rank=1, world_size=4) == fingerprint(flatten=True)
    assert fingerprint() == tokenbale.open_rows(packed).batches(8, seed=1)[5:].fingerprint
    opened(source, tmp_path, eos=0)
    changes = [{}, {"seed": 2}, {"seed": None}, {"batch_size": 4}, {"epochs": 2}, {"block_rows": 4}]
    found = [fingerprint(**change) for change in changes]
    found += [fingerprint(tmp_path / "out"), tokenbale.open_rows(packed)[1:].batches(8, seed=1).fingerprint]
    assert len(set(found)) == len(found)


def test_a_foreign_dataset_keeps_its_fingerprint_when_copied_and_loses_it_with_one_id(tmp_path):
    def fingerprint(name, last):
        np.save(tmp_path / name / "a.npy", np.array([[1, 2, 3, 4], [5, 6, 7, last]], "uint16"))
        return tokenbale.open_rows(tmp_path / name).batches(1).fingerprint

    for name in "abc":
        (tmp_path / name).mkdir()
    assert fingerprint("a", 8) == fingerprint("b", 8) != fingerprint("c", 9)
