"""One run's output as another's input: what the manifest records must stay true, or the run is refused."""

from functools import partial

import pytest

import tokenbale
from support.corpora import flat, naive_pack, random_documents, read_rows, write_parquet
from tokenbale import DataError, UsageError

EOS = 50256


@pytest.fixture
def packed(tmp_path, new_folder):
    source = write_parquet(tmp_path / "source", random_documents(40))
    return lambda **options: tokenbale.pack(source, new_folder(), **{"eos": EOS, "length": 15} | options).destination


@pytest.mark.parametrize(
    ("packing", "converting"),
    [
        ({"strategy": "best-fit"}, {"drop_columns": "seq_lengths", "shuffle": True}),
        ({"tail": "pad"}, {"shuffle": True}),
        ({"bos": 1, "bos_at": "row"}, {"shuffle": True}),
    ],
)
def test_padding_and_row_bos_never_turn_into_document_tokens_unasked(packing, converting, packed, new_folder):
    changed = tokenbale.convert(packed(**packing), new_folder(), **converting).destination
    copied = tokenbale.convert(changed, new_folder(), to="mds").destination
    for verb in (partial(tokenbale.pack, length=8), tokenbale.unpack):
        with pytest.raises(UsageError, match="would end up inside documents"):
            verb(copied, new_folder())
    assert tokenbale.pack(copied, new_folder(), length=5, input_rows="packed").tokens == len(flat(read_rows(copied)))


def test_rows_of_different_kinds_are_not_merged_by_convert(packed, tmp_path, new_folder):
    for other in (packed(strategy="best-fit"), tmp_path / "source"):
        with pytest.raises(UsageError, match="cannot say which row is which"):
            tokenbale.convert([packed(), other], new_folder())


def test_input_rows_is_not_advised_where_only_some_sources_have_seq_lengths(packed, new_folder):
    with pytest.raises(UsageError, match=r"Only some sources have a column seq_lengths.*join them with `pack`\.$"):
        tokenbale.convert([packed(), packed(strategy="best-fit")], new_folder(), input_rows="packed")


def test_null_seq_lengths_are_not_taken_for_padding(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2], [3, 4]], seq_lengths=[[2], None])
    with pytest.raises(DataError, match="row 1: its seq_lengths are null"):
        tokenbale.pack(source, tmp_path / "out", length=2)


def test_rows_stay_packed_when_a_later_source_goes_unread(packed, new_folder):
    head = tokenbale.convert([packed(), packed()], new_folder(), max_tokens=40).destination
    assert tokenbale.pack(head, new_folder(), length=8).ledger["added"] == 0


def test_a_strangers_packed_files_may_each_end_in_a_short_row(tmp_path):
    rows = [*naive_pack(random_documents(20), 16, EOS), [1, 2]]
    source = write_parquet(tmp_path / "source", rows * 2, files=2)
    for name, options in (("a", {}), ("b", {"eos": EOS})):
        assert tokenbale.pack(source, tmp_path / name, length=1, **options).tokens == 2 * len(flat(rows))


def test_origins_are_dropped_once_the_tokens_change(packed, new_folder):
    report = tokenbale.convert(packed(), new_folder(), input_rows="documents", eos=7)
    assert "not carried over" in str(report)
    assert tokenbale.inspect(report.destination, row=0).row["documents"] is None


def test_an_eos_that_contradicts_the_record_is_refused(packed, new_folder):
    for verb in (tokenbale.pack, tokenbale.convert, tokenbale.unpack):
        with pytest.raises(UsageError, match=f"was packed with EOS {EOS}"):
            verb(packed(), new_folder(), eos=7)
    with pytest.raises(UsageError, match="different EOS ids"):
        tokenbale.pack([packed(), packed(eos=7)], new_folder(), length=8)


def test_a_column_with_the_name_of_the_ids_is_not_dropped_unasked(tmp_path):
    source = write_parquet(tmp_path / "source", [[1]], tokens=["a b"])
    with pytest.raises(UsageError, match="--drop-columns tokens"):
        tokenbale.convert(source, tmp_path / "out", column="input_ids", consumer="llm-foundry")


def test_a_source_that_would_give_nothing_to_a_mix_is_an_error(tmp_path):
    short, long = write_parquet(tmp_path / "short", random_documents(50)), write_parquet(tmp_path / "long", [[1] * 99])
    with pytest.raises(UsageError, match="long is longer than its whole share"):
        tokenbale.convert([short, long], tmp_path / "out", weights="1,1", max_tokens=100)
    with pytest.raises(UsageError, match="long has 0 tokens to train on"):
        tokenbale.convert(
            [short, long], tmp_path / "out", weights="1,1", max_tokens=2, holdout="test=0.98", shuffle=True
        )
