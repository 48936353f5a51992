"""Whatever a run leaves out or changes, it says; and what it says that it removed is gone."""

import inspect
import os
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import flat, published, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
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


def test_a_column_named_like_our_facts_is_shown_too(packed):
    document = tokenbale.inspect(packed, row=0).row["documents"][0]
    assert (document["source"], document["column source"]) == ("source", "wiki")


def test_configs_that_go_unread_are_noted(packed, tmp_path):
    tokenbale.pack(packed, packed, config="short", length=8)
    assert "only the config 'default' was read" in notes(tokenbale.unpack(packed, tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("b.jsonl.xz", "x", "leaves out b.jsonl.xz"),
        ("b.jsonl", "", "empty: b.jsonl"),
        ("lang=en/b.jsonl", "\n", "lang="),
    ],
)
def test_what_a_folder_holds_beside_its_rows_is_noted(name, content, said, tmp_path):
    folder = write_jsonl(tmp_path / "source" / "a.jsonl", [{"input_ids": [1]}]).parent
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content)
    assert said in notes(tokenbale.convert(folder, tmp_path / "out"))
    assert said in notes(tokenbale.verify(folder))


def test_readmes_among_documents_are_noted_and_a_glob_takes_them(tmp_path):
    for name in ("README.md", "a.md", "sub/README.md"):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    assert "leaves out sub/README.md" in notes(tokenbale.convert(tmp_path / "docs", tmp_path / "out"))
    assert read_rows(tmp_path / "docs/**/*.md", column="id") == ["a.md", "sub/README.md"]


def test_null_rows_are_counted_where_there_is_no_other_column(tmp_path):
    pq.write_table(pa.table({"input_ids": [[1], None]}), tmp_path / "rows.parquet")
    assert "became empty: 1" in notes(tokenbale.convert(tmp_path / "rows.parquet", tmp_path / "out"))


@pytest.mark.parametrize("value", [float("nan"), [{"deep": float("inf")}]])
def test_numbers_that_json_lacks_are_noted_and_load_dataset_is_not_promised(value, tmp_path):
    source = write_parquet(tmp_path / "source", [[1]], score=[value], fine=[0.5])
    report = tokenbale.convert(source, tmp_path / "out", to="jsonl")
    assert ("those in score." in notes(report), report.usage[0][:14]) == (True, "tokenbale.load")
    assert tokenbale.verify(tmp_path / "out", against=source).ok


def test_ids_spelled_as_strings_get_an_error_that_leads_on(bpe, tmp_path):
    (source := tmp_path / "ids.csv").write_text('input_ids\n"[1, 2]"\n')
    for options in ({"eos": 1}, {"tokenizer": bpe}):
        with pytest.raises(UsageError, match="holds strings, not lists of ids"):
            tokenbale.pack(source, tmp_path / "out", **options)
    assert tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, column="input_ids").rows == 1


def test_a_mix_states_the_shares_of_its_training_rows(tmp_path):
    sources = [write_parquet(tmp_path / str(token), [[token] * 9] * count) for token, count in ((1, 400), (2, 2000))]
    options = {"eos": EOS, "length": 10, "weights": "70,30", "input_rows": "documents"}
    report = tokenbale.pack(sources, out := tmp_path / "out", max_tokens=3000, holdout="test=0.2", **options)
    written = flat(read_rows(out, "train"))
    assert [item["used_tokens"] for item in report.sources] == [written.count(token) // 9 * 10 for token in (1, 2)]
    assert "| 2,100 | 70.0% |" in (out / "README.md").read_text()
    with pytest.raises(UsageError, match="would undo --weights"):
        tokenbale.pack(sources, tmp_path / "other", strategy="single", **options)


@pytest.mark.parametrize(("name", "content"), [("train.csv", "a,b\n1,x\n2,y\n"), ("train.txt", "one\ntwo\n")])
def test_a_card_does_not_change_how_csv_or_text_loads(name, content, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    (folder / name).write_text(content)
    before = datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "a")).to_list()
    assert (tokenbale.card(folder).changed, tokenbale.card(folder).changed) == (True, False)
    assert datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "b")).to_list() == before


def labelled(folder, names):
    label = datasets.ClassLabel(names=names)
    features = datasets.Features(
        input_ids=datasets.Sequence(datasets.Value("int32")), topic=label, tags=datasets.Sequence(label)
    )
    rows = datasets.Dataset.from_dict({"input_ids": [[1], [2]], "topic": [0, 1], "tags": [[1], [0]]}, features)
    rows.to_parquet(folder / "train.parquet")
    return rows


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


def test_an_old_eos_that_nothing_names_does_not_become_text(bpe, tmp_path):
    texts = sample_texts(20)
    source = write_parquet(tmp_path / "ids", [[*row, special_id(bpe)] for row in reference_ids(bpe, texts)])
    bare, new = shutil.copy(bpe / "tokenizer.json", tmp_path / "bare.json"), write_tokenizer(tmp_path / "new", seed=1)
    report = tokenbale.convert(source, tmp_path / "out", from_tokenizer=bare, tokenizer=new, eos="none")
    assert read_rows(tmp_path / "out") == reference_ids(new, texts)
    assert "taken for a separator" in notes(report)


def test_sources_that_would_meet_without_a_separator_are_refused(tmp_path):
    ended = write_parquet(tmp_path / "ended", [[*row, EOS] for row in DOCUMENTS])
    bare, options = write_parquet(tmp_path / "bare", DOCUMENTS), {"consumer": "saelens", "bos": EOS, "length": 16}
    with pytest.raises(UsageError, match=f"convert --eos {EOS}"):
        tokenbale.pack([ended, bare], tmp_path / "out", **options)
    tokenbale.convert(bare, tmp_path / "mended", eos=EOS)
    assert "bos" not in tokenbale.pack([ended, tmp_path / "mended"], tmp_path / "out", **options).ledger["added_by"]


def test_a_count_that_changed_in_the_manifest_is_refused(tmp_path):
    tokenbale.pack(write_parquet(tmp_path / "source", [[1, 2]]), out := tmp_path / "out", eos=9, length=32, tail="pad")
    text = (out / "tokenbale.json").read_text()
    (out / "tokenbale.json").write_text(text.replace('"tail_padding": 29', '"tail_padding": 13'))
    with pytest.raises(DataError, match="checksum"):
        tokenbale.pack(out, tmp_path / "again", length=2)


def test_defaults_that_are_spelled_out_change_nothing(packed, tmp_path):
    shown = {name: item.default for name, item in list(inspect.signature(tokenbale.convert).parameters.items())[2:]}
    assert tokenbale.convert(tmp_path / "source", tmp_path / "copy", **shown).ledger["added"] == 0
    spelled = {"to": "parquet", "seed": 0, "bos_at": "document", "strategy": "concat"}
    assert "already complete" in str(
        tokenbale.pack(tmp_path / "source", packed, eos=EOS, length=16, tail="keep", **spelled)
    )


def test_documents_named_like_licences_or_not_in_utf8(tmp_path):
    for name in ("Apple.txt", "License.txt", "wiki/Notice.txt", os.fsdecode(b"caf\xe9.txt")):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    report = tokenbale.convert(tmp_path / "docs", tmp_path / "out")
    assert (report.rows, "leaves out License.txt, wiki/Notice.txt" in notes(report)) == (2, True)
    assert len(read_table(tmp_path / "docs/**/*.txt")) == 4


@pytest.mark.parametrize("consumer", ["nanotron", "saelens"])
def test_a_trainer_that_loads_the_tokenizer_by_name_gets_a_note_on_a_local_one(consumer, bpe, tmp_path):
    source = write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in sample_texts(20)))
    assert "'bpe' is no Hub id" in notes(tokenbale.convert(source, tmp_path / "out", consumer=consumer, tokenizer=bpe))
