"""--append adds rows after the old ones, with the options that made them, and leaves the old files alone."""

import json
import shutil

import datasets
import pytest

import tokenbale
from support.chats import assistant, user, write_chat_model
from support.corpora import flat, naive_pack, published, read_rows, read_table, write_jsonl
from support.curation import EOS, OVERLAP, bare, benchmark, naive, records, write_records
from support.paths import ROOT
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale import DataError, UsageError
from tokenbale._storage import storage
from tokenbale.converters import formats

GROWING = [
    pytest.param(name, marks=() if name == "parquet" else pytest.mark.slow)
    for name in formats.writable()
    if not formats.writer(name).has_one_shard
]
V1 = ROOT / "tests" / "stored" / "v1"
PAD = 998


def ids_of(items):
    return [item["input_ids"] for item in items]


def padded(documents, length):
    tokens = flat(naive_pack(documents, 1, EOS))
    return naive_pack([tokens + [PAD] * (-len(tokens) % length)], length, None)


def data_files(folder):
    """The inode and the time of each shard and sidecar, which change if it is written again."""
    configs = json.loads((folder / "tokenbale.json").read_text())["configs"]
    shards = [shard for config in configs for split in config["splits"].values() for shard in split["shards"]]
    paths = [folder / file["path"] for shard in shards for file in shard["files"]] + list(folder.glob("sidecars/*/*"))
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@pytest.mark.parametrize("to", GROWING)
def test_each_night_adds_its_own_padded_rows(to, tmp_path):
    out, rows, every, before = tmp_path / "out", [], [], {}
    options = {"to": to, "eos": EOS, "length": 16, "tail": "pad", "pad": PAD, "dedup": True}
    for night in range(3):
        items = records(night, 20, f"night{night}")
        write_records(tmp_path / "source" / f"{9 - night}.parquet", items)
        kept, _ = naive({"source": {"train": items}}, dedup=True, seen=map(bare, ids_of(every)))
        report = tokenbale.pack(tmp_path / "source", out, append=True, **(options if night < 2 else {}))
        rows, every = rows + padded(ids_of(kept["train"]), 16), every + kept["train"]
        assert before.items() < data_files(out).items()
        before = data_files(out)
    assert read_rows(out) == rows
    assert (report.ledger["written"], report.ledger["dropped_documents"]) == (
        16 * len(rows),
        {"duplicate": 60 - len(every)},
    )
    assert tokenbale.verify(out).findings == []
    assert tokenbale.card(out, check=True).ok
    tokenbale.unpack(out, tmp_path / "documents")
    assert read_table(tmp_path / "documents").to_pylist() == every
    opened = tokenbale.open_rows(out)
    assert [opened[at]["input_ids"].tolist() for at in range(len(opened))] == rows

    whole = published(out)
    assert tokenbale.pack(tmp_path / "source", out, append=True).appended["rows"] == 0
    assert published(out) == whole
    tokenbale.convert(out, tmp_path / "copy")
    tokenbale.pack(tmp_path / "copy", tmp_path / "recut", length=8)
    assert read_rows(tmp_path / "recut") == naive_pack(ids_of(every), 8, EOS)
    tokenbale.pack(tmp_path / "source", out, overwrite=True, **options)
    tokenbale.pack(tmp_path / "source", tmp_path / "fresh", **options)
    assert published(out) == published(tmp_path / "fresh")


@pytest.mark.parametrize("to", GROWING)
def test_documents_with_a_holdout_by_content_equal_those_of_one_run(to, tmp_path):
    file = write_jsonl(tmp_path / "benchmark.jsonl", ({"input_ids": ids} for ids in benchmark(0)))
    options = {"to": to, "eos": EOS, "holdout": "test=0.3", "holdout_by": "content", "dedup": True}
    options |= {"where": "num_tokens > 3", "decontaminate": file, "overlap": OVERLAP}
    for night in range(2):
        items = records(night, 30, f"night{night}")
        write_records(
            tmp_path / "source" / f"{night}.parquet",
            [item | {"score": item["score"] if night else 1} for item in items],
        )
        grown = tokenbale.convert(tmp_path / "source", tmp_path / "grown", append=True, **options)
    whole = tokenbale.convert(tmp_path / "source", tmp_path / "whole", **options)
    assert (grown.digest, grown.ledger, grown.splits) == (whole.digest, whole.ledger, whole.splits)
    assert read_table(tmp_path / "grown").to_pylist() == read_table(tmp_path / "whole").to_pylist()
    assert tokenbale.verify(tmp_path / "grown").findings == []
    if to in ("parquet", "jsonl"):
        loaded = datasets.load_dataset(str(tmp_path / "grown"), cache_dir=str(tmp_path / "cache"))
        assert list(loaded["test"]["input_ids"]) == read_rows(tmp_path / "whole", "test")
    for name in ("grown", "whole"):  # the format's own index lists every shard too
        (tmp_path / name / "tokenbale.json").unlink()
    if to in ("mds", "litdata", "fast-llm"):
        assert read_rows(tmp_path / "grown", "test") == read_rows(tmp_path / "whole", "test")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "seed": 3, "holdout": "test=0.2", "tail": "keep"},
        {"strategy": "best-fit", "bos": 997},
        {"strategy": "single", "tail": "pad"},
        {"bos": 997, "bos_at": "row"},
        {"consumer": "llm-foundry"},
        {"consumer": "trl", "seq_lengths": True, "config": "other"},
    ],
    ids=str,
)
def test_an_addition_is_packed_as_if_it_were_alone(options, tmp_path):
    config = {"config": options["config"]} if "config" in options else {}
    for night in range(2):
        source = write_records(tmp_path / f"{night}.parquet", records(night, 30, f"night{night}"))
        given = options | {"eos": EOS, "length": 16}
        alone = tokenbale.pack(source, tmp_path / f"alone{night}", **given)
        forecast = tokenbale.pack(source, tmp_path / "out", append=True, dry_run=True, **(config if night else given))
        report = tokenbale.pack(source, tmp_path / "out", append=True, **(config if night else given))
    assert forecast.ledger == report.appended["ledger"] == alone.ledger
    assert tokenbale.verify(tmp_path / "out").findings == []
    for name in ("out", "alone0", "alone1"):
        tokenbale.unpack(tmp_path / name, tmp_path / f"{name}-documents")
    for ending in ("", "-documents"):
        for split in report.splits:
            first, second, both = (
                read_table(tmp_path / f"{name}{ending}", split).to_pylist() for name in ("alone0", "alone1", "out")
            )
            assert both == first + second


def test_old_shards_are_not_read(tmp_path):
    tokenbale.pack(
        write_records(tmp_path / "a.parquet", records(0, 20)), tmp_path / "out", eos=EOS, length=8, dedup=True
    )
    for path in tmp_path.glob("out/data/*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert tokenbale.pack(write_records(tmp_path / "b.parquet", records(1, 20)), tmp_path / "out", append=True).appended


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl"])
def test_documents_are_added_to_what_the_first_release_wrote(name, tmp_path):
    out = shutil.copytree(V1 / name, tmp_path / "out")
    before, files = read_table(out).to_pylist(), data_files(out)
    for night in range(2):
        new = [{"id": f"new{night}", "meta": {"n": 9}, "input_ids": [night, 276]}]
        write_jsonl(tmp_path / "source" / f"{night}.jsonl", new)
        report = tokenbale.convert(tmp_path / "source", out, append=True)
        assert any("cannot be recognised" in note for note in report.notes)
        before += new
    assert read_table(out).to_pylist() == before
    assert files.items() < data_files(out).items()
    assert tokenbale.verify(out).findings == []


@pytest.mark.parametrize("config", ["concat", "best-fit"])
def test_text_is_added_to_what_the_first_release_packed(config, tmp_path):
    out, old = shutil.copytree(V1 / "parquet", tmp_path / "out"), read_table(V1 / "texts.jsonl").to_pylist()
    new = [{"id": f"new{at}", "meta": None, "text": text} for at, text in enumerate(sample_texts(5, longest=9))]
    tokenbale.pack(write_jsonl(tmp_path / "new.jsonl", new), out, config=config, append=True)
    assert tokenbale.verify(out).findings == []
    tokenbale.unpack(out, tmp_path / "texts", input_config=config, decode=True)
    assert read_table(tmp_path / "texts").select(["id", "meta", "text"]).to_pylist() == old + new


def test_an_addition_of_held_out_documents_is_not_taken_for_training(tmp_path):
    file = write_jsonl(tmp_path / "benchmark.jsonl", [{"input_ids": [1, 2, 3]}])
    options = {"decontaminate": file, "overlap": 3, "holdout": "validation=0.5", "shuffle": True, "append": True}
    for split in ("train", "test"):
        write_jsonl(tmp_path / "source" / f"{split}-0.jsonl", ({"input_ids": [at]} for at in range(4)))
    tokenbale.convert(tmp_path / "source", tmp_path / "out", **options)
    write_jsonl(
        tmp_path / "source" / "test-1.jsonl", [{"input_ids": [1, 2, 3]}, {"input_ids": [7]}, {"input_ids": [8]}]
    )
    report = tokenbale.convert(tmp_path / "source", tmp_path / "out", **options)
    assert {name: split["rows"] for name, split in report.splits.items()} == {"train": 2, "validation": 2, "test": 7}


def test_a_new_copy_goes_even_from_a_held_out_split(tmp_path):
    for split, ids in (("train", [1]), ("test", [2])):
        write_jsonl(tmp_path / "source" / f"{split}-0.jsonl", [{"input_ids": ids}])
    tokenbale.convert(tmp_path / "source", tmp_path / "out", dedup=True)
    write_jsonl(tmp_path / "source" / "test-1.jsonl", [{"input_ids": [1]}, {"input_ids": [3]}])
    write_jsonl(tmp_path / "source" / "train-1.jsonl", [{"input_ids": [3]}, {"input_ids": [2]}, {"input_ids": [4]}])
    tokenbale.convert(tmp_path / "source", tmp_path / "out", append=True)
    assert [read_rows(tmp_path / "out", split) for split in ("train", "test")] == [[[1], [4]], [[2], [3]]]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["concat", "best-fit", "single"])
def test_an_addition_that_gives_no_row_is_recorded_all_the_same(strategy, tmp_path):
    items, source = records(0, 20), tmp_path / "source"
    write_records(source / "0.parquet", items)
    options = {"eos": EOS, "length": 16, "dedup": True, "strategy": strategy, "holdout": "test=0.3", "shuffle": True}
    first = tokenbale.pack(source, tmp_path / "out", **options)
    write_records(source / "1.parquet", items[:5])
    assert tokenbale.pack(source, tmp_path / "out", append=True, dry_run=True).rows == 0
    assert tokenbale.pack(source, tmp_path / "out", append=True).digest == first.digest
    write_records(source / "2.parquet", [items[0] | {"input_ids": [1, 2]}])
    report = tokenbale.pack(source, tmp_path / "out", append=True)
    assert (report.appended["ledger"]["read"], report.appended["rows"]) == (2, strategy == "best-fit")
    assert "Nothing is new" in str(tokenbale.pack(source, tmp_path / "out", append=True))
    assert tokenbale.verify(tmp_path / "out").findings == []


def test_ids_get_the_separator_that_the_text_got(bpe, tmp_path):
    texts = sample_texts(4)
    documents = reference_ids(bpe, texts)
    tokenbale.convert(write_jsonl(tmp_path / "a.jsonl", [{"text": texts[0]}]), tmp_path / "out", tokenizer=bpe)
    tokenbale.convert(write_jsonl(tmp_path / "b.jsonl", [{"text": texts[1]}]), tmp_path / "out", append=True)
    tokenbale.convert(write_jsonl(tmp_path / "c.jsonl", [{"input_ids": documents[2]}]), tmp_path / "out", append=True)
    assert read_rows(tmp_path / "out") == [[*ids, special_id(bpe)] for ids in documents[:3]]
    other = write_tokenizer(tmp_path / "other", seed=1)
    with pytest.raises(DataError, match="different vocabularies"):
        tokenbale.convert(
            write_jsonl(tmp_path / "d.jsonl", [{"text": texts[3]}]), tmp_path / "out", append=True, tokenizer=other
        )


@pytest.mark.slow
@pytest.mark.parametrize(("verb", "options"), [(tokenbale.convert, {}), (tokenbale.pack, {"length": 128})])
def test_conversations_are_added_with_their_labels(verb, options, tmp_path):
    model, reports = write_chat_model(tmp_path / "model"), []
    for night in range(2):
        chats = [{"messages": [user(text), assistant("Yes.")]} for text in sample_texts(3, seed=night, longest=5)]
        source = write_jsonl(tmp_path / f"{night}.jsonl", chats + chats[:1])
        reports.append(verb(source, tmp_path / f"alone{night}", tokenizer=model, dedup=True, **options))
        grown = verb(
            source, tmp_path / "out", append=True, **({} if night else {"tokenizer": model, "dedup": True, **options})
        )
    alone = [row for night in range(2) for row in read_table(tmp_path / f"alone{night}").to_pylist()]
    assert read_table(tmp_path / "out").to_pylist() == alone
    assert grown.trained_tokens == sum(report.trained_tokens for report in reports)
    assert grown.ledger["dropped_documents"] == {"duplicate": 2}


def test_ids_of_the_old_tokenizer_are_not_added_as_they_are(bpe, tmp_path):
    old, texts = write_tokenizer(tmp_path / "old", seed=1), sample_texts(2)
    files = [
        write_jsonl(tmp_path / f"{at}.jsonl", [{"input_ids": ids}]) for at, ids in enumerate(reference_ids(old, texts))
    ]
    tokenbale.convert(files[0], tmp_path / "out", tokenizer=bpe, from_tokenizer=old)
    with pytest.raises(UsageError, match="--from-tokenizer again"):
        tokenbale.convert(files[1], tmp_path / "out", append=True)
    tokenbale.convert(files[1], tmp_path / "out", append=True, from_tokenizer=old)
    assert [row[:-1] for row in read_rows(tmp_path / "out")] == reference_ids(bpe, texts)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"length": 9}, "made with --length 8"),
        ({}, {"eos": 5}, "made with --eos 999"),
        ({}, {"to": "mds"}, "made with --to parquet"),
        ({}, {"dedup": True}, "made without --dedup"),
        ({"where": "score > 1"}, {"where": "score > 2"}, "made with --where score > 1"),
        ({}, {"overwrite": True}, "only one"),
        ({"max_tokens": 50}, {}, "--max-tokens cannot be appended to, because"),
        ({"weights": [1]}, {}, "--weights cannot be appended to, because"),
        ({"to": "nanogpt"}, {}, "one file for each split"),
    ],
)
def test_other_options_are_refused_and_nothing_changes(first, second, message, tmp_path):
    tokenbale.pack(write_records(tmp_path / "a.parquet", records(0, 20)), tmp_path / "out", eos=EOS, length=8, **first)
    before = published(tmp_path / "out")
    with pytest.raises(UsageError, match=message):
        tokenbale.pack(write_records(tmp_path / "b.parquet", records(1, 20)), tmp_path / "out", append=True, **second)
    assert published(tmp_path / "out") == before


def test_another_benchmark_under_the_same_name_is_refused(tmp_path):
    options = {"decontaminate": tmp_path / "benchmark.jsonl", "overlap": 2, "append": True}
    write_jsonl(options["decontaminate"], [{"input_ids": [1, 2]}])
    tokenbale.convert(write_records(tmp_path / "a.parquet", records(0, 5)), tmp_path / "out", **options)
    write_jsonl(options["decontaminate"], [{"input_ids": [1, 3]}])
    with pytest.raises(UsageError, match="texts of --decontaminate have changed"):
        tokenbale.convert(write_records(tmp_path / "b.parquet", records(1, 5)), tmp_path / "out", **options)


@pytest.mark.parametrize("verb", [tokenbale.convert, pytest.param(tokenbale.pack, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "new", [{"meta": {"n": 1, "more": 2}}, {"flag": 5}, {"count": 1.5}, {"count": "a"}, {"other": 1}]
)
def test_a_column_that_would_lose_values_is_refused(verb, new, tmp_path):
    old = {"input_ids": [1] * 2000, "meta": {"n": 1}, "flag": True, "count": 1}
    verb(write_jsonl(tmp_path / "a.jsonl", [old]), tmp_path / "out", eos=EOS)
    source = write_jsonl(tmp_path / "b.jsonl", [old | new])
    with pytest.raises(UsageError, match=f"--drop-columns {min(new)}"):
        verb(source, tmp_path / "out", append=True)
    verb(source, tmp_path / "out", append=True, drop_columns=min(new))
    assert tokenbale.verify(tmp_path / "out").findings == []


def test_a_damaged_list_of_hashes_is_an_error(tmp_path):
    tokenbale.convert(write_records(tmp_path / "a.parquet", records(0, 5)), tmp_path / "out", dedup=True)
    (path,) = tmp_path.glob("out/sidecars/default/*.hashes")
    path.write_bytes(bytes(path.stat().st_size))
    assert not tokenbale.verify(tmp_path / "out").ok
    with pytest.raises(DataError, match=storage.name(str(path))):
        tokenbale.convert(write_records(tmp_path / "b.parquet", records(1, 5)), tmp_path / "out", append=True)


def test_a_forgotten_config_does_not_start_another_dataset(tmp_path):
    source = write_records(tmp_path / "a.parquet", records(0, 5))
    tokenbale.convert(source, tmp_path / "out", config="web", append=True)
    with pytest.raises(UsageError, match="--config with one of: web"):
        tokenbale.convert(source, tmp_path / "out", append=True)


@pytest.mark.slow
def test_packed_datasets_are_added_with_their_padding_and_their_documents(tmp_path):
    every = []
    for night in range(2):
        every += (items := records(night, 10, f"night{night}"))
        source = write_records(tmp_path / f"{night}.parquet", items)
        tokenbale.pack(source, tmp_path / f"packed{night}", eos=EOS, length=16, tail="pad", pad=PAD)
        tokenbale.convert(tmp_path / f"packed{night}", tmp_path / "out", to="mds", append=True)
    assert tokenbale.verify(tmp_path / "out").findings == []
    tokenbale.unpack(tmp_path / "out", tmp_path / "documents")
    assert read_table(tmp_path / "documents").to_pylist() == every
    tokenbale.pack(tmp_path / "out", tmp_path / "recut", length=8)
    assert read_rows(tmp_path / "recut") == naive_pack(ids_of(every), 8, EOS)


def test_rows_that_only_look_packed_can_be_added_as_documents(tmp_path):
    tokenbale.pack(write_jsonl(tmp_path / "a.jsonl", [{"input_ids": [1] * 7}]), tmp_path / "out", eos=EOS, length=8)
    source = write_jsonl(tmp_path / "b.jsonl", [{"input_ids": [2] * 7}] * 9)
    with pytest.raises(UsageError, match="--input-rows"):
        tokenbale.pack(source, tmp_path / "out", append=True)
    assert tokenbale.pack(source, tmp_path / "out", append=True, input_rows="documents").rows == 10
