"""Which columns travel with the tokens, and what a run says when one cannot."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import read_rows, read_table, write_jsonl
from support.tokenizers import reference_ids, write_tokenizer
from tokenbale import DataError, UsageError

IDS = [[3, 4, 5], [6, 7]]
LABELS = [[-100, 4, 5], [6, -100]]
PACK = {"eos": 1, "tail": "keep"}


@pytest.fixture
def table(new_folder):
    def write(ids=IDS, **columns):
        path = new_folder().with_suffix(".parquet")
        pq.write_table(pa.table({"input_ids": ids, **columns}), path)
        return path

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def notes(report):
    return " ".join(report.notes)


def test_an_added_eos_is_trained_if_the_token_before_it_is(table, out):
    report = tokenbale.pack(table(labels=LABELS), out, eos=1, bos=2, tail="pad", length=10)
    assert read_table(out).to_pylist() == [
        {"input_ids": [2, 3, 4, 5, 1, 2, 6, 7, 1, 1], "labels": [-100, -100, 4, 5, 1, -100, 6, -100, -100, -100]}
    ]
    assert report["trained_tokens"] == 4


@pytest.mark.parametrize("labels", [[[4, 5, 9], [7, 8]], [[0, 2, 0], [2, 0]]], ids=["shifted", "classes"])
def test_labels_that_are_not_the_ids_get_no_id_at_an_added_eos(table, out, labels):
    report = tokenbale.pack(table(labels=labels), out, **PACK)
    assert read_rows(out, column="labels") == [[*labels[0], -100, *labels[1], -100]]
    assert "every added separator got the label -100" in notes(report)


@pytest.mark.parametrize("name", ["labels", "loss_mask", "attention_mask", "position_ids", "weight"])
@pytest.mark.parametrize(("row", "count"), [([1], "1 value"), ([1, 1, 1], "3 values"), (None, "0 values")])
def test_a_wrong_length_names_the_row(table, out, tmp_path, name, row, count):
    options = PACK | ({"fill": "weight=0"} if name == "weight" else {})
    problem = f"column '{name}' has {count}, and the row has 2 tokens"
    with pytest.raises(DataError, match=f"row 1: {problem}"):
        tokenbale.pack(table(**{name: [[1, 1, 1], row]}), out, **options)
    records = [{"input_ids": IDS[0], name: [1, 1, 1]}, {"input_ids": IDS[1], name: row}]
    with pytest.raises(DataError, match=f"rows.jsonl, line 2: {problem}"):
        tokenbale.pack(write_jsonl(tmp_path / "rows.jsonl", records), out, **options)


def test_a_plain_convert_says_that_it_copied_labels_that_do_not_fit(table, out, new_folder):
    assert "does not have one value for each token" in notes(tokenbale.convert(table(labels=[[9], [9]]), out))
    assert read_rows(out, column="labels") == [[9], [9]]
    sources = [table(labels=LABELS), table([[8, 9]])]
    assert "has no column 'labels', so its rows hold null" in notes(tokenbale.convert(sources, new_folder()))
    tokenbale.convert(sources, fixed := new_folder(), consumer="trl")
    assert read_rows(fixed, column="labels") == [*LABELS, [8, 9]]
    assert tokenbale.convert(sources[0], new_folder()).notes == []


def test_sources_with_different_masks_or_none_are_packed_with_labels(table, out):
    sources = [table(labels=LABELS), table([[8, 9]], completion_mask=[[0, 1]]), table([[9]])]
    report = tokenbale.pack(sources, out, **PACK)
    assert read_table(out).to_pylist() == [
        {
            "input_ids": [3, 4, 5, 1, 6, 7, 1, 8, 9, 1, 9, 1],
            "labels": [-100, 4, 5, 1, 6, -100, -100, -100, 9, 1, 9, 1],
        }
    ]
    assert "has no labels, so all its tokens are trained" in notes(report)


def test_a_column_is_recognised_by_its_lengths_whatever_its_name(table, out, new_folder):
    source = table(difficulty=[[0.5, 1, 2], [3, 4]], embedding=[[1, 2, 3], [4, 5, 6]])
    said = notes(tokenbale.pack(source, out, **PACK))
    assert "--fill difficulty=VALUE" in said and "--fill embedding" not in said
    tokenbale.unpack(out, back := new_folder())
    assert read_table(back).to_pylist() == read_table(source).to_pylist()
    with pytest.raises(UsageError, match="--fill difficulty=VALUE, or --drop-columns difficulty"):
        tokenbale.convert(source, new_folder(), eos=1)
    tokenbale.convert(source, filled := new_folder(), eos=1, fill={"difficulty": -1})
    assert read_rows(filled, column="difficulty") == [[0.5, 1, 2, -1], [3, 4, -1]]
    assert read_rows(filled, column="embedding") == [[1, 2, 3], [4, 5, 6]]


def test_fill_is_not_advised_for_a_column_that_cannot_be_packed(table, out):
    source = table(tags=[["a", "b", "c"], ["d", "e"]])
    with pytest.raises(UsageError, match=r"lengths. Add --drop-columns tags"):
        tokenbale.convert(source, out, eos=1)
    assert "Only numbers can be packed" in notes(tokenbale.pack(source, out, **PACK))


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        ("kinds=0", "The nearest name is 'kind'"),
        ("kind=0.5", "holds uint8, which has no such value"),
        ("kind=-1", "holds uint8, which has no such value"),
        ("labels=0", "knows the right value"),
    ],
)
def test_a_fill_that_cannot_be_obeyed_is_refused(table, out, fill, message):
    source = table(labels=LABELS, kind=pa.array([[1, 2, 3], [4, 5]], pa.list_(pa.uint8())))
    with pytest.raises(UsageError, match=message):
        tokenbale.pack(source, out, fill=fill, **PACK)


@pytest.mark.parametrize("size", [-1, 3], ids=["list", "fixed-size list"])
def test_a_column_in_the_sidecar_loses_its_padding_too(table, out, new_folder, size):
    source = table(
        [[0, 3, 4], [5, 6, 7], [8, 0, 0]],
        attention_mask=[[0, 1, 1], [1, 1, 1], [1, 0, 0]],
        token_type_ids=pa.array([[9, 1, 2], [3, 4, 5], [6, 9, 9]], pa.list_(pa.int8(), size)),
        words=[["", "a", "b"], None, ["c", "", ""]],
    )
    assert tokenbale.pack(source, out, **PACK).ledger["dropped_by"] == {"source_padding": 3}
    tokenbale.unpack(out, back := new_folder())
    assert read_rows(back) == [[3, 4], [5, 6, 7], [8]]
    assert read_rows(back, column="token_type_ids") == [[1, 2], [3, 4, 5], [6]]
    assert read_rows(back, column="words") == [["a", "b"], None, ["c"]]


def test_an_added_eos_stays_in_the_last_document_of_a_numbered_mask(table, out):
    tokenbale.convert(table([[3, 4, 5, 0]], attention_mask=[[1, 2, 2, 0]]), out, eos=1)
    assert read_table(out).to_pylist() == [{"input_ids": [3, 4, 5, 1], "attention_mask": [1, 2, 2, 2]}]


def test_a_hole_in_an_attention_mask_names_the_row(table, out):
    with pytest.raises(DataError, match="row 0: its attention_mask has a 0 between two 1s"):
        tokenbale.pack(table(attention_mask=[[1, 0, 1], [1, 1]]), out, **PACK)


@pytest.mark.parametrize("has_mask", [True, False])
def test_retokenizing_removes_and_counts_padding(table, out, bpe, tmp_path, has_mask):
    texts, other = ["the water is", "the"], write_tokenizer(tmp_path / "other", "WordPiece")
    old, (pad,) = reference_ids(bpe, texts), reference_ids(bpe, ["<|endoftext|>"])[0]
    rows = [[*ids, *[pad] * (12 - len(ids))] for ids in old]
    masks = {"attention_mask": [[1] * len(ids) + [0] * (12 - len(ids)) for ids in old]} if has_mask else {}
    report = tokenbale.convert(table(rows, **masks), out, from_tokenizer=bpe, tokenizer=other, eos="none")
    assert read_table(out).to_pylist() == [{"input_ids": ids} for ids in reference_ids(other, texts)]
    # Without a mask, the first of a row's pad ids is taken for its EOS.
    assert report.ledger["dropped_by"] == {"source_padding": 24 - sum(map(len, old)) - (0 if has_mask else 2)}


@pytest.mark.parametrize("name", ["labels", "difficulty"])
def test_retokenizing_refuses_values_that_belong_to_the_old_tokens(table, out, bpe, name):
    with pytest.raises(UsageError, match=f"--drop-columns {name}"):
        tokenbale.convert(table(**{name: LABELS}), out, from_tokenizer=bpe, tokenizer=bpe)


def test_rows_with_labels_are_not_cut_unasked(table, out):
    with pytest.raises(DataError, match=r"2 documents are longer than a row of 2 tokens. --length 4 would fit them"):
        tokenbale.pack(table(labels=LABELS), out, length=2, **PACK)
    assert tokenbale.pack(table(labels=LABELS), out, length=4, **PACK).rows == 2


def test_truncating_counts_the_documents_that_lose_all_they_train(table, out):
    source = table([[3, 4, 5]] * 4, labels=[[-100, -100, 5], [-100, 4, 5], [-100] * 3, [-100, -100, 5]])
    report = tokenbale.pack(source, out, length=2, too_long="truncate", **PACK)
    assert report.notes == ["Cut 4 documents to 2 tokens. That left nothing to train on in 2 of them."]


def test_seq_lengths_follow_documents_across_rows(table, out):
    tokenbale.pack(table(), out, length=5, eos=1, tail="pad", seq_lengths=True)
    assert read_table(out).to_pylist() == [
        {"input_ids": [3, 4, 5, 1, 6], "seq_lengths": [4, 1]},
        {"input_ids": [7, 1, 1, 1, 1], "seq_lengths": [2]},
    ]


def test_one_faulty_row_does_not_hide_a_per_token_column(tmp_path):
    rows = [{"input_ids": [3, 4, 5], "q": [3, 4] if at == 7 else [3, 4, 5]} for at in range(20)]
    source = write_jsonl(tmp_path / "a.jsonl", rows)
    with pytest.raises(UsageError, match="'q' has one value for each token in all but 1 row"):
        tokenbale.convert(source, tmp_path / "out", eos=1, bos=2)
    with pytest.raises(DataError, match="line 8: column 'q' has 2 values, and the row has 3 tokens"):
        tokenbale.convert(source, tmp_path / "out", eos=1, bos=2, fill="q=0")
    assert "in all but 1 row" in " ".join(tokenbale.pack(source, tmp_path / "packed", eos=1, length=4).notes)
