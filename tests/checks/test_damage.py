import json
import random
import shutil

import pytest

import tokenbale
from support import damage
from support.corpora import (
    FORMATS,
    flat,
    published,
    random_documents,
    read_rows,
    read_table,
    run_command,
    write_parquet,
)
from support.damage import CASES, EOS, cut, documents, shard
from tokenbale import DataError, UsageError

OURS = {
    "raw": {"to": "mds", "compression": "none", "shard_size": 6300},
    "zstd": {"to": "mds", "shard_size": 6300},
    "megatron": {"to": "megatron", "shard_size": 13_000},
    "parquet": {"shard_size": 13_000, "dtype": "int32", "drop_columns": "id"},
}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    damage.write_with_other_writers(folder := tmp_path_factory.mktemp("theirs"))
    return folder


@pytest.fixture
def copy(theirs, tmp_path):
    return lambda kind: shutil.copytree(theirs / kind, tmp_path / kind)


def assert_refused_everywhere(folder, tmp_path):
    with pytest.raises(DataError):
        tokenbale.pack(folder, tmp_path / "out", eos=EOS, length=8)
    with pytest.raises(DataError):
        tokenbale.convert(folder, tmp_path / "out")
    for streaming in (False, True):
        with pytest.raises(DataError):
            list(tokenbale.load(folder, split="train", streaming=streaming))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", OURS)
def test_undamaged_controls_are_sound(kind, theirs):
    report = tokenbale.verify(theirs / kind)
    assert (report.ok, report.warnings, read_rows(theirs / kind)) == (True, [], documents())


@pytest.mark.parametrize("case", [case for case in CASES if case.detectable], ids=lambda case: case.name)
def test_damage_is_caught_in_other_writers_files(case, copy, tmp_path):
    culprit = case.do(folder := copy(case.kind))
    before = published(tmp_path)
    findings = tokenbale.verify(folder).findings
    named = [item for item in findings if item["file"].startswith(str(culprit).removesuffix(".idx"))]
    assert named, findings
    assert case.row in (None, named[0]["row"])
    assert_refused_everywhere(folder, tmp_path)
    assert published(tmp_path) == before


@pytest.mark.parametrize("case", [case for case in CASES if not case.detectable], ids=lambda case: case.name)
def test_damage_that_needs_checksums_is_caught_in_our_files(case, theirs, tmp_path):
    tokenbale.convert(theirs / "raw", folder := tmp_path / "ours", **OURS[case.kind])
    culprit = case.do(folder)
    assert str(culprit) in [item["file"] for item in tokenbale.verify(folder).findings]
    assert_refused_everywhere(folder, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("to", FORMATS)
def test_any_flipped_bit_in_any_file_of_ours_is_found(to, tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(30))
    tokenbale.convert(source, tmp_path / "documents", to=to)
    tokenbale.pack(source, tmp_path / "packed", to=to, eos=EOS, length=16)
    pick = random.Random(0)
    for folder in (tmp_path / "documents", tmp_path / "packed"):
        for name, data in published(folder).items():
            for _ in range(0 if name == "README.md" else 6):
                damage.flip(folder / name, pick.randrange(len(data)), pick.randrange(8))
                assert not tokenbale.verify(folder).ok, name
                (folder / name).write_bytes(data)
        assert tokenbale.verify(folder).ok


def test_every_finding_is_listed_and_the_command_exits_with_1(copy):
    folder = copy("raw")
    cut(shard(folder, 0), 10)
    shutil.copy(shard(folder, 2), folder / "shard.00099.mds")
    shard(folder, 1).unlink()
    done = run_command("verify", folder, "--quick", "--json")
    files = {item["file"].rpartition("/")[2]: item["row"] for item in json.loads(done.stdout)["findings"]}
    rows = len(damage.sample_offsets(shard(folder, 0))) - 1
    assert (done.returncode, files) == (
        1,
        {"shard.00000.mds": rows - 1, "shard.00001.mds": None, "shard.00099.mds": None},
    )


@pytest.mark.parametrize(
    ("warning", "change"),
    [
        ("separator", lambda rows: rows),
        ("oubled", lambda rows: [[*row, EOS, EOS] for row in rows]),
        ("Wrong width", lambda rows: [flat([token, 0] for token in [*row, EOS]) for row in rows]),
        ("Repeated shard", lambda rows: [[*row, EOS] for row in rows] * 2),
    ],
)
def test_likely_mistakes_are_warned_of(warning, change, tmp_path):
    report = tokenbale.verify(write_parquet(tmp_path / "rows", change(random_documents(100)), files=2))
    assert report.ok
    assert warning in " ".join(report.warnings)


def test_ids_are_held_against_the_vocabulary(bpe, tmp_path):
    source = write_parquet(tmp_path / "rows", [[1, 2], [3, 60_000]])
    assert [(item["row"], "60000" in item["problem"]) for item in tokenbale.verify(source, tokenizer=bpe).findings] == [
        (1, True)
    ]
    with pytest.raises(DataError, match="row 1: id 60000 is outside the vocabulary"):
        tokenbale.pack(source, tmp_path / "out", tokenizer=bpe, length=2)
    tokenbale.convert(write_parquet(tmp_path / "sound", [[1, 2]]), tmp_path / "out", tokenizer=bpe)
    assert "Special-token" not in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize("kind", ["raw", "zstd"])
def test_repair_rebuilds_a_lost_index_and_lists_a_halved_shard(kind, copy, theirs, tmp_path):
    (folder := copy(kind)).joinpath("index.json").unlink()
    with pytest.raises(DataError, match="tokenbale repair"):
        tokenbale.convert(folder, tmp_path / "out")
    assert tokenbale.repair(folder, tmp_path / "whole").lost == []
    assert read_table(tmp_path / "whole").equals(read_table(theirs / kind))
    last = cut(shard(folder, 3), shard(folder, 3).stat().st_size // 2)
    before = published(folder)
    report = tokenbale.repair(folder, tmp_path / "saved")
    (loss,) = report.lost
    assert (loss["file"], report.format, published(folder)) == (last.name, "mds", before)
    kept = [int(name) for name in read_rows(tmp_path / "saved", column="id")]
    assert read_rows(tmp_path / "saved") == [documents()[number] for number in kept]
    assert kind == "zstd" or (loss["first_row"] > 0 and len(kept) + loss["rows"] == damage.ROWS)


def test_repair_drops_only_the_rows_with_broken_offsets(copy, tmp_path):
    damage.CASES[6].do(folder := copy("raw"))
    report = tokenbale.repair(folder, tmp_path / "saved")
    assert [(loss["first_row"], loss["rows"]) for loss in report.lost] == [(2, 3)]
    assert report.rows == damage.ROWS - 3


def test_repair_saves_the_whole_rows_of_a_cut_bin_and_rebuilds_a_lost_idx(copy, tmp_path):
    cut(shard(folder := copy("megatron"), 0), 1000)
    report = tokenbale.repair(folder, tmp_path / "a")
    assert [(loss["file"], loss["first_row"], loss["rows"]) for loss in report.lost] == [("part0.bin", 72, 8)]
    (folder / "part0.idx").unlink()
    with pytest.raises(UsageError, match="--eos ID and --input-dtype"):
        tokenbale.repair(folder, tmp_path / "b")
    assert "its last 12 ids" in str(tokenbale.repair(folder, tmp_path / "b", eos=EOS, input_dtype="uint16"))
    assert read_rows(tmp_path / "a") == read_rows(tmp_path / "b") == documents()[:72] + documents()[80:]


@pytest.mark.parametrize("kind", OURS)
def test_repair_never_keeps_rows_of_ours_that_fail_their_hash(kind, theirs, tmp_path):
    tokenbale.convert(theirs / "raw", folder := tmp_path / "ours", **OURS[kind])
    damage.flip(shard(folder, 0), shard(folder, 0).stat().st_size // 2)
    (loss,) = tokenbale.repair(folder, tmp_path / "saved").lost
    assert read_rows(tmp_path / "saved") == documents()[loss["rows"] :]


def test_repair_speaks_of_saved_rows_only_where_it_saves_some(theirs, tmp_path):
    tokenbale.convert(theirs / "raw", folder := tmp_path / "ours", to="datatrove", shard_size=13_000)
    cut(folder / "00000.ds", 10)
    (loss,) = tokenbale.repair(folder, tmp_path / "saved").lost
    assert read_rows(tmp_path / "saved") == documents()[loss["rows"] :]


def test_a_padded_tail_does_not_become_tokens_after_a_repair(theirs, tmp_path):
    tokenbale.pack(theirs / "raw", folder := tmp_path / "ours", eos=EOS, length=99, tail="pad", shard_size=13_000)
    shard(folder, 0).unlink()
    tokenbale.repair(folder, tmp_path / "saved")
    with pytest.raises(UsageError, match="padding whose place is not recorded"):
        tokenbale.pack(tmp_path / "saved", tmp_path / "out", length=8)
