import json
import os

import datasets
import pytest

import tokenbale
from support.corpora import (
    FORMATS,
    naive_pack,
    published,
    random_documents,
    read_rows,
    write_jsonl,
    write_parquet,
)
from support.hub import Hub
from support.paths import ROOT
from support.tokenizers import reference_ids, sample_texts, special_id
from tokenbale import DataError, UsageError
from tokenbale.builders import CorpusBuilder

EOS = 50256
SAMPLE = ROOT / "examples" / "mds"
both_ways = pytest.mark.parametrize("streaming", [False, True])


def ids(dataset):
    return [row["input_ids"] for row in dataset]


@both_ways
@pytest.mark.parametrize("to", FORMATS)
def test_every_format_loads_with_its_splits_and_columns(to, streaming, tmp_path):
    source = write_parquet(tmp_path / "source", random_documents(60))
    tokenbale.convert(source, tmp_path / "out", to=to, holdout="test=0.2", shard_size="1KB")
    loaded = tokenbale.load(tmp_path / "out", streaming=streaming)
    assert type(loaded) is (datasets.IterableDatasetDict if streaming else datasets.DatasetDict)
    assert {name: ids(split) for name, split in loaded.items()} == {
        s: read_rows(tmp_path / "out", s) for s in ("train", "test")
    }
    assert list(loaded["test"].features) == ["id", "input_ids"]


def test_every_golden_case_loads(shared):
    cases = {path: json.loads(path.read_text()) for path in sorted((shared / "golden").glob("*/expected.json"))}
    readable = {path: case for path, case in cases.items() if case["outcome"] == "read"}
    assert readable
    for path, case in readable.items():
        loaded = tokenbale.load(path.parent / case["source"], split="train", streaming=True)
        assert [row[case["column"] or "input_ids"] for row in loaded] == case["documents"], path


@both_ways
def test_named_configs(streaming):
    assert CorpusBuilder(SAMPLE).config_names == ("documents", "packed-1024", "daybook_0000", "daybook_0001")
    assert issubclass(CorpusBuilder, datasets.ArrowBasedBuilder)
    assert ids(tokenbale.load(SAMPLE, "daybook_0001", "train", streaming)) == read_rows(SAMPLE / "daybook_0001")
    for length in (1024, 77):
        packed = tokenbale.load(SAMPLE, f"packed-{length}", "train", streaming, eos=EOS)
        assert ids(packed) == naive_pack(read_rows(SAMPLE), length, EOS)
    with pytest.raises(UsageError, match=r"no config 'pakced'.*daybook_0000"):
        tokenbale.load(SAMPLE, "pakced")


def test_streaming_documents_writes_nothing_and_has_a_shard_for_each_part(tmp_path):
    before = published(SAMPLE)
    dataset = tokenbale.load(SAMPLE, split="train", streaming=True, cache_dir=tmp_path)
    assert (dataset.num_shards, ids(dataset)) == (4, read_rows(SAMPLE))
    assert (published(SAMPLE), [name for name in published(tmp_path) if not name.endswith(".lock")]) == (before, [])


def test_a_packed_config_caches_its_scan(tmp_path, monkeypatch):
    first = ids(tokenbale.load(SAMPLE, "packed-64", "train", True, eos=EOS, cache_dir=tmp_path))
    monkeypatch.setattr("tokenbale._pipeline.scan.scan._scan_part", lambda *arguments: 1 / 0)
    assert ids(tokenbale.load(SAMPLE, "packed-64", "train", True, eos=EOS, cache_dir=tmp_path)) == first


@pytest.mark.parametrize("options", [{"strategy": "best-fit"}, {"shuffle": True, "bos": 1, "bos_at": "row"}])
def test_packing_on_the_fly_equals_packing_to_disk(options, tmp_path):
    tokenbale.pack(SAMPLE, tmp_path / "out", length=128, eos=EOS, **options)
    assert ids(tokenbale.load(SAMPLE, "packed-128", "train", True, eos=EOS, **options)) == read_rows(tmp_path / "out")


def test_text_is_tokenized_on_the_fly(bpe, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ({"text": text} for text in sample_texts(20)))
    expected = naive_pack(reference_ids(bpe, sample_texts(20)), 16, special_id(bpe))
    assert ids(tokenbale.load(source, split="train", tokenizer=bpe, length=16)) == expected


def test_a_column_that_turns_up_late_is_never_lost_unseen(tmp_path):
    write_jsonl(tmp_path / "1.jsonl", [{"a": 1}])
    write_jsonl(tmp_path / "2.jsonl", [{"a": 2, "b": "x"}])
    assert tokenbale.load(tmp_path, split="train").to_dict() == {"a": [1, 2], "b": [None, "x"]}
    with pytest.raises(DataError, match="column 'b' that the first rows lack"):
        list(tokenbale.load(tmp_path, split="train", streaming=True))


@pytest.mark.parametrize("name", ["documents", "packed-4"])
def test_a_full_load_never_serves_stale_rows(name, tmp_path):
    for token in (1, 2):
        source = write_parquet(tmp_path / "source", [[token] * 3, [token] * 4], files=2)
        os.utime(source / "part-0.parquet", (token, token))  # some file systems keep coarse times
        loaded = tokenbale.load(source, name, "train", num_proc=2, **{"eos": 9} if name != "documents" else {})
        assert loaded[0]["input_ids"][0] == token


def test_a_stream_resumes_from_its_state():
    dataset = tokenbale.load(SAMPLE, "packed-256", "train", True, eos=EOS)
    rows = iter(dataset)
    head = [next(rows)["input_ids"] for _ in range(100)]
    again = tokenbale.load(SAMPLE, "packed-256", "train", True, eos=EOS)
    again.load_state_dict(dataset.state_dict())
    assert head + ids(again) == naive_pack(read_rows(SAMPLE), 256, EOS)


@pytest.mark.parametrize("to", ["megatron", "llmc"])
def test_a_stream_stops_where_its_files_were_replaced(to, tmp_path):
    def write(token):
        source = write_parquet(tmp_path / str(token), [[token] * 600] * 4)
        tokenbale.convert(source, tmp_path / "out", to=to, shard_size=1300, overwrite=True, drop_columns="id")

    write(1)
    dataset = tokenbale.load(tmp_path / "out", split="train", streaming=True)
    assert ids(dataset) == [[1] * 600] * 4
    write(2)
    with pytest.raises(tokenbale.DataError, match="changed during the run"):
        ids(dataset)


def test_a_builder_lists_the_configs_of_its_own_source(tmp_path):
    for name in ("web", "code"):
        tokenbale.convert(write_parquet(tmp_path / name, [[1, 2]]), tmp_path / "out", config=name)
    builder, other = CorpusBuilder(tmp_path / "out", "code"), CorpusBuilder(SAMPLE)
    assert list(builder.builder_configs) == ["web", "code", "documents", "packed-1024"]
    assert [config.name for config in builder.BUILDER_CONFIGS] == list(builder.builder_configs)
    assert all(isinstance(config, datasets.BuilderConfig) for config in builder.BUILDER_CONFIGS)
    assert (builder.config.name, builder.DEFAULT_CONFIG_NAME) == ("code", "web")
    assert "web" not in other.builder_configs


@both_ways
def test_a_revision_chooses_a_branch_or_a_commit(streaming, tmp_path, monkeypatch):
    url = "hf://datasets/user/name"
    with Hub() as hub:
        hub.serve_this_process(monkeypatch, tmp_path / "home")
        commits = [
            hub.seed("user/name", write_parquet(tmp_path / str(token), [[token]]), branch=branch)
            for token, branch in ((1, "main"), (2, "main"), (3, "draft"))
        ]
        for revision, token in ((None, 2), ("draft", 3), (commits[0], 1)):
            assert ids(tokenbale.load(url, split="train", streaming=streaming, revision=revision)) == [[token]]
        with pytest.raises(tokenbale.TokenbaleError, match="absent"):
            tokenbale.load(url, revision="absent")
        with pytest.raises(UsageError, match="Give only one"):
            tokenbale.load(f"{url}@main", revision="draft")
    with pytest.raises(UsageError, match="for a dataset on the Hub"):
        tokenbale.load(SAMPLE, revision="draft")


@both_ways
def test_two_folders_of_one_index_do_not_share_their_scratch_files(streaming, tmp_path):
    for name in ("daybook_0000", "daybook_0001"):
        loaded = tokenbale.load(SAMPLE, name, "train", streaming, cache_dir=tmp_path, shuffle=True)
        assert sorted(ids(loaded)) == sorted(read_rows(SAMPLE / name))
