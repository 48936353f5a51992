"""Each trainer's conventions, as literal values that were read in its source."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import tokenbale
from support.corpora import flat, random_documents, read_rows, read_table, write_jsonl, write_parquet
from support.tokenizers import sample_texts
from tokenbale.converters import formats, trainers

DOCUMENTS = random_documents(40, longest=12)


def objections(folder, trainer, **options):
    return tokenbale.inspect(folder, consumer=trainer, **options).consumer["objections"]


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", DOCUMENTS)


@pytest.fixture
def texts(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in sample_texts(20)))


@pytest.mark.parametrize("trainer", formats.TRAINERS)
def test_rows_that_are_packed_for_a_trainer_pass_its_check(trainer, texts, bpe, tmp_path):
    out = tmp_path / "out"
    report = tokenbale.pack(texts, out, tokenizer=bpe, length=8, holdout="validation=0.2", consumer=trainer)
    assert str(out) in "".join(report.usage)
    assert objections(out, trainer) == []
    assert not tokenbale.inspect(texts, consumer=trainer).ok


@pytest.mark.parametrize("trainer", formats.TRAINERS)
@pytest.mark.parametrize("options", [None, {"tail": "pad"}, {"strategy": "best-fit", "tail": "keep"}])
def test_a_writing_run_warns_of_every_problem_that_inspect_finds(trainer, options, source, tmp_path):
    out = tmp_path / "out"
    if options is None:
        report = tokenbale.convert(source, out, consumer=trainer)
    else:
        chosen = {"eos": 0, "bos": "none", "bos_at": "document", "strategy": "concat", **options}
        report = tokenbale.pack(source, out, length=16, consumer=trainer, **chosen)
    warned = [note.partition("correctly. ")[2] for note in report.notes if "will not read" in note]
    assert warned == objections(out, trainer)


@pytest.mark.parametrize(
    ("trainer", "column", "encoding", "compression"),
    [("llm-foundry", "tokens", "ndarray:int32", "zstd"), ("modernbert", "input_ids", "ndarray:int64", None)],
)
def test_mds_trainers_get_their_column_and_type(trainer, column, encoding, compression, source, tmp_path):
    tokenbale.convert(source, tmp_path / "out", consumer=trainer, drop_columns="id")
    (shard,) = json.loads((tmp_path / "out" / "index.json").read_text())["shards"]
    assert (shard["column_names"], shard["column_encodings"]) == ([column], [encoding])
    assert (shard["compression"] or "").partition(":")[0] == (compression or "")


def test_the_mds_reference_suits_neither_llm_foundry_nor_modernbert(shared):
    reference = shared / "reference" / "mds"
    assert "in 'tokens', and they are in 'input_ids'" in " ".join(objections(reference, "llm-foundry"))
    assert "uint16" in " ".join(objections(reference, "modernbert"))
    assert "compressed" in " ".join(objections(reference, "modernbert"))


def test_modernbert_gets_a_note_when_documents_lack_their_first_token(texts, bpe, tmp_path):
    def notes(name, bos):
        return " ".join(tokenbale.convert(texts, tmp_path / name, consumer="modernbert", tokenizer=bpe, bos=bos).notes)

    assert "[CLS]" in notes("without", "none")
    assert "[CLS]" not in notes("with", "auto")


@pytest.mark.parametrize("trainer", ["nanotron", "saelens"])
def test_a_trainer_that_loads_the_tokenizer_by_name_needs_a_name_that_can_be_loaded(trainer, texts, bpe, tmp_path):
    report = tokenbale.pack(texts, tmp_path / "folder", consumer=trainer, tokenizer=bpe, length=8)
    assert "'bpe' is no Hub id" in " ".join(report.notes)
    file = tmp_path / "mine.json"
    file.write_bytes((bpe / "tokenizer.json").read_bytes())
    tokenbale.pack(texts, tmp_path / "file", consumer=trainer, tokenizer=file, length=8, bos=1, eos=0)
    assert "'mine.json' is no Hub id or folder" in " ".join(objections(tmp_path / "file", trainer))


def test_nanotrons_windows_are_the_packed_rows(source, tmp_path):
    out = tmp_path / "out"
    report = tokenbale.pack(source, out, consumer="nanotron", strategy="best-fit", length=16, eos=0)
    sequence_length = yaml.safe_load("\n".join(report.usage))["tokens"]["sequence_length"]
    # datatrove's DatatroveFileDataset reads item i from byte i * token_size * (seq_len + 1).
    windows = np.fromfile(out / "00000.ds", np.uint16).reshape(-1, sequence_length + 1)
    assert (sequence_length, windows.tolist()) == (15, read_rows(out))


def test_nanotron_objects_to_uneven_rows_and_to_an_unknown_tokenizer(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", to="datatrove", strategy="best-fit", tail="keep", length=16, eos=0)
    unknown, uneven = objections(tmp_path / "out", "nanotron")
    assert "none is named" in unknown
    assert "drift" in uneven


def test_saelens_objects_to_any_config_but_the_first(source, tmp_path):
    for name in ("first", "second"):
        report = tokenbale.pack(source, tmp_path / "out", consumer="saelens", bos=0, length=8, config=name)
    assert "default config" in " ".join(report.notes)
    assert objections(tmp_path / "out", "saelens") == []
    assert "default config" in objections(tmp_path / "out", "saelens", input_config="second")[0]


@pytest.mark.parametrize(("mask", "is_obeyed"), [("labels", True), ("completion_mask", False), ("loss_mask", False)])
def test_trl_objects_to_a_mask_that_it_would_ignore(mask, is_obeyed, tmp_path):
    pq.write_table(pa.table({"input_ids": [[0, 1], [0, 1, 1]], mask: [[0, 1], [0, 1, 1]]}), tmp_path / "a.parquet")
    expected = [] if is_obeyed else [f"It ignores the column {mask!r}, so it would train on every token."]
    assert objections(tmp_path / "a.parquet", "trl") == expected


def test_trl_gets_the_lengths_of_the_documents_in_concatenated_rows(source, tmp_path):
    tokenbale.pack(source, tmp_path / "out", consumer="trl", strategy="concat", length=16, eos=0)
    assert {sum(lengths) for lengths in read_rows(tmp_path / "out", column="seq_lengths")} == {16}
    assert objections(tmp_path / "out", "trl") == []


def test_nanogpt_gets_one_file_of_uint16_for_each_split(source, small_parts, tmp_path):
    out = tmp_path / "out"
    tokenbale.convert(source, out, consumer="nanogpt", holdout="validation=0.25", eos=50256, workers=2)
    assert sorted(path.name for path in out.glob("*.bin")) == ["train.bin", "val.bin"]
    for name, split in (("train.bin", "train"), ("val.bin", "validation")):
        assert np.memmap(out / name, dtype=np.uint16, mode="r").tolist() == flat(read_rows(out, split))
    assert sorted(read_rows(out)) == sorted([*document, 50256] for document in DOCUMENTS)


def test_nanogpt_objects_to_a_missing_val_file_and_to_ids_past_its_vocabulary(tmp_path):
    np.arange(50_000, 50_305, dtype=np.uint16).tofile(tmp_path / "train.bin")
    missing, too_large = objections(tmp_path, "nanogpt")
    assert "val.bin" in missing
    assert "50,304" in too_large
    np.arange(100, 200, dtype=np.uint16).tofile(tmp_path / "val.bin")
    (tmp_path / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 60_000}))
    assert objections(tmp_path, "nanogpt") == []


def test_nanogpt_refuses_ids_that_do_not_fit_uint16(tmp_path):
    source = write_parquet(tmp_path / "wide", [[1, 65_536]], dtype="int32")
    with pytest.raises(tokenbale.TokenbaleError, match="uint16"):
        tokenbale.convert(source, tmp_path / "out", consumer="nanogpt")


def test_olmo_objects_to_a_numpy_header(tmp_path):
    np.save(tmp_path / "ids.npy", np.arange(100, dtype=np.uint16))
    assert "NumPy header" in objections(tmp_path, "olmo")[0]


def test_every_choice_of_the_option_is_a_trainer_that_writes_a_known_format():
    for name in formats.TRAINERS:
        assert trainers.get(name).formats[0] in formats.writable()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"strategy": "best-fit"}, {"strategy": "single", "tail": "pad"}]
)
def test_nanogpt_gets_one_file_from_a_plan_of_many_jobs(options, small_parts, tmp_path):
    source = write_parquet(tmp_path / "in", random_documents(400, longest=12))
    tokenbale.pack(source, tmp_path / "plain", length=16, eos=0, **options)
    tokenbale.pack(source, tmp_path / "out", length=16, eos=0, consumer="nanogpt", **options)
    assert [path.name for path in (tmp_path / "out").glob("*.bin")] == ["train.bin"]
    assert np.fromfile(tmp_path / "out" / "train.bin", np.uint16).tolist() == flat(read_rows(tmp_path / "plain"))
    for name in ("plain", "out"):
        tokenbale.unpack(tmp_path / name, tmp_path / f"{name}-back")
    assert read_table(tmp_path / "out-back").to_pylist() == read_table(tmp_path / "plain-back").to_pylist()


def test_an_append_to_nanogpts_files_is_refused(source, tmp_path):
    tokenbale.convert(source, tmp_path / "out", consumer="nanogpt")
    with pytest.raises(tokenbale.UsageError, match="one file for each split"):
        tokenbale.convert(write_parquet(tmp_path / "more", [[1]]), tmp_path / "out", append=True)


def test_two_splits_never_share_nanogpts_val_file(source, tmp_path):
    with pytest.raises(tokenbale.UsageError, match=r"both become val\.bin"):
        tokenbale.convert(source, tmp_path / "out", consumer="nanogpt", holdout=["val=0.3", "validation=0.3"])
    assert not list(tmp_path.glob("out/*.bin"))


def test_trl_is_not_given_padding_in_silence(tmp_path):
    rows = [{"input_ids": [3, 4, 0], "attention_mask": [1, 1, 0], "labels": [3, 4, 0]}]
    kept = tokenbale.convert(rows, tmp_path / "kept", consumer="trl")
    assert any("ignores the column 'attention_mask'" in note for note in kept.notes)
    assert not tokenbale.pack(rows, tmp_path / "packed", consumer="trl", eos=1).notes
    assert read_rows(tmp_path / "packed") == [[3, 4, 1]]


IDS = [3, 4, 5]
WRONG_FOR_TRL = {
    "long seq_lengths": ({"seq_lengths": [[2, 2]]}, "add up to the length of the row. That is not so in 1 row."),
    "short seq_lengths": ({"seq_lengths": [[2]]}, "That is not so in 1 row."),
    "empty segment": ({"seq_lengths": [[3, 0]]}, "That is not so in 1 row."),
    "scalar seq_lengths": ({"seq_lengths": [3]}, "the column holds int64"),
    "null labels": ({"input_ids": [IDS, IDS], "labels": [IDS, None]}, "missing or left over in 1 row"),
    "a null label": ({"labels": [[3, None, 5]]}, "missing or left over in 1 row"),
    "float labels": ({"labels": [[3.0, 4.0, 5.5]]}, "in the column 'labels', and the column holds"),
    "string labels": ({"labels": [["a"]]}, "in the column 'labels', and the column holds"),
    "scalar labels": ({"labels": [1]}, "in the column 'labels', and the column holds int64"),
    "short mask": ({"assistant_masks": [[0, 1]]}, "'assistant_masks'. Some are missing or left over in 1 row"),
    "empty row": ({"input_ids": [[], [3]]}, "a row without ids"),
    "padding": ({"attention_mask": [[1, 1, 0]]}, "ignores the column 'attention_mask'"),
    "left padding": ({"attention_mask": [[0, 1, 1]], "labels": [[-100, 4, 5]]}, "ignores the column 'attention_mask'"),
    "shifted labels": ({"labels": [[4, 5, -100]]}, "it would find 2 other labels"),
    "-1 for -100": ({"labels": [[-100, -1, 5]]}, "it would find 1 other label."),
    "overruled mask": ({"labels": [IDS], "assistant_masks": [[0, 1, 1]]}, "train on 1 token that another loss mask"),
}


@pytest.mark.parametrize(("columns", "problem"), WRONG_FOR_TRL.values(), ids=WRONG_FOR_TRL)
def test_what_trl_would_misread_fails_and_is_never_written_in_silence(columns, problem, tmp_path):
    pq.write_table(pa.table({"input_ids": [IDS], **columns}), file := tmp_path / "rows.parquet")
    (objection,) = objections(file, "trl")
    assert problem in objection
    for verb, options in ((tokenbale.convert, {}), (tokenbale.pack, {"eos": "none"})):
        try:
            report = verb(file, out := tmp_path / verb.__name__, consumer="trl", **options)
        except tokenbale.TokenbaleError:
            continue
        warned = [note.partition("correctly. ")[2] for note in report.notes if "will not read" in note]
        assert warned == objections(out, "trl")


@pytest.mark.parametrize(
    "columns",
    [
        {"labels": [[-100, 4, 5]], "seq_lengths": [[1, 2]], "attention_mask": [[1, 1, 1]]},
        {"labels": [[3, 4, -100]], "attention_mask": [[1, 1, 0]]},
        {"assistant_masks": [[False, True, True]]},
    ],
)
def test_what_trl_reads_correctly_passes(columns, tmp_path):
    pq.write_table(pa.table({"input_ids": [IDS], **columns}), tmp_path / "rows.parquet")
    assert objections(tmp_path, "trl") == []


def test_the_advice_on_rows_without_ids_works(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", [{"input_ids": IDS}, {"input_ids": []}])
    assert '--where "num_tokens > 0"' in objections(file, "trl")[0]
    tokenbale.convert(file, tmp_path / "out", where="num_tokens > 0")
    assert objections(tmp_path / "out", "trl") == []


def test_labels_that_some_lines_lack_fail_for_trl(tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", [{"input_ids": IDS}, {"input_ids": IDS, "labels": IDS}])
    assert "missing or left over in 1 row" in objections(file, "trl")[0]


@pytest.mark.parametrize(("trainer", "fails"), [("saelens", True), ("llm-foundry", True), ("modernbert", False)])
def test_other_trainers_are_not_given_padding_in_silence(trainer, fails, tmp_path):
    rows = [{"input_ids": [3, 4, 0], "attention_mask": [1, 1, 0]}]
    report = tokenbale.convert(rows, tmp_path / "out", consumer=trainer)
    assert any("ignores the column 'attention_mask'" in note for note in report.notes) == fails
    assert len(objections(tmp_path / "out", trainer)) == fails
    tokenbale.pack(rows, tmp_path / "packed", consumer=trainer, length=2, eos="none", bos="none")
    assert (tokenbale.inspect(tmp_path / "packed").tokens, objections(tmp_path / "packed", trainer)) == (2, [])


def test_trl_is_not_given_shifted_labels_in_silence(tmp_path):
    rows = [{"input_ids": [3, 4, 5], "labels": [4, 5, -100]}]
    report = tokenbale.pack(rows, tmp_path / "out", consumer="trl", eos="none")
    assert any("trl shifts the labels itself" in note for note in report.notes)
