"""Whatever a run leaves out or changes, it says; and what it says that it removed is gone."""

import inspect
import json
import os
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import flat, published, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.tokenizers import reference_ids, sample_texts, special_id, tokenizer_document, write_tokenizer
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


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.txt"])
def test_licences_among_documents_are_noted_under_any_glob(pattern, tmp_path):
    for name in ("a.txt", "README.md", "sub/LICENSE", "sub/notice.txt"):
        write_jsonl(tmp_path / "docs" / name, ["text"])
    report = tokenbale.convert(tmp_path / "docs" / pattern, tmp_path / "out")
    unread = set() if pattern.endswith(".txt") else {"README.md", "sub/LICENSE", "sub/notice.txt"}
    assert {name for name in ("README.md", "sub/LICENSE", "sub/notice.txt") if name in notes(report)} == unread


def test_a_source_that_was_partly_read_gets_no_count_of_epochs(tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / "many" / f"{number}.jsonl", [{"input_ids": [number] * 10}] * 10)
    (source,) = tokenbale.convert(tmp_path / "many", tmp_path / "out", max_tokens=150).sources
    assert source["is_whole"] is False
    assert "| at least 200 | 150 | 100.0% | under 1 |" in (tmp_path / "out" / "README.md").read_text()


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


def with_feature(path, feature, values=(0, 1)):
    stated = json.dumps({"info": {"features": {"label": feature}}}) if feature else "{}"
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"input_ids": [[1], [2]], "label": values}, metadata={"huggingface": stated}), path)
    return path


LABEL = {"names": ["no", "yes"], "_type": "ClassLabel"}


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


@pytest.mark.parametrize("kind", ["BertProcessing", "TemplateProcessing"])
def test_only_the_separators_of_a_post_processor_leave_the_text(kind, tmp_path):
    document = tokenizer_document("WordLevel", added=["[MASK]"])
    bos, eos, mask = (
        next(item["id"] for item in document["added_tokens"] if item["content"] == name)
        for name in ("<|startoftext|>", "<|endoftext|>", "[MASK]")
    )
    edges = {"cls": ["<|startoftext|>", bos], "sep": ["<|endoftext|>", eos]}
    single = [{"SpecialToken": {"id": name, "type_id": 0}} for name, _ in edges.values()]
    single.insert(1, {"Sequence": {"id": "A", "type_id": 0}})
    specials = {name: {"id": name, "ids": [number], "tokens": [name]} for name, number in edges.values()}
    template = {
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": specials,
    }
    processor = {"type": kind, **(edges if kind == "BertProcessing" else template)}
    (tmp_path / "old.json").write_text(json.dumps(document | {"post_processor": processor}))
    word = document["model"]["vocab"]["is"]
    source, new = (
        write_parquet(tmp_path / "ids", [[bos, word, eos], [mask, word, mask]]),
        write_tokenizer(tmp_path / "new"),
    )
    tokenbale.convert(source, tmp_path / "out", from_tokenizer=tmp_path / "old.json", tokenizer=new, eos="none")
    assert read_rows(tmp_path / "out") == reference_ids(new, ["is", "[MASK] is [MASK]"])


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
