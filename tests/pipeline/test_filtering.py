"""--where, --dedup, --decontaminate and --drop-repetitive keep what a naive script keeps, however they are run."""

import random
from collections import Counter

import pytest

import tokenbale
from support.corpora import naive_pack, published, read_rows, read_table, run_command, write_jsonl
from support.curation import (
    CONDITIONS,
    EOS,
    OVERLAP,
    bare,
    benchmark,
    naive,
    records,
    run_as_tasks,
    runs,
    write_records,
)
from support.tokenizers import reference_ids, sample_texts, special_id
from tokenbale import DataError, UsageError

pytestmark = pytest.mark.usefixtures("small_parts", "few_hashes_at_once")

EVERY_STEP = {"where": "score > 0 AND num_tokens > 6", "dedup": True, "queries": benchmark(0), "drop_repetitive": True}
STEPS = [
    *({"where": condition} for condition in CONDITIONS),
    {"dedup": True},
    {"queries": benchmark(0)},
    {"drop_repetitive": True},
    EVERY_STEP,
]


@pytest.fixture
def few_hashes_at_once(monkeypatch):
    monkeypatch.setattr("tokenbale._pipeline.steps.dedup._HASHES_AT_ONCE", 25)


def two_sources(folder, seed):
    """One source of Parquet with two splits, and one of JSON Lines."""
    sources = {
        "web": {"train": records(seed, 40, "web"), "test": records(seed, 10, "held")},
        "code": {"train": records(seed, 30, "code")},
    }
    for split, items in sources["web"].items():
        write_records(folder / "web" / f"{split}.parquet", items)
    write_jsonl(folder / "code" / "rows.jsonl", sources["code"]["train"])
    return sources, [folder / "web", folder / "code"]


def options_for(steps, folder):
    options = {name: value for name, value in steps.items() if name != "queries"}
    if "queries" in steps:
        file = write_jsonl(folder / "benchmark.jsonl", ({"input_ids": ids} for ids in steps["queries"]))
        options |= {"decontaminate": file, "overlap": OVERLAP}
    return options


def listed(path):
    items = read_table(path).to_pylist()
    return sorted((item["source"], item["split"], int(item["row"]), item["reason"]) for item in items)


@pytest.mark.parametrize(("seed", "steps"), list(enumerate(STEPS)))
def test_pack_keeps_and_counts_what_the_naive_script_does(seed, steps, tmp_path):
    sources, paths = two_sources(tmp_path, seed)
    kept, dropped = naive(sources, **steps)
    options = options_for(steps, tmp_path) | {"eos": EOS, "length": 8}
    report = tokenbale.pack(paths, tmp_path / "out", dropped=tmp_path / "dropped.parquet", **options)
    for split, items in kept.items():
        assert read_rows(tmp_path / "out", split) == naive_pack([item["input_ids"] for item in items], 8, EOS)
    assert listed(tmp_path / "dropped.parquet") == sorted(dropped) != []

    expected = {name: {} for name in sources}
    for source, split, row, reason in dropped:
        counts = expected[source].setdefault(reason, {"documents": 0, "tokens": 0})
        counts["documents"] += 1
        counts["tokens"] += len(sources[source][split][row]["input_ids"])
    assert {source["name"]: source.get("dropped", {}) for source in report.sources} == expected
    assert report.ledger["dropped_documents"] == Counter(reason for *_, reason in dropped)
    every = [item for splits in sources.values() for items in splits.values() for item in items]
    assert report.ledger["read"] == sum(len(item["input_ids"]) for item in every)
    if "where" in steps:
        verdicts = [CONDITIONS[steps["where"]](item, len(bare(item["input_ids"]))) for item in every]
        assert report.filtered_null == verdicts.count(None)
    assert tokenbale.verify(tmp_path / "out").findings == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_convert_load_and_a_dry_run_agree_with_the_naive_script(seed, tmp_path):
    sources, paths = two_sources(tmp_path, seed)
    kept, dropped = naive(sources, **EVERY_STEP)
    options = options_for(EVERY_STEP, tmp_path) | {"eos": EOS}
    forecast = tokenbale.convert(paths, tmp_path / "out", dry_run=True, dropped=tmp_path / "dropped.csv", **options)
    assert not (tmp_path / "out").exists()
    assert listed(tmp_path / "dropped.csv") == sorted(dropped)
    report = tokenbale.convert(paths, tmp_path / "out", **options)
    for key in ("rows", "ledger", "contamination", "filtered_null"):
        assert forecast[key] == report[key]
    assert [item["dropped"] for item in forecast.sources] == [item["dropped"] for item in report.sources]
    loaded = tokenbale.load(paths, streaming=bool(seed), cache_dir=tmp_path / "cache", **options)
    for split, items in kept.items():
        expected = [item | {"input_ids": [*bare(item["input_ids"]), EOS]} for item in items]
        assert read_table(tmp_path / "out", split).to_pylist() == list(loaded[split]) == expected


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_text_gives_what_its_ids_give(seed, bpe, tmp_path):
    chance, questions = random.Random(seed), sample_texts(3, seed=50, longest=30)
    texts = chance.choices(sample_texts(50, seed=seed, longest=20), k=70)
    texts += [f"{texts[0]} {questions[0]}", questions[1], "So " + "the " * 40, "", ""]
    items = [
        item | {"text": text, "input_ids": ids, "score": chance.choice([None, 0, 1, 1, 2]) if at < 70 else 1}
        for at, (item, text, ids) in enumerate(zip(records(seed, 75), texts, reference_ids(bpe, texts), strict=True))
    ]
    write_jsonl(tmp_path / "texts.jsonl", ({key: item[key] for key in ("id", "text", "score")} for item in items))
    file = write_jsonl(tmp_path / "questions.jsonl", ({"question": text, "answer": "No."} for text in questions))
    steps = EVERY_STEP | {"queries": reference_ids(bpe, questions), "overlap": 13}
    kept, dropped = naive({"texts.jsonl": {"train": items}}, **steps)
    assert {reason for *_, reason in dropped} == {"filtered", "duplicate", "contaminated", "repetitive"}
    del steps["queries"]
    options = steps | {"tokenizer": bpe, "decontaminate": file, "query_column": "question", "length": 16}
    tokenbale.pack(tmp_path / "texts.jsonl", tmp_path / "out", dropped=tmp_path / "dropped.jsonl", **options)
    assert read_rows(tmp_path / "out") == naive_pack([item["input_ids"] for item in kept["train"]], 16, special_id(bpe))
    assert listed(tmp_path / "dropped.jsonl") == sorted(dropped)


def test_the_report_names_the_texts_that_matched(tmp_path):
    sources, paths = two_sources(tmp_path, 0)
    report = tokenbale.convert(paths, tmp_path / "out", **options_for({"queries": benchmark(0)}, tmp_path))
    present = {run for own in sources.values() for item in own["train"] for run in runs(item["input_ids"], OVERLAP)}
    matched = [row for row, ids in enumerate(benchmark(0)) if runs(ids, OVERLAP) & present]
    assert [item["row"] for item in report.contamination["matched"]] == matched != []
    assert (report.contamination["texts"], report.contamination["too_short"]) == (5, 1)


@pytest.mark.slow
def test_workers_and_tasks_write_the_same_bytes(tmp_path):
    _, paths = two_sources(tmp_path, 0)
    options = options_for(EVERY_STEP, tmp_path) | {"eos": EOS, "length": 8, "shuffle": True}
    options |= {"holdout": "validation=0.3", "holdout_by": "content"}
    for workers in (1, 3):
        tokenbale.pack(paths, tmp_path / f"{workers}", workers=workers, **options)
    run_as_tasks(tokenbale.pack, paths, tmp_path / "tasks", **options)
    assert published(tmp_path / "1") == published(tmp_path / "3") == published(tmp_path / "tasks")


@pytest.mark.slow
def test_ray_writes_the_same_bytes_and_appends(tmp_path):
    pytest.importorskip("ray")
    _, paths = two_sources(tmp_path, 0)
    options = options_for(EVERY_STEP, tmp_path) | {"eos": EOS, "length": 8, "holdout": "validation=0.3"}
    words = ["--holdout-by", "content", "--append"]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    for night in range(2):
        write_records(paths[0] / f"train-{night}.parquet", records(night, 30, "more"))
        for out, runner in (("threads", []), ("ray", ["--ray", "local"])):
            done = run_command("pack", *paths, "-o", tmp_path / out, *words, *runner)
            assert done.returncode == 0, done.stderr
        assert published(tmp_path / "ray") == published(tmp_path / "threads")


def test_weights_count_what_is_left(tmp_path):
    for name, rejected in (("a", 0), ("b", 60)):
        items = [{"id": name, "input_ids": [at] * (1 + at % 2), "score": int(at >= rejected)} for at in range(100)]
        write_records(tmp_path / name / "rows.parquet", items)
    tokenbale.convert([tmp_path / "a", tmp_path / "b"], tmp_path / "out", where="score = 1", weights=[1, 1])
    tokens = Counter()
    for item in read_table(tmp_path / "out").to_pylist():
        tokens[item["id"]] += len(item["input_ids"]) * item["score"]
    assert tokens == {"a": 60, "b": 60}


def test_reshuffle_gives_each_pass_every_document_in_another_order(tmp_path):
    items = records(0, 30)
    source, tokens = write_records(tmp_path / "rows.parquet", items), sum(len(item["input_ids"]) for item in items)
    options = {"shuffle": True, "repeat": True, "max_tokens": 3 * tokens}
    passes = {}
    for reshuffle in (False, True):
        tokenbale.convert(source, tmp_path / f"{reshuffle}", reshuffle=reshuffle, **options)
        ids = read_rows(tmp_path / f"{reshuffle}", column="id")
        passes[reshuffle] = [tuple(ids[start : start + 30]) for start in (0, 30, 60)]
        assert len(ids) == 90
        assert all(sorted(one) == sorted(item["id"] for item in items) for one in passes[reshuffle])
    assert (len(set(passes[False])), len(set(passes[True]))) == (1, 3)
    assert passes[False][0] == passes[True][0]


def test_reshuffle_in_a_mix_keeps_the_shares_and_reports_the_passes(tmp_path):
    for name, count in (("a", 10), ("b", 100)):
        items = [{"id": f"{name}{at}", "input_ids": [at, at]} for at in range(count)]
        write_records(tmp_path / name / "rows.parquet", items)
    options = {"shuffle": True, "repeat": True, "reshuffle": True, "max_tokens": 120, "weights": [1, 1]}
    report = tokenbale.convert([tmp_path / "a", tmp_path / "b"], tmp_path / "out", **options)
    small = [name for name in read_rows(tmp_path / "out", column="id") if name[0] == "a"]
    passes = {tuple(small[start : start + 10]) for start in (0, 10, 20)}
    assert [len(set(one)) for one in passes] == [10] * 3
    assert [(item["used_tokens"], item["training_tokens"]) for item in report.sources] == [(60, 20), (60, 200)]


def test_dropping_every_training_document_is_an_error(tmp_path):
    with pytest.raises(DataError, match=r"every document .* was dropped \(filtered\)"):
        tokenbale.convert(write_records(tmp_path / "a.parquet", records(0, 9)), tmp_path / "out", where="score > 9")
    assert published(tmp_path / "out") == {}


def test_the_list_of_dropped_documents_replaces_only_a_list(tmp_path):
    source = write_records(tmp_path / "a.parquet", records(0, 30))
    other = write_jsonl(tmp_path / "mine.jsonl", [{"text": "Keep me."}])
    for path, message in ((other, "is no list"), (source, "inside the source"), (tmp_path / "out/x.csv", "inside")):
        with pytest.raises(UsageError, match=message):
            tokenbale.convert(source, tmp_path / "out", dedup=True, dropped=path)


def test_the_list_is_written_for_a_dataset_that_is_already_complete(tmp_path):
    items = records(0, 30)
    source = write_records(tmp_path / "a.parquet", items)
    tokenbale.convert(source, tmp_path / "out", dedup=True, eos=EOS)
    before = published(tmp_path / "out")
    tokenbale.convert(source, tmp_path / "out", dedup=True, eos=EOS, dropped=tmp_path / "dropped.csv")
    assert listed(tmp_path / "dropped.csv") == naive({"a.parquet": {"train": items}}, dedup=True)[1]
    assert published(tmp_path / "out") == before


@pytest.mark.parametrize(("start", "word"), [(1, "a"), (100, "no")])
def test_the_note_on_a_benchmark_of_one_text(start, word, tmp_path):
    bench = write_jsonl(tmp_path / "bench.jsonl", [{"input_ids": list(range(start, start + 20))}])
    rows = [{"input_ids": list(range(1, 30))}, {"input_ids": [7, 7]}]
    report = tokenbale.convert(rows, tmp_path / "out", decontaminate=bench)
    assert f"The only text in bench.jsonl matched {word} training document." in report.notes
