"""A user's program, written against release 0.1.0. It must run unchanged on every later release.

Each step runs in a folder that `prepare` has filled. Its argument `tb` is the package tokenbale, or a `CommandLine`
that types the same calls as commands. So one step checks both a keyword and its flag.
"""

import contextlib
import io
import json
import pickle
import shutil
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import datasets
import pyarrow.parquet as pq
import pytest
from compatibility.inputs import write_ids
from compatibility.interface import REPORT_KEYS, flag_for

import tokenbale
import tokenbale.builders
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale.cli import main

DOCUMENTS = [[1, 2, 3], [4, 5], [6, 7, 8, 9, 10], [11]]
ROWS = [[1, 2, 3, 99], [4, 5, 99, 6], [7, 8, 9, 10]]  # the documents in rows of 4, with EOS 99
TEXTS = sample_texts(40, seed=5)


class CommandLine:
    """`CommandLine().pack("a", "b", eos=9)` runs `tokenbale pack a -o b --eos 9 --json`, and returns its report."""

    def __getattr__(self, verb):
        def run(first, second=None, **options):
            words = [verb, *first] if isinstance(first, list) else [verb, first]
            if second:
                words += [second] if verb == "push" else ["-o", second]
            for keyword, value in options.items():
                if value is True:
                    words.append(flag_for(keyword))
                    continue
                for item in value if isinstance(value, list) else [value]:
                    words += [flag_for(keyword), str(item)]
            status, output = command(*words, "--json")
            report = json.loads(output)
            if "error" in report:
                assert report["ok"] is False
                if status == 1:
                    raise tokenbale.DataError(verb, report["error"], "")
                raise {2: tokenbale.UsageError, 3: tokenbale.Unfinished}[status](report["error"])
            assert status == (0 if report["ok"] else 1)
            return SimpleNamespace(**report)

        return run


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
    return status, output.getvalue()


def prepare():
    write_ids(Path("docs/part.parquet"), DOCUMENTS)
    write_ids(Path("ones/part.parquet"), [[1] * 4] * 7)
    write_ids(Path("twos/part.parquet"), [[2] * 4] * 2)
    write_ids(Path("rows/part.parquet"), ROWS)
    write_ids(Path("bos-rows/part.parquet"), [[98, 1, 2, 98], [3, 4, 98, 5]])
    # Two splits and two columns of ids, so that the options which choose among them matter.
    write_ids(Path("choice/train.parquet"), [[50]], other=[[60]])
    write_ids(Path("choice/test.parquet"), [[70]] * 3, other=ROWS)
    tokenbale.convert("docs", "configs", config="first")
    tokenbale.convert("choice", "configs", config="second")
    Path("raw").mkdir()
    Path("raw/ids.bin").write_bytes(bytes([1, 0, 2, 0, 99, 0, 3, 0, 4, 0, 99, 0]))

    write_tokenizer("bpe")
    write_tokenizer("other-bpe", seed=1, merges=90)
    lines = [json.dumps({"text": text}) + "\n" for text in TEXTS]
    Path("texts.jsonl").write_text("".join(lines))
    Path("broken.jsonl").write_text("".join(["{broken\n", *lines]))
    write_ids(Path("encoded/part.parquet"), reference_ids("bpe", TEXTS))
    tokenbale.census(["bpe", "other-bpe"], "census")


def column_of(folder, column="input_ids", split="train"):
    """A column of our Parquet output, read by pyarrow alone."""
    files = sorted(Path(folder).rglob(f"{split}-*.parquet"))
    return [value for file in files for value in pq.read_table(file)[column].to_pylist()]


def encoded(tokenizer):
    eos = special_id(tokenizer)
    return [[*ids, eos] for ids in reference_ids(tokenizer, TEXTS)]


def flat(rows):
    return [token for row in rows for token in row]


def ids_of(dataset, column="input_ids"):
    return [row[column] for row in dataset]


def has_keys(report, kind):
    return all(hasattr(report, key) for key in REPORT_KEYS[kind].split())


def assert_raw_mds_with_sha1(folder):
    shards = json.loads(Path(folder, "index.json").read_text())["shards"]
    assert len(shards) > 1
    assert (shards[0]["compression"], shards[0]["hashes"]) == (None, ["sha1"])
    assert [encoding.split(":")[:2] for encoding in shards[0]["column_encodings"]] == [["ndarray", "int64"]]


def finish_in_shares(run):
    """Call `run` with each of two tasks in turn, until one of them completes the dataset."""
    for task in ("0/2", "1/2") * 10:
        with contextlib.suppress(tokenbale.Unfinished):
            return run(task)
    raise AssertionError("the tasks never finished")


def packing(tb):
    assert tb.pack("docs", "out", eos=99, length=4, dry_run=True).rows == 3
    assert not Path("out").exists()
    report = tb.pack("docs", "out", eos=99, length=4, workers=2, work_dir="work")
    assert column_of("out") == ROWS
    assert [report.ledger[key] for key in ("read", "added", "dropped", "written")] == [11, 4, 3, 12]
    assert finish_in_shares(lambda task: tb.pack("docs", "shared", eos=99, length=4, task=task)).digest == report.digest

    tb.pack("docs", "out", eos="none", length=8, bos=98, bos_at="row", tail="pad", pad=0, overwrite=True)
    assert column_of("out") == [[98, 1, 2, 3, 4, 5, 6, 7], [98, 8, 9, 10, 11, 0, 0, 0]]
    tb.pack("docs", "out", config="single", eos=99, length=4, strategy="single", tail="keep")
    assert column_of("out/single")[:2] == [[1, 2, 3, 99], [4, 5, 99]]
    tb.pack("docs", "trl", eos=99, length=8, consumer="trl")
    assert sorted(flat(column_of("trl", "seq_lengths"))) == [2, 3, 4, 6]
    tb.pack("ones", "mds", eos=99, length=5, to="mds", dtype="int64", compression="none", hashes="sha1", shard_size=400)
    assert_raw_mds_with_sha1("mds")

    tb.pack(
        "configs",
        "chosen",
        input_config="second",
        input_split="test",
        column="other",
        drop_columns="input_ids",
        input_rows="packed",
        length=6,
    )
    assert column_of("chosen", split="test") == [[1, 2, 3, 99, 4, 5], [99, 6, 7, 8, 9, 10]]
    tb.pack("raw/ids.bin", "from-raw", input_dtype="uint16", length=3)
    assert column_of("from-raw") == [[1, 2, 99], [3, 4, 99]]


def converting(tb):
    assert tb.convert("docs", "out", dry_run=True).tokens == 11
    assert not Path("out").exists()
    report = tb.convert("docs", "out", workers=2, work_dir="work")
    assert column_of("out") == DOCUMENTS
    assert finish_in_shares(lambda task: tb.convert("docs", "shared", task=task)).digest == report.digest
    tb.convert("docs", "out", eos=99, bos=98, overwrite=True)
    assert column_of("out") == [[98, *document, 99] for document in DOCUMENTS]
    assert tb.convert("docs", "pairs", consumer="megatron").format == "megatron"
    tb.convert(
        "ones", "mds", to="mds", dtype="int64", compression="none", hashes="sha1", shard_size=400, drop_columns="id"
    )
    assert_raw_mds_with_sha1("mds")

    tb.convert(
        "configs",
        "chosen",
        input_config="second",
        input_split="test",
        column="other",
        config="mine",
        input_rows="documents",
        eos=99,
    )
    assert column_of("chosen/mine", "other", "test") == [ROWS[0], [*ROWS[1], 99], [*ROWS[2], 99]]
    assert tb.convert("raw/ids.bin", "from-raw", input_dtype="uint16").tokens == 6


def ordering(tb):
    mix = ["ones", "twos"]
    tb.pack(mix, "packed-mix", eos=99, length=5, weights="1,3", max_tokens=80, repeat=True)
    assert sorted(column_of("packed-mix")) == [[1, 1, 1, 1, 99]] * 4 + [[2, 2, 2, 2, 99]] * 12
    tb.convert(mix, "mix", weights="1,3", max_tokens=64, repeat=True)
    assert sorted(column_of("mix")) == [[1] * 4] * 4 + [[2] * 4] * 12

    holdout = ["validation=0.25", "test=10%"]
    report = tb.convert("encoded", "shuffled", shuffle=True, seed=3, holdout=holdout)
    assert {name: split["rows"] for name, split in report.splits.items()} == {"train": 26, "validation": 10, "test": 4}
    assert tb.convert("encoded", "other-seed", shuffle=True, seed=4, holdout=holdout).digest != report.digest
    tb.pack("encoded", "packed", shuffle=True, seed=3, holdout=holdout, eos="none", length=16, tail="keep")
    assert flat(column_of("packed")) == flat(column_of("shuffled"))


def tokenizing(tb):
    report = tb.convert("broken.jsonl", "out", tokenizer="bpe", on_error="skip")
    assert column_of("out") == encoded("bpe")
    assert [sorted({"where", "problem"} & set(item)) for item in report.skipped] == [["problem", "where"]]
    tb.pack("broken.jsonl", "packed", tokenizer="bpe", on_error="skip", tail="keep")
    assert flat(column_of("packed")) == flat(encoded("bpe"))

    tb.convert("encoded", "again", from_tokenizer="bpe", tokenizer="other-bpe")
    assert column_of("again") == encoded("other-bpe")
    tb.pack("out", "packed-again", from_tokenizer="auto", tokenizer="other-bpe", tail="keep")
    assert flat(column_of("packed-again")) == flat(encoded("other-bpe"))
    tb.convert("encoded", "decoded", tokenizer="bpe", decode=True)
    assert column_of("decoded", "text") == TEXTS


def unpacking(tb):
    tb.pack("docs", "packed", eos=99, length=4, tail="pad")
    assert tb.unpack("packed", "out", dry_run=True).rows == 4
    assert not Path("out").exists()
    report = tb.unpack("packed", "out", workers=2, work_dir="work")
    assert column_of("out") == DOCUMENTS
    assert finish_in_shares(lambda task: tb.unpack("packed", "shared", task=task)).digest == report.digest
    assert tb.unpack("packed", "pairs", consumer="megatron").format == "megatron"
    tb.unpack("bos-rows", "out", input_rows="packed", bos=98, eos="none", in_order=True, overwrite=True)
    assert column_of("out") == [[98, 1, 2], [98, 3, 4], [98, 5]]

    tb.unpack(
        "configs",
        "chosen",
        input_config="second",
        input_split="test",
        column="other",
        drop_columns="input_ids",
        input_rows="packed",
        eos=99,
        config="mine",
    )
    assert column_of("chosen/mine", "other", "test") == [[1, 2, 3, 99], [4, 5, 99], [6], [7, 8, 9, 10]]
    assert tb.unpack("raw/ids.bin", "from-raw", input_dtype="uint16", eos=99).rows == 2

    tb.pack("encoded", "long", eos=special_id("bpe"), tail="pad")
    tb.unpack("long", "decoded", tokenizer="bpe", decode=True)
    assert column_of("decoded", "text") == TEXTS
    tb.unpack(
        "long", "mds", to="mds", dtype="int64", compression="none", hashes="sha1", shard_size="4KB", drop_columns="id"
    )
    assert_raw_mds_with_sha1("mds")


def inspecting(tb):
    report = tb.inspect("docs", workers=1, eos=11, input_rows="documents")
    assert has_keys(report, "inspect")
    assert (report.format, report.column, report.rows_are) == ("parquet", "input_ids", "documents")
    assert (report.rows, report.tokens, report.smallest_id, report.largest_id) == (4, 11, 1, 11)
    assert (report.shortest, report.longest, report.histogram) == (1, 5, [0, 1, 2, 1])
    assert tb.inspect("docs", quick=True).rows == 4
    assert tb.inspect("configs", input_config="second", input_split="test", column="other").tokens == 12
    assert tb.inspect("raw/ids.bin", input_dtype="uint16").tokens == 6
    assert len(tb.inspect("broken.jsonl", on_error="skip").skipped) == 1
    assert TEXTS[2] in json.dumps(tb.inspect("encoded", row=2, tokenizer="bpe").row)
    report = tb.inspect("docs", consumer="megatron")
    assert (report.ok, report.consumer["name"], report.consumer["reads_correctly"]) == (False, "megatron", False)
    assert report.consumer["objections"]


def verifying(tb):
    tb.convert("docs", "pairs", to="megatron", drop_columns="id")
    report = tb.verify("pairs", against="docs", drop_columns="id", workers=1)
    assert has_keys(report, "verify")
    assert (report.ok, report.format, report.rows, report.tokens, report.findings) == (True, "megatron", 4, 11, [])
    assert not tb.verify("pairs", against="rows").ok
    assert tb.verify("pairs", quick=True).quick
    assert tb.verify("configs", input_config="second", input_split="test", column="other").tokens == 12
    assert tb.verify("raw/ids.bin", input_dtype="uint16").tokens == 6
    assert tb.verify("docs", eos=99, input_rows="documents").warnings
    assert tb.verify("encoded", tokenizer="bpe").ok
    report = tb.verify("encoded", tokenizer="other-bpe")
    assert not report.ok
    assert {"file", "row", "problem", "cure"} <= set(report.findings[0])


def repairing(tb):
    tb.convert("docs", "pairs", to="megatron")
    data = Path("pairs/shard_00000.bin")
    data.write_bytes(data.read_bytes()[:-2])
    report = tb.repair("pairs", "out", workers=1)
    assert (report.rows, report.lost[0]["first_row"], report.lost[0]["rows"]) == (3, 3, 1)
    assert {"file", "reason"} <= set(report.lost[0])
    assert tb.repair("raw/ids.bin", "out", input_dtype="uint16", eos=99, overwrite=True).rows == 2
    assert tb.repair("configs", "one", input_config="first").tokens == 11
    report = tb.repair("configs", "all")
    assert report.configs == list(report.by_config) == ["first", "second"]


def describing_tokenizers(tb):
    assert tb.census(["bpe", "other-bpe"], "mine", to="mds", shard_size="1MB", workers=1).tokenizers == 2
    assert tb.inspect("mine").format == "mds"
    report = tb.census("bpe", "mine", overwrite=True)
    assert has_keys(report, "census")
    assert (report.models, report.tokenizers) == (1, 1)
    assert has_keys(tb.inspect("census"), "inspect of a census")

    exported = tb.census("bpe", "exported.json", census="census", export=True)
    assert reference_ids(exported.file, TEXTS) == reference_ids("bpe", TEXTS)
    report = tb.identify("encoded", census="census", workers=1)
    assert has_keys(report, "identify")
    assert (report.verdict, report.best) == ("identified", [exported.hash])
    assert {"hash", "hashes", "models", "score", "chance", "convincing", "samples", "problem"} <= set(
        report.candidates[0]
    )
    report = tb.identify("configs", census="census", input_config="second", input_split="test", column="other")
    assert report.largest_id == 99
    assert tb.identify("raw/ids.bin", census="census", input_dtype="uint16").sampled_tokens == 6


def using_a_census(tb):
    key = tb.census("bpe", "exported.json", census="census", export=True).hash[:12]
    eos = special_id("bpe")
    tb.convert("texts.jsonl", "out", census="census", tokenizer=key, eos=eos)
    assert column_of("out") == encoded("bpe")
    tb.pack("texts.jsonl", "packed", census="census", tokenizer=key, eos=eos, tail="pad")
    tb.unpack("packed", "texts", census="census", tokenizer=key, decode=True)
    assert column_of("texts", "text") == TEXTS
    assert tb.inspect("encoded", census="census", tokenizer=key).tokenizer["hash"].startswith(key)
    assert tb.verify("encoded", census="census", tokenizer=key).ok
    shutil.copytree("encoded", "copy")
    assert key[:8] in tb.card("copy", census="census", tokenizer=key).card


def writing_cards(tb):
    shutil.copytree("choice", "copy")
    Path("copy/README.md").write_text("My own words.\n")
    report = tb.card("copy", column="other", check=True)
    assert has_keys(report, "card")
    assert (report.ok, report.changed, bool(report.diff)) == (False, True, True)
    report = tb.card("copy", column="other", workers=1)
    assert report.card == Path("copy/README.md").read_text(encoding="utf-8")
    assert "My own words." in report.card
    assert tb.card("copy", column="other", check=True).ok
    shutil.copytree("raw", "raw-copy")
    assert "uint16" in tb.card("raw-copy", input_dtype="uint16").card


def failing(tb):
    with pytest.raises(tokenbale.UsageError):
        tb.pack("docs", "out", length=0)
    with pytest.raises(tokenbale.DataError):
        tb.convert("absent", "out")
    with pytest.raises(tokenbale.Unfinished):
        tb.pack("docs", "out", eos=99, length=4, task="0/2")


def loading(tb):
    splits = tb.load("choice", cache_dir="cache")
    assert isinstance(splits, datasets.DatasetDict)
    assert sorted(splits) == ["test", "train"]
    assert isinstance(tb.load("choice", streaming=True), datasets.IterableDatasetDict)
    assert ids_of(tb.load("docs", "documents", "train", False, num_proc=1, cache_dir=Path("cache"))) == DOCUMENTS
    rows = tb.load(source="docs", name="packed-4", split="train", streaming=True, eos=99, workers=1, work_dir="work")
    assert isinstance(rows, datasets.IterableDataset)
    assert ids_of(rows) == ROWS

    rows = tb.load("docs", None, "train", True, length=8, eos="none", bos=98, bos_at="row", tail="pad", pad=0)
    assert ids_of(rows) == [[98, 1, 2, 3, 4, 5, 6, 7], [98, 8, 9, 10, 11, 0, 0, 0]]
    rows = tb.load("docs", "packed-4", "train", True, eos=99, strategy="single", dtype="int64")
    assert (ids_of(rows)[0], rows.features["input_ids"].feature.dtype) == ([1, 2, 3, 99], "int64")
    rows = tb.load(
        "configs",
        "packed-6",
        "test",
        True,
        input_config="second",
        input_split="test",
        column="other",
        drop_columns=["input_ids"],
        input_rows="packed",
    )
    assert ids_of(rows) == [[1, 2, 3, 99, 4, 5], [99, 6, 7, 8, 9, 10]]
    assert ids_of(tb.load("raw/ids.bin", None, "train", True, input_dtype="uint16")) == [[1, 2, 99, 3, 4, 99]]

    rows = tb.load(["ones", "twos"], None, "train", True, weights=[1, 3], max_tokens=64, repeat=True)
    assert sorted(ids_of(rows)) == [[1] * 4] * 4 + [[2] * 4] * 12
    tb.convert("encoded", "shuffled", shuffle=True, seed=3, holdout={"test": 0.25})
    rows = tb.load("encoded", None, "train", True, shuffle=True, seed=3, holdout={"test": 0.25})
    assert ids_of(rows) == column_of("shuffled")

    key = tb.census("bpe", "exported.json", census="census", export=True).hash
    eos = special_id("bpe")
    rows = tb.load("broken.jsonl", None, "train", True, census="census", tokenizer=key, eos=eos, on_error="skip")
    assert ids_of(rows) == encoded("bpe")
    rows = tb.load("encoded", None, "train", True, from_tokenizer="bpe", tokenizer="other-bpe")
    assert ids_of(rows) == encoded("other-bpe")


def building(tb):
    builder = tb.builders.CorpusBuilder("docs", "packed-4", "cache", eos=99)
    assert isinstance(builder, datasets.ArrowBasedBuilder)
    assert {"documents", "packed-1024"} <= set(builder.config_names)
    builder.download_and_prepare()
    assert ids_of(builder.as_dataset("train")) == ROWS
    builder = tb.builders.CorpusBuilder(source=[Path("docs")], config_name=None, cache_dir="cache")
    assert ids_of(builder.as_streaming_dataset("train")) == DOCUMENTS

    builder = tb.builders.CensusBuilder("census")
    assert isinstance(builder, tb.builders.CorpusBuilder)
    assert (builder.config.name, tuple(builder.config_names)) == ("models", ("models", "tokenizers"))
    builder = tb.builders.CensusBuilder(census="census", config_name="tokenizers", cache_dir="cache", workers=1)
    assert len(set(ids_of(builder.as_streaming_dataset("train"), "hash"))) == 2


def passing_python_values(tb):
    """Arguments by name, paths, lists, tuples, dicts, and None or False for a default."""
    report = tb.pack(
        sources=(Path("ones"), Path("twos")),
        destination=Path("out"),
        eos="99",
        length="1_0",
        weights=(0.5, 0.5),
        max_tokens="1K",
        repeat=True,
        holdout={"test": 0.3},
        drop_columns=("id",),
        shuffle=False,
        tokenizer=None,
        strategy=None,
        work_dir=Path("work"),
    )
    assert report.splits["train"]["rows"] == 100
    assert tb.convert(sources=iter(["docs"]), destination="fast", to="FAST_LLM").format == "fast-llm"
    assert tb.unpack(source="out", destination="documents").ok
    with pytest.raises(tb.Unfinished):
        tb.pack("docs", "shared", eos=99, length=4, task=(0, 2))
    assert tb.inspect(source=Path("encoded"), tokenizer=Path("bpe")).rows == 40
    assert tb.verify(source="fast", against=Path("docs")).ok
    assert tb.repair(source="fast", destination="saved").lost == []
    assert tb.census(models=Path("bpe"), destination=Path("mine")).models == 1
    assert tb.identify(source="encoded", census=Path("mine")).verdict == "identified"
    assert not tb.card(dataset=Path("out")).changed


def reading_reports_and_errors(tb):
    assert tuple(map(int, tb.__version__.split(".")[:2])) >= (0, 1)
    report = tb.convert("docs", "out")
    assert isinstance(report, tb.Report)
    assert isinstance(report, Mapping)
    assert (report.ok, report.rows, report["rows"], report.get("absent")) == (True, 4, 4, None)
    assert json.loads(json.dumps(dict(report))) == dict(report.items())
    assert len(report) == len(list(report))
    assert not hasattr(report, "absent")
    assert "out" in str(report)
    assert repr(report).startswith("Report(")
    mine = tb.Report(facts={"rows": 1}, summary="One row.")
    assert (dict(mine), str(mine)) == ({"ok": True, "rows": 1}, "One row.")
    assert dict(tb.Report({"ok": False}, "")) == {"ok": False}

    with pytest.raises(tb.DataError) as caught:
        tb.convert("broken.jsonl", "broken")
    error = pickle.loads(pickle.dumps(caught.value))
    assert "broken.jsonl" in error.where
    assert error.args == (error.where, error.problem, error.cure)
    assert "--on-error" in error.cure
    assert error.cure in str(error)
    mine = tb.DataError(where="a.bin", problem="it is short", cure="Copy it again.")
    assert (
        str(mine) == str(tb.DataError("a.bin", "it is short", "Copy it again.")) == "a.bin: it is short. Copy it again."
    )
    assert all(issubclass(kind, tb.TokenbaleError) for kind in (tb.DataError, tb.UsageError, tb.Unfinished))
    with pytest.raises(tb.UsageError):
        tb.pack("docs", "typo", **{"lenght": 4})


def typing_commands(tb):
    assert command("--version") == (0, f"tokenbale {tb.__version__}\n")
    assert command("--help")[0] == 0
    status, output = command("pack", "--eos=99", "ones", "--output", "out", "twos", "--length", "5")
    assert (status, len(column_of("out"))) == (0, 9)
    assert "out" in output
    assert command("pack", "docs")[0] == 2


def publishing(tb):
    """Needs a Hub with the models org/a, org/b and other/c, and with a dataset user/bare that has no card."""
    tb.pack("docs", "out", eos=99, length=4)
    plan = tb.push("out", "user/name", dry_run=True)
    assert (plan.dry_run, plan.commit) == (True, None)
    report = tb.push("out", "user/name", private=True, workers=1)
    assert has_keys(report, "push")
    assert (report.repo_id, sorted(report.uploaded), report.deleted) == ("user/name", sorted(plan.uploaded), [])
    tb.convert("docs", "draft")
    assert tb.push("draft", "user/name", revision="draft").commit
    assert not tb.card("user/bare", revision="draft", check=True).ok
    assert tb.card("user/bare", revision="draft", push=True).changed
    assert tb.card("user/bare", revision="draft", check=True).ok

    assert tb.census([], "by-author", author="org").models == 2
    assert tb.census([], "by-search", search="o", limit=1).models == 1


def running_on_ray(tb):
    tb.pack("docs", "packed", eos=99, length=4, tail="pad", ray="local", workers=1)
    tb.unpack("packed", "documents", ray="local", workers=1)
    tb.convert("documents", "pairs", to="megatron", ray="local", workers=1)
    assert tb.verify("pairs", against="docs", ray="local", workers=1).ok
