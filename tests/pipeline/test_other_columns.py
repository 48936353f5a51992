import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import (
    published,
    random_documents,
    read_rows,
    read_table,
    write_parquet,
)
from tokenbale import DataError, UsageError

EOS = 50256


DOCUMENTS = random_documents(60)


@pytest.fixture
def packed(tmp_path):
    source = write_parquet(tmp_path / "source", DOCUMENTS, email=["a@example.org"] * 60, source=["wiki"] * 60)
    tokenbale.pack(source, tmp_path / "packed", eos=EOS, length=16, tail="keep")
    return tmp_path / "packed"


def notes(report):
    return " ".join(report.notes)


def labelled(folder, names):
    label = datasets.ClassLabel(names=names)
    features = datasets.Features(
        input_ids=datasets.Sequence(datasets.Value("int32")), topic=label, tags=datasets.Sequence(label)
    )
    rows = datasets.Dataset.from_dict({"input_ids": [[1], [2]], "topic": [0, 1], "tags": [[1], [0]]}, features)
    rows.to_parquet(folder / "train.parquet")
    return rows


def with_feature(path, feature, values=(0, 1)):
    stated = json.dumps({"info": {"features": {"label": feature}}}) if feature else "{}"
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"input_ids": [[1], [2]], "label": values}, metadata={"huggingface": stated}), path)
    return path


LABEL = {"names": ["no", "yes"], "_type": "ClassLabel"}


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(400), files=5)


def test_a_column_dropped_from_packed_rows_leaves_their_sidecar(packed, tmp_path):
    tokenbale.convert(packed, out := tmp_path / "out", drop_columns="Email")
    (sidecar,) = out.glob("sidecars/*/*")
    assert "email" not in pq.read_schema(sidecar).names
    tokenbale.unpack(out, tmp_path / "documents")
    assert read_table(tmp_path / "documents").column_names == ["id", "source", "input_ids"]
    assert read_rows(tmp_path / "documents") == DOCUMENTS
    with pytest.raises(UsageError, match=r"no such column.*email"):
        tokenbale.convert(packed, tmp_path / "other", drop_columns="emial")


def test_packing_again_says_that_the_documents_columns_stay_behind(packed, tmp_path):
    assert "not carried over" in notes(tokenbale.pack(packed, tmp_path / "out", length=8))


def test_null_rows_are_counted_where_there_is_no_other_column(tmp_path):
    pq.write_table(pa.table({"input_ids": [[1], None]}), tmp_path / "rows.parquet")
    assert "null in 1 row." in notes(tokenbale.convert(tmp_path / "rows.parquet", tmp_path / "out"))


def test_ids_spelled_as_strings_get_an_error_that_leads_on(bpe, tmp_path):
    (source := tmp_path / "ids.csv").write_text('input_ids\n"[1, 2]"\n')
    for options in ({"eos": 1}, {"tokenizer": bpe}):
        with pytest.raises(UsageError, match="holds strings, not lists of ids"):
            tokenbale.pack(source, tmp_path / "out", **options)
    assert tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, column="input_ids").rows == 1


def test_class_labels_keep_their_names(tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    rows = labelled(theirs, ["no", "yes"])
    rows.save_to_disk(tmp_path / "saved")
    tokenbale.card(theirs)
    tokenbale.convert(tmp_path / "saved", tmp_path / "mds", to="mds")
    tokenbale.convert(tmp_path / "mds", tmp_path / "back")
    for loaded in (
        *(datasets.load_dataset(str(folder), split="train") for folder in (theirs, tmp_path / "back")),
        tokenbale.load(tmp_path / "mds", split="train"),
    ):
        assert (loaded.features, loaded.to_list()) == (rows.features, rows.to_list())
    (other := tmp_path / "other").mkdir()
    labelled(other, ["yes", "no"])
    with pytest.raises(DataError, match="names of its labels"):
        tokenbale.convert([theirs, other], tmp_path / "out")
    assert published(tmp_path / "out") == {}


def test_labels_that_differ_within_a_folder_can_be_dropped(tmp_path):
    with_feature(tmp_path / "both" / "a.parquet", LABEL)
    with_feature(tmp_path / "both" / "b.parquet", LABEL | {"names": ["yes", "no"]})
    with pytest.raises(DataError, match="--drop-columns label"):
        tokenbale.convert(tmp_path / "both", tmp_path / "out")
    assert tokenbale.convert(tmp_path / "both", tmp_path / "out", drop_columns="label").rows == 4
    assert tokenbale.inspect(tmp_path / "both").tokens == 4
    (loss,) = tokenbale.repair(tmp_path / "both", tmp_path / "saved").lost
    assert "column 'label'" in loss["reason"]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(("other", "is_kept"), [({"id": None, "num_classes": 2, **LABEL}, True), (None, False)])
def test_labels_are_kept_where_every_file_states_them_in_any_spelling(together, other, is_kept, tmp_path):
    files = [with_feature(tmp_path / "in" / f"{at}.parquet", feature) for at, feature in enumerate([LABEL, other])]
    report = tokenbale.convert(tmp_path / "in" if together else files, tmp_path / "out")
    feature = datasets.load_dataset(str(tmp_path / "out"), split="train").features["label"]
    assert (isinstance(feature, datasets.ClassLabel), "plain values" not in notes(report)) == (is_kept, is_kept)


@pytest.mark.parametrize("feature", [[{"k": LABEL}], {"feature": {"k": LABEL}, "_type": "List"}])
def test_labels_in_a_list_of_structs_keep_their_names(feature, tmp_path):
    tokenbale.convert(with_feature(tmp_path / "a.parquet", feature, [[{"k": 0}], [{"k": 1}]]), out := tmp_path / "out")
    expected = datasets.Features(label=[{"k": datasets.ClassLabel(names=LABEL["names"])}])["label"]
    for loaded in (datasets.load_dataset(str(out), split="train"), tokenbale.load(out, split="train")):
        assert loaded.features["label"] == expected


def test_columns_that_a_pack_keeps_out_of_sight_are_named(source, tmp_path):
    assert "To leave it out, add --drop-columns id." in str(tokenbale.pack(source, tmp_path / "a", eos=EOS, length=8))
    assert tokenbale.pack(source, tmp_path / "b", eos=EOS, length=8, drop_columns="id").notes == []
    assert "id" not in tokenbale.inspect(tmp_path / "b", row=0).row["documents"][0]


def test_masks_are_never_parked_or_put_out_of_step_unasked(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2], [3]], loss=[[True, False], [True]])
    with pytest.raises(UsageError, match="--drop-columns loss"):
        tokenbale.convert(source, tmp_path / "out", to="megatron")
    assert tokenbale.convert(source, tmp_path / "out", to="megatron", drop_columns="loss").rows == 2
    tokenbale.pack(source, tmp_path / "packed", eos=0, length=5)
    assert read_rows(tmp_path / "packed", column="loss") == [[True, False, False, True, True]]
    tokenbale.convert(source, tmp_path / "ds", to="datatrove")
    assert (tmp_path / "ds" / "00000.ds.loss").read_bytes() == b"\1\0\1"
