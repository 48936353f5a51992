"""Rows from other tools: each has its own way to say where documents end and what is trained."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.batches import lines_of, naive_row, plain
from tokenbale._model.columns import SPAN_END


@pytest.fixture
def lines(new_folder):
    def read(columns, schema=None, **options):
        path = new_folder().with_suffix(".parquet")
        pq.write_table(pa.table(columns, schema), path)
        rows = tokenbale.open_rows(path, **options)
        return list(lines_of(rows.batches(len(rows))).values())

    return read


def test_seq_lengths_place_documents_and_padding(lines):
    found = lines({"input_ids": [[1, 2, 3, 4, 5], [6, 7, 8, 0, 0]], "seq_lengths": [[2, 0, 3], [3]]})
    assert found == [naive_row([[1, 2], [3, 4, 5]]), naive_row([[6, 7, 8]], [0, 0])]


def test_stored_position_ids_place_documents(lines):
    assert lines({"input_ids": [[1, 2, 3, 4]], "position_ids": [[7, 8, 0, 1]]}) == [naive_row([[1, 2], [3, 4]])]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"eos": 9}, naive_row([[1, 9], [8, 2, 9], [0, 0]])),
        ({"eos": 9, "pad": 0}, naive_row([[1, 9], [8, 2, 9]], [0, 0])),
        ({"bos": 8, "pad": 0}, naive_row([[1, 9], [8, 2, 9]], [0, 0])),
        ({"eos": "none"}, naive_row([[1, 9, 8, 2, 9, 0, 0]])),
    ],
)
def test_the_user_can_name_the_separators(lines, caplog, options, expected):
    assert lines({"input_ids": [[1, 9, 8, 2, 9, 0, 0]] * 8}, **options) == [expected] * 8
    assert not caplog.text


def test_padding_with_eos_keeps_the_eos_that_ends_the_document(lines):
    assert lines({"input_ids": [[1, 2, 9, 9, 9]]}, eos=9, pad=9) == [naive_row([[1, 2, 9]], [9, 9])]


def test_packed_rows_without_a_known_eos_get_a_warning(lines, caplog):
    assert lines({"input_ids": [[1, 9, 2, 3]] * 8}) == [naive_row([[1, 9, 2, 3]])] * 8
    assert "Give eos=ID" in caplog.text


def test_documents_in_foreign_packed_rows_have_places_and_no_source(tmp_path):
    pq.write_table(pa.table({"input_ids": [[1, 9, 2, 3]]}), tmp_path / "a.parquet")
    unknown = {"source": None, "source_row": None, "tokens": 2}
    assert tokenbale.open_rows(tmp_path, eos=9).documents(0) == [unknown | {"start": 0}, unknown | {"start": 2}]


def test_an_attention_mask_marks_padding_on_either_side(lines, tmp_path):
    columns = {"input_ids": [[0, 0, 1, 2], [3, 4, 5, 0]], "attention_mask": [[0, 0, 1, 1], [1, 1, 1, 0]]}
    left = {"input_ids": [0, 0, 1, 2], "labels": [-100, -100, -100, 2], "position_ids": [0, 0, 0, 1]}
    assert lines(columns) == [left, naive_row([[3, 4, 5]], [0])]
    batch = plain(tokenbale.open_rows(tmp_path).batches(2, flatten=True)[0])
    assert (batch["input_ids"], batch["cu_seq_lens_q"]) == ([[1, 2, 3, 4, 5]], [0, 2, 5])


@pytest.mark.parametrize(
    "column",
    [
        {"labels": [[1, -100, 3, 4, -100, 6]]},
        {"completion_mask": [[1, 0, 1, 1, 0, 1]]},
        {"loss_mask": [[1.0, 0.0, 1.0, 1.0, 0.0, 1.0]]},
        {"loss": [[True, False, True, True, True, True]], "assistant_masks": [[1, 1, 1, 1, 0, 1]]},
    ],
)
def test_stored_labels_and_masks_say_what_is_trained(lines, column):
    (line,) = lines({"input_ids": [[1, 2, 3, 4, 5, 6]], "seq_lengths": [[3, 3]], **column})
    assert line["labels"] == [-100, -100, 3, -100, -100, 6]


@pytest.mark.parametrize(("end", "labels"), [("included", [-100, -100, -100, 4]), ("excluded", [-100, -100, 3, 4])])
def test_spans_say_what_is_not_trained(lines, end, labels):
    spans = pa.field("loss_masking_spans", pa.list_(pa.list_(pa.int32())), metadata={SPAN_END: end})
    schema = pa.schema([("input_ids", pa.list_(pa.int32())), spans])
    found = lines({"input_ids": [[5, 6, 7, 8], [1, 2, 3, 4]], "loss_masking_spans": [[], [[1, 2]]]}, schema)
    assert [line["labels"] for line in found] == [[-100, 6, 7, 8], labels]


def test_a_mask_of_unknown_meaning_is_refused_until_it_is_dropped(lines):
    columns = {"input_ids": [[1, 2]], "prompt_mask": [[1, 0]]}
    with pytest.raises(tokenbale.UsageError, match="drop_columns='prompt_mask'"):
        lines(columns)
    assert lines(columns, drop_columns="prompt_mask") == [naive_row([[1, 2]])]


def test_empty_rows_are_only_padding(lines, tmp_path):
    assert lines({"input_ids": [[], [1, 2], []]}) == [naive_row([], [0, 0]), naive_row([[1, 2]]), naive_row([], [0, 0])]
    assert tokenbale.open_rows(tmp_path).batches(1, flatten=True)[0]["input_ids"].shape == (1, 0)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"labels": [[1, 2], [3]]}, "one value for each token"),
        ({"labels": [[1, 2], None]}, "null"),
        ({"seq_lengths": [[2], [1, 2]]}, "do not add up"),
        ({"seq_lengths": [[2], [3, -1]]}, "do not add up"),
        ({"input_ids": [[1, 2], [3, None]]}, "null"),
    ],
)
def test_a_row_whose_columns_disagree_is_named(lines, columns, message):
    with pytest.raises(tokenbale.DataError, match=rf"\.parquet, row 1: .*{message}"):
        lines({"input_ids": [[1, 2], [3, 4]]} | columns)


@pytest.mark.parametrize(
    "column",
    [
        {"position_ids": [[2, 3, 2, 3, 4, 1]], "attention_mask": [[1] * 5 + [0]]},
        {"attention_mask": [[1, 1, 2, 2, 2, 0]]},
    ],
)
def test_positions_from_2_and_numbered_masks_place_documents(lines, column):
    assert lines({"input_ids": [[1, 2, 3, 4, 5, 0]], **column}) == [naive_row([[1, 2], [3, 4, 5]], [0])]


def test_a_mask_of_ones_does_not_hide_that_rows_are_packed(lines, caplog):
    lines({"input_ids": [[1, 9, 2, 0]] * 8, "attention_mask": [[1, 1, 1, 0]] * 8})
    assert not caplog.text
    lines({"input_ids": [[1, 9, 2, 3]] * 8, "attention_mask": [[1] * 4] * 8})
    assert "Give eos=ID" in caplog.text


def test_shifted_labels_get_one_warning(tmp_path, caplog):
    pq.write_table(pa.table({"input_ids": [[1, 2, 3]] * 2, "labels": [[2, 3, 4]] * 2}), tmp_path / "a.parquet")
    assert [batch["labels"].tolist() for batch in tokenbale.open_rows(tmp_path).batches(1)] == [[[-100, 3, 4]]] * 2
    assert caplog.text.count("may be shifted already") == 1


def test_a_forgotten_rank_gets_a_warning(tmp_path, caplog):
    pq.write_table(pa.table({"input_ids": [[1], [2, 3]]}), tmp_path / "a.parquet")
    rows = tokenbale.open_rows(tmp_path)
    rows.batches(2, rank=0, world_size=2)
    assert not caplog.text
    assert rows.batches(2, world_size=2)[0]["row"].tolist() == [0]
    assert "every process gets the rows of rank 0" in caplog.text


def test_an_unknown_config_is_refused_in_the_words_of_open_rows(tmp_path):
    tokenbale.convert([{"input_ids": [1, 2]}], tmp_path / "out")
    with pytest.raises(tokenbale.UsageError, match="Give name= one of: default"):
        tokenbale.open_rows(tmp_path / "out", "other")


@pytest.mark.parametrize(
    ("rows", "options", "documents"),
    [
        ([[1, 0, 2, 0, 0], [3, 4, 5, 6, 0]], {}, [[1, 0, 2], [3, 4, 5, 6]]),
        ([[1, 2, 0], [3, 4, 5]], {}, [[1, 2], [3, 4, 5]]),
        ([[1, 0, 2, 0, 0], [3, 4, 5, 6, 0]], {"eos": 0}, [[1, 0, 2, 0], [3, 4, 5, 6, 0]]),
        ([[1, 2, 0], [3, 4, 5, 0]], {}, [[1, 2, 0], [3, 4, 5, 0]]),  # not padded, so each ends in its EOS
    ],
)
def test_the_padding_of_documents_is_not_trained(lines, rows, options, documents):
    found = lines({"input_ids": rows}, pad=0, input_rows="documents", **options)
    assert found == [naive_row([ids], [0] * (len(rows[1]) - len(ids))) for ids in documents]


def test_an_attention_mask_keeps_an_eos_that_is_also_the_pad_id(lines):
    found = lines({"input_ids": [[1, 2, 0, 0]], "attention_mask": [[1, 1, 1, 0]]}, pad=0, input_rows="documents")
    assert found == [naive_row([[1, 2, 0]], [0])]


def test_a_mask_that_first_marks_padding_in_a_late_row_is_obeyed(lines):
    columns = {"input_ids": [[1, 2, 9]] * 40 + [[1, 9, 9]], "attention_mask": [[1, 1, 1]] * 40 + [[1, 1, 0]]}
    assert lines(columns, pad=9, input_rows="documents")[-2:] == [naive_row([[1, 2, 9]], []), naive_row([[1, 9]], [9])]


def test_one_doubled_eos_does_not_make_every_eos_padding(lines):
    found = lines({"input_ids": [[1, 2, 3, 9], [1, 9, 9], [4, 9]]}, pad=9, input_rows="documents")
    assert found[0] == naive_row([[1, 2, 3, 9]], [])
