"""Rows that a tokenizer padded to one length are searched and audited without their padding."""

import pytest

import tokenbale
from support.searching import write_rows

EOS, WIDTH = 9, 64
DOCUMENTS = [[*range(10, 10 + size), EOS] for size in (3, 20, 20, 8, 63, 30, 12, 15, 0)] + [[]]
PADDING = sum(WIDTH - len(row) for row in DOCUMENTS)


def write_padded(path, side, pad, yes=1, no=0):
    def padded(row, value):
        fill = [value] * (WIDTH - len(row))
        return fill + row if side == "left" else row + fill

    masks = [padded([yes] * len(row), no) for row in DOCUMENTS]
    return write_rows(path, [padded(row, pad) for row in DOCUMENTS], attention_mask=masks)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("pad", "flags"), [(0, (1, 0)), (EOS, (True, False))])
def test_masked_tokens_are_padding(side, pad, flags, tmp_path):
    source = write_padded(tmp_path / "padded.parquet", side, pad, *flags)
    report = tokenbale.audit(source, eos=EOS)
    assert (report.documents, report.text_tokens, report.padding["tokens"]) == (10, 171, PADDING)
    assert {name: report[name]["documents"] for name in report.findings} == {"duplicates": 2, "empty": 2, "tiny": 1}
    assert tokenbale.search(source, ids=[pad]).count == (9 if pad == EOS else 0)
    hit = tokenbale.search(source, ids=[11, 12]).hits[0]
    assert (hit["row"], hit["offset"]) == (0, 61 if side == "left" else 1)


def test_full_rows_with_a_mask_of_ones_are_still_packed(tmp_path):
    source = write_rows(tmp_path / "a.parquet", [[1, EOS, 2, EOS]] * 9, attention_mask=[[1] * 4] * 9)
    report = tokenbale.audit(source, eos=EOS)
    assert (report.documents, report.padding["tokens"]) == (18, 0)
    assert any("most copies and leaks of long documents are missed" in note for note in report.notes)
    assert tokenbale.search(source, ids=[2, EOS], eos=EOS, in_order=True).count == 9


def test_a_row_without_a_fitting_mask_counts_whole(tmp_path):
    source = write_rows(tmp_path / "a.parquet", [[1, 1], [1, 1, 1], [1, 1]], attention_mask=[None, [0], [0, 1]])
    assert [(hit["row"], hit["offset"]) for hit in tokenbale.search(source, ids=[1]).hits] == [
        (0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 1)
    ]  # fmt: skip


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_filters_of_convert_agree_with_the_audit_and_keep_the_padding(side, tmp_path):
    source, out = write_padded(tmp_path / "padded.parquet", side, 0), tmp_path / "out"
    options = {"drop_repetitive": True, "where": "num_tokens >= 8", "input_rows": "documents"}
    assert tokenbale.convert(source, out, **options).ledger["dropped_documents"] == {"filtered": 3}
    kept = [(len(row["input_ids"]), int(row["attention_mask"].sum())) for row in tokenbale.open_rows(out)]
    assert kept == [(WIDTH, len(row)) for row in DOCUMENTS if len(row) >= 8]
