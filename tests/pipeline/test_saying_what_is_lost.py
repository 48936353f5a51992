"""A run says when it forgets boundaries or drops a whole addition, and a dry run counts as the run does."""

import pytest

import tokenbale
from support.corpora import published, read_rows, write_jsonl, write_parquet


def notes_with(report, words):
    return [note for note in report.notes if words in note]


def test_packing_says_that_it_forgets_resets_of_position_ids(tmp_path):
    rows = [[5, 6, 9, 7, 9], [5, 6, 7, 9], [5, 9, 0, 0], [7, 9]]
    positions = [[0, 1, 2, 0, 1], [0, 1, 2, 3], [0, 1, 0, 0], [0, 1]]  # the third row ends in padding
    source = write_parquet(tmp_path / "source", rows, position_ids=positions)
    (note,) = notes_with(tokenbale.pack(source, tmp_path / "out", eos=9, length=8, tail="keep"), "several documents")
    assert note.startswith("source has 1 row with several documents, as its position_ids show.")
    assert not notes_with(tokenbale.convert(source, tmp_path / "copy"), "several documents")
    assert read_rows(tmp_path / "copy", column="position_ids") == positions
    assert not notes_with(tokenbale.unpack(source, tmp_path / "split", eos=9), "several documents")
    assert read_rows(tmp_path / "split")[:2] == [[5, 6, 9], [7, 9]]


@pytest.mark.parametrize("options", [{"input_rows": "documents"}, {}])
def test_packing_says_that_it_forgets_seq_lengths(tmp_path, options):
    source = write_parquet(tmp_path / "source", [[5, 6, 9, 7, 9], [5, 9]], seq_lengths=[[3, 2], [2]])
    report = tokenbale.pack(source, tmp_path / "out", eos=9, length=8, tail="keep", **options)
    (note,) = notes_with(report, "several documents")
    assert note.startswith("source has 1 row with several documents, as its seq_lengths show.")
    assert not notes_with(tokenbale.unpack(source, tmp_path / "split"), "several documents")


def test_an_addition_that_fills_no_row_says_that_it_is_lost(tmp_path):
    def night(number, ids, **options):
        write_jsonl(tmp_path / f"nights/{number}.jsonl", [{"input_ids": ids}])
        return tokenbale.pack(tmp_path / "nights", tmp_path / "out", eos=9, length=4, **options)

    night(0, [1, 2, 3], append=True)
    for dry_run in (True, False):
        (note,) = notes_with(night(1, [4, 5], append=True, dry_run=dry_run), "too few for one row")
        assert note.startswith("The split 'train' got only 3 new tokens")
        assert note.endswith("with --overwrite and --tail pad or --tail keep.")
    assert not notes_with(night(2, [6, 7, 8, 1], append=True), "too few for one row")
    night(3, [2], overwrite=True, tail="keep")
    assert read_rows(tmp_path / "out") == [[1, 2, 3, 9], [4, 5, 9, 6], [7, 8, 1, 9], [2, 9]]


@pytest.mark.parametrize(
    ("verb", "options", "trained"),
    [
        ("convert", {}, 3),
        ("convert", {"to": "datatrove"}, 3),
        ("convert", {"drop_columns": "labels"}, None),
        ("pack", {"eos": 9, "length": 8, "tail": "pad"}, 4),
        ("pack", {"eos": 9, "length": 4, "strategy": "concat", "tail": "drop"}, 3),
    ],
)
def test_a_dry_run_counts_the_trained_tokens_of_labels(tmp_path, verb, options, trained):
    source = write_parquet(tmp_path / "source", [[3, 4, 5], [6, 7]], labels=[[-100, 4, 5], [6, -100]])
    for dry_run in (True, False):
        report = getattr(tokenbale, verb)(source, tmp_path / "out", dry_run=dry_run, **options)
        assert report.trained_tokens == trained


def test_overwriting_replaces_a_shard_whatever_became_of_it(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2], [3]])
    tokenbale.convert(source, tmp_path / "out")
    sound = published(tmp_path / "out")
    (shard,) = (tmp_path / "out/data").iterdir()
    shard.write_bytes(b"damaged, or saved here by the user")
    assert shard.name in str(tokenbale.verify(tmp_path / "out"))
    tokenbale.convert(source, tmp_path / "out", overwrite=True)
    assert published(tmp_path / "out") == sound


def test_a_format_without_positions_says_that_their_boundaries_are_lost(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6, 7, 8], [5]], position_ids=[[0, 1, 0, 1], [0]])
    (note,) = notes_with(tokenbale.pack(source, tmp_path / "out", to="megatron", eos=9, length=4), "position_ids")
    assert note.endswith("If it marked several documents inside a row, those boundaries are lost.")


@pytest.mark.parametrize("is_parsed", [False, True])
@pytest.mark.parametrize(("mask", "count"), [([1, 1, 0], 1), ([1, 1, 1], 0)])
def test_dropping_an_attention_mask_says_that_its_padding_stays(tmp_path, is_parsed, mask, count):
    if is_parsed:
        source = write_jsonl(tmp_path / "source.jsonl", [{"input_ids": [5, 6, 0], "attention_mask": mask}])
    else:
        source = write_parquet(tmp_path / "source", [[5, 6, 0]], attention_mask=[mask])
    report = tokenbale.pack(source, tmp_path / "out", eos=9, length=4, drop_columns="attention_mask")
    assert read_rows(tmp_path / "out") == [[5, 6, 0, 9]]
    assert len(notes_with(report, "the padding was kept, as ordinary tokens")) == count


def test_the_first_fix_for_a_format_without_attention_masks_removes_the_padding(tmp_path):
    source = write_parquet(tmp_path / "source", [[5, 6, 0], [0, 0, 7]], attention_mask=[[1, 1, 0], [0, 0, 1]])
    with pytest.raises(tokenbale.UsageError, match=r"files\. To remove the padding .* add --eos ID"):
        tokenbale.convert(source, tmp_path / "out", to="megatron")
    tokenbale.convert(source, tmp_path / "out", to="megatron", eos=9)
    assert read_rows(tmp_path / "out") == [[5, 6, 9], [7, 9]]


def test_shifted_labels_cannot_be_mixed_and_the_error_says_what_works(tmp_path):
    shifted = write_parquet(tmp_path / "shifted", [[5, 6]], labels=[[6, -100]])
    options = {"eos": 9, "length": 3}
    with pytest.raises(tokenbale.DataError, match="without sources that lack it"):
        tokenbale.pack([shifted, write_parquet(tmp_path / "plain", [[7, 8]])], tmp_path / "mixed", **options)
    tokenbale.pack(shifted, tmp_path / "out", **options)
    assert read_rows(tmp_path / "out", column="labels") == [[6, -100, -100]]
