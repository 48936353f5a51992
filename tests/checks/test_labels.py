"""`verify` checks that labels line up with the ids, and `inspect --row` shows which tokens they train."""

import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import random_documents, write_jsonl
from support.tokenizers import reference_ids, write_tokenizer
from tokenbale._model.manifest import read_manifest

IDS = [[11, 12, 13, 14], [21, 22, 23], [31, 32, 33]]
LABELS = [[-100, -100, 13, 14], [-100, 22, 23], [31, -100, 33]]
SHIFTED = [[-100, 13, 14, -100], [22, 23, 99], [32, -100, -100]]


def table(folder, ids=IDS, **columns):
    pq.write_table(pa.table({"input_ids": ids, **columns}), folder / "rows.parquet")
    return folder / "rows.parquet"


def faults(report):
    return [(finding["row"], finding["problem"]) for finding in report.findings]


def test_labels_that_line_up_are_sound_and_counted(tmp_path):
    file = table(tmp_path, labels=LABELS)
    report = tokenbale.verify(file)
    assert (report.ok, report.warnings, tokenbale.inspect(file).trained_tokens) == (True, [], 6)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ([-100, 22], "column 'labels' has 2 values, and the row has 3 tokens"),
        (None, "column 'labels' has 0 values, and the row has 3 tokens"),
        ([-100, 22, 7], "the label at position 2 is 7, which is neither -100 nor the token's id, 23"),
        ([22, 23, -100], "the label at position 0 is 22, which is neither -100 nor the token's id, 21"),
        ([-100, None, 23], "the label at position 1 is -1, which is neither -100 nor the token's id, 22"),
    ],
)
def test_one_wrong_row_is_named(row, problem, tmp_path):
    file = table(tmp_path, labels=[LABELS[0], row, LABELS[2]])
    assert faults(tokenbale.verify(file)) == [(1, problem)]
    assert tokenbale.verify(file, drop_columns="labels").ok


def test_a_wrong_last_label_alone_is_not_taken_for_a_shift(tmp_path):
    assert len(tokenbale.verify(table(tmp_path, [[1, 2, 3]], labels=[[-100, -100, 9]])).findings) == 1


def test_a_mask_of_another_length_is_named_by_its_line(tmp_path):
    rows = [{"input_ids": [1, 2], "loss_mask": [0, 1]}, {"input_ids": [1, 2], "loss_mask": [1]}]
    (finding,) = tokenbale.verify(write_jsonl(tmp_path / "rows.jsonl", rows)).findings
    assert (finding["line"], finding["problem"]) == (2, "column 'loss_mask' has 1 value, and the row has 2 tokens")


def test_shifted_labels_are_a_warning_and_are_checked_against_the_next_id(tmp_path):
    report = tokenbale.verify(table(tmp_path, labels=SHIFTED))
    assert (report.ok, [warning[:14] for warning in report.warnings]) == (True, ["Shifted labels"])
    assert tokenbale.inspect(tmp_path, row=0).row["trained"] == [[2, 4]]
    report = tokenbale.verify(table(tmp_path, labels=[*SHIFTED[:2], [32, 5, -100]]))
    assert faults(report) == [(2, "the label at position 1 is 5, which is neither -100 nor the next token's id, 33")]


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_rows_that_were_spoilt_are_found(seed, tmp_path, small_parts):
    chance, ids = random.Random(seed), random_documents(80, seed=seed)
    labels = [[chance.choice([token, -100]) for token in row] for row in ids]
    spoilt = sorted(chance.sample(range(80), 9))
    for row in spoilt:
        if chance.random() < 0.5:
            labels[row].pop()
        else:
            labels[row][chance.randrange(len(ids[row]))] = 60_000
    pq.write_table(pa.table({"input_ids": ids, "labels": labels}), tmp_path / "rows.parquet", row_group_size=7)
    assert sorted(finding["row"] for finding in tokenbale.verify(tmp_path).findings) == spoilt


def test_many_wrong_rows_are_counted(tmp_path):
    report = tokenbale.verify(table(tmp_path, [[1, 2]] * 30, labels=[[7, 7]] * 30))
    assert faults(report)[20:] == [(None, "labels do not match the token ids in 10 more rows")]


@pytest.mark.parametrize(("listed", "is_right"), [(6, True), (7, False)])
def test_the_manifests_count_of_trained_tokens_is_checked(listed, is_right, tmp_path):
    tokenbale.convert(table(tmp_path, labels=LABELS), folder := tmp_path / "ours")
    manifest = read_manifest(str(folder))
    edited = manifest.with_config(replace(manifest.configs[0], trained_tokens=listed))
    (folder / "tokenbale.json").write_bytes(edited.dump())
    expected = [(None, "it lists 7 trained tokens, and the labels and masks of the rows give 6")]
    assert faults(tokenbale.verify(folder)) == ([] if is_right else expected)


@pytest.mark.parametrize(
    "columns",
    [
        {"labels": [[-100, 12, 13, -100]]},
        {"loss": [[False, True, True, False]]},
        {"loss_mask": [[0.0, 1.0, 1.0, 0.0]]},
        {"completion_mask": [[0, 1, 1, 1]], "assistant_masks": [[1, 1, 1, 0]]},
    ],
)
def test_the_trained_ids_are_in_brackets(columns, tmp_path):
    report = tokenbale.inspect(table(tmp_path, IDS[:1], **columns), row=0)
    assert report.row["trained"] == [[1, 3]]
    assert "4 ids: 11 [[12 13]] 14\n" in str(report)


def chat(folder, family, prompt, answer):
    tokenizer = write_tokenizer(folder / "tokenizer", family)
    prompt, answer = reference_ids(tokenizer, [prompt, answer])
    return table(folder, [prompt + answer], labels=[[-100] * len(prompt) + answer]), tokenizer


@pytest.mark.parametrize(("family", "answer"), [("BPE", " the water"), ("WordPiece", "the water")])
def test_the_trained_text_is_in_brackets(family, answer, tmp_path):
    file, tokenizer = chat(tmp_path, family, "what is", answer)
    assert "what is[[ the water]]" in str(tokenbale.inspect(file, row=0, tokenizer=tokenizer))


def test_on_a_terminal_the_only_control_codes_are_our_colours(tmp_path, monkeypatch):
    file, tokenizer = chat(tmp_path, "BPE", "\x1b[2J\n", "yes\x1b[0m\nno")
    monkeypatch.setattr("tokenbale._base.terminal.has_colour", lambda: True)
    lines = [line.strip() for line in str(tokenbale.inspect(file, row=0, tokenizer=tokenizer)).split("\n")]
    assert lines[-3:] == [r"\x1b[2J\n", "\x1b[4;32myes\\x1b[0m\\n\x1b[0m", "\x1b[4;32mno\x1b[0m"]


def test_seq_lengths_must_fit_in_their_row(tmp_path):
    file = table(tmp_path, seq_lengths=[[1, 2], [2, 2], [4, -1]])
    assert faults(tokenbale.verify(file)) == [
        (1, "its seq_lengths add up to 4, and the row has 3 tokens"),
        (2, "one of its seq_lengths is negative or null"),
    ]
    assert tokenbale.verify(file, drop_columns="seq_lengths").ok
