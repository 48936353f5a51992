"""litdata's, nanoGPT's and OLMo-core's files keep every row, and damage to them is found."""

import pytest

import tokenbale
from support.corpora import random_documents, read_rows, write_parquet

DOCUMENTS = [*random_documents(60), [], [7]]
FILES = [
    ("litdata", "*.bin"),
    ("litdata", "index.json"),
    ("nanogpt", "*.bin"),
    ("nanogpt", "*.ends"),
    ("olmo", "*.npy"),
    ("olmo", "*.csv.gz"),
]


def written(to, tmp_path):
    source = write_parquet(tmp_path / "source", DOCUMENTS)
    sizes = {} if to == "nanogpt" else {"shard_size": 1500}
    tokenbale.convert(source, tmp_path / "out", to=to, workers=1, **sizes)
    return tmp_path / "out"


@pytest.mark.parametrize("to", ["litdata", "nanogpt", "olmo"])
def test_a_round_trip_keeps_the_digest_and_the_other_columns(to, tmp_path):
    out = written(to, tmp_path)
    report = tokenbale.convert(out, tmp_path / "back")
    assert report.digest == tokenbale.inspect(tmp_path / "source").digest
    assert read_rows(tmp_path / "back", column="id") == read_rows(tmp_path / "source", column="id")
    assert tokenbale.verify(out).findings == []
    (out / "tokenbale.json").unlink()
    assert read_rows(out) == DOCUMENTS


@pytest.mark.parametrize(("to", "pattern"), FILES)
@pytest.mark.parametrize("damage", ["cut", "missing"])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_verify_finds_a_cut_or_missing_file(to, pattern, damage, has_manifest, tmp_path):
    out = written(to, tmp_path)
    # A .bin alone is a sound nanoGPT dataset, so only the manifest can tell that its .ends file is missing.
    if not has_manifest and (pattern, damage) != ("*.ends", "missing"):
        (out / "tokenbale.json").unlink()
        (out / "README.md").unlink()
        for sidecar in out.rglob("*.sidecar"):
            sidecar.unlink()
        assert tokenbale.verify(out).ok
    victim = min(out.glob(pattern))
    if damage == "cut":
        victim.write_bytes(victim.read_bytes()[:-8])
    else:
        victim.unlink()
    report = tokenbale.verify(out)
    assert not report.ok
    assert victim.name.partition(".")[0] in str(report)


@pytest.mark.parametrize("to", ["litdata", "olmo"])
def test_an_append_adds_shards_that_the_formats_own_files_describe(to, tmp_path):
    out = written(to, tmp_path)
    tokenbale.convert(write_parquet(tmp_path / "more", [[1, 2, 3]]), out, append=True)
    assert tokenbale.verify(out).findings == []
    (out / "tokenbale.json").unlink()
    assert read_rows(out) == [*DOCUMENTS, [1, 2, 3]]
