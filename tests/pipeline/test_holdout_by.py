"""With --holdout-by content or a column, a document keeps its split whatever happens around it."""

import random

import pytest

import tokenbale
from support.corpora import read_rows, read_table, write_jsonl
from support.curation import EOS, bare, records, write_records
from tokenbale import DataError, UsageError

HOLDOUT = {"validation": 0.2, "test": 0.1}


def splits_by(key, folder):
    found = {}
    for split in ("train", *HOLDOUT):
        for item in read_table(folder, split).to_pylist():
            found.setdefault(key(item), set()).add(split)
    return found


@pytest.mark.parametrize(
    ("rule", "key"), [("content", lambda item: tuple(bare(item["input_ids"]))), ("column:id", lambda item: item["id"])]
)
def test_a_document_keeps_its_split_when_others_are_added_removed_and_reordered(rule, key, tmp_path):
    first = records(0, 600)
    second = random.Random(0).sample(first[100:] + records(1, 300, "new"), 800)
    write_records(tmp_path / "first.parquet", first)
    write_jsonl(tmp_path / "second.jsonl", second)
    options = {"holdout": HOLDOUT, "holdout_by": rule, "eos": EOS}
    tokenbale.convert(tmp_path / "first.parquet", tmp_path / "a", **options)
    tokenbale.convert(tmp_path / "second.jsonl", tmp_path / "b", shuffle=True, to="megatron", **options)
    tokenbale.convert(tmp_path / "first.parquet", tmp_path / "c", seed=1, **options)
    before, after = splits_by(key, tmp_path / "a"), splits_by(key, tmp_path / "b")
    assert all(len(before[name] | after[name]) == 1 for name in before.keys() & after.keys())
    for split, share in HOLDOUT.items():
        assert list(before.values()).count({split}) / len(before) == pytest.approx(share, abs=0.05)
    assert splits_by(key, tmp_path / "c") != before
    tokenbale.pack(tmp_path / "first.parquet", tmp_path / "packed", length=8, tail="pad", **options)
    tokenbale.unpack(tmp_path / "packed", tmp_path / "unpacked")
    assert splits_by(key, tmp_path / "unpacked") == before


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_a_key_keeps_its_split_when_a_file_mixes_numbers_and_text(to, tmp_path):
    items = [{"id": f"a{at}", "input_ids": [at] * (1 + at % 2)} for at in range(60)]
    for name, more in (("plain", []), ("mixed", [{"id": 7, "input_ids": [99]}])):
        source = write_jsonl(tmp_path / f"{name}.jsonl", items + more)
        tokenbale.convert(source, tmp_path / name, holdout="test=0.5", holdout_by="column:id", to=to)
    assert read_rows(tmp_path / "plain", "test") == [
        row for row in read_rows(tmp_path / "mixed", "test") if row != [99]
    ]


def test_a_column_that_cannot_choose_is_refused(tmp_path):
    source = write_records(tmp_path / "rows.parquet", records(0, 30))
    for name, error, message in (
        ("score", DataError, "is null for some"),
        ("meta", UsageError, "text or whole numbers"),
        ("input_ids", UsageError, "--holdout-by content"),
        ("idd", UsageError, "idd"),
    ):
        with pytest.raises(error, match=message):
            tokenbale.convert(source, tmp_path / "out", holdout=HOLDOUT, holdout_by=f"column:{name}")


@pytest.mark.parametrize(
    ("old", "new", "grows", "warns"),
    [
        ({}, {}, True, True),
        ({}, {"shuffle": True}, False, False),
        ({}, {"seed": 1}, False, True),
        ({}, {"holdout_by": "content"}, False, True),
        ({"where": "id < 'doc-2'"}, {"where": "id >= 'doc-5' AND id < 'doc-51' OR id < 'doc-18'"}, False, True),
        ({"holdout_by": "content"}, {"holdout_by": "content"}, True, False),
    ],
)
def test_an_overwrite_warns_if_it_moves_documents(old, new, grows, warns, tmp_path):
    source = write_records(tmp_path / "rows" / "a.parquet", records(0, 51)).parent
    tokenbale.convert(source, tmp_path / "out", holdout=HOLDOUT, **old)
    if grows:
        write_records(source / "b.parquet", records(1, 20))
    for dry_run in (True, False):
        report = tokenbale.convert(source, tmp_path / "out", holdout=HOLDOUT, overwrite=True, dry_run=dry_run, **new)
        assert any("documents move" in note for note in report.notes) == warns


def sites(count=80):
    return [{"input_ids": [at + 1] * (1 + at % 3), "site": f"s{at % 8}"} for at in range(count)]


def held(folder):
    return sorted(row[0] for row in read_rows(folder, "test"))


@pytest.fixture
def held_by_site(tmp_path):
    """The documents that a plain column holds out."""
    source = write_jsonl(tmp_path / "plain.jsonl", sites())
    tokenbale.convert(source, tmp_path / "plain", holdout="test=0.5", holdout_by="column:site")
    return held(tmp_path / "plain")


@pytest.mark.parametrize("other", [lambda at: 1, lambda at: [1] if at % 2 else "a"], ids=["struct", "json"])
def test_a_nested_field_chooses_as_a_column_does(other, held_by_site, tmp_path):
    items = [
        {"input_ids": item["input_ids"], "meta": {"web": {"site": item["site"]}, "other": other(at)}}
        for at, item in enumerate(sites())
    ]
    source = write_jsonl(tmp_path / "a.jsonl", items)
    tokenbale.convert(source, tmp_path / "out", holdout="test=0.5", holdout_by="column:meta.web.site")
    assert held(tmp_path / "out") == held_by_site
    with pytest.raises((UsageError, DataError), match=r"no field 'web\.sit'|'meta\.web\.sit' is null"):
        tokenbale.convert(source, tmp_path / "wrong", holdout="test=0.5", holdout_by="column:meta.web.sit")


@pytest.mark.parametrize("options", [{}, {"where": "num_tokens > 0", "dedup": True, "shuffle": True}])
@pytest.mark.parametrize("extension", ["parquet", "jsonl"])
def test_a_hive_key_chooses_as_a_column_does(extension, options, held_by_site, tmp_path):
    write = write_records if extension == "parquet" else write_jsonl
    for at, item in enumerate(sites(60)):
        write(tmp_path / f"hive/site={item.pop('site')}/{at}.{extension}", [item])
    sources = [tmp_path / "hive", write_jsonl(tmp_path / "rest.jsonl", sites()[60:])]
    tokenbale.convert(sources, tmp_path / "out", holdout="test=0.5", holdout_by="column:site", **options)
    assert held(tmp_path / "out") == held_by_site


def test_a_hive_key_chooses_for_text_that_is_packed_and_appended(bpe, tmp_path):
    options = {"tokenizer": bpe, "length": 8, "tail": "pad", "holdout": "test=0.5", "holdout_by": "column:site"}
    for numbers in (range(8), range(8, 16)):
        for at in numbers:
            write_jsonl(tmp_path / f"hive/site=s{at % 8}/{at}.jsonl", [{"text": "Long river.", "id": f"s{at % 8}"}])
        tokenbale.pack(tmp_path / "hive", tmp_path / "packed", append=True, too_long="truncate", **options)
    tokenbale.unpack(tmp_path / "packed", tmp_path / "out")
    tokenbale.convert(tmp_path / "hive", tmp_path / "by_id", holdout="test=0.5", holdout_by="column:id")
    assert sorted(read_rows(tmp_path / "out", "test", "id")) == sorted(read_rows(tmp_path / "by_id", "test", "id"))


def test_a_file_without_the_hive_key_is_refused(tmp_path):
    for folder in ("site=a", "other"):
        write_jsonl(tmp_path / "hive" / folder / "a.jsonl", [{"input_ids": [1]}])
    with pytest.raises(DataError, match="'site' is null for some"):
        tokenbale.convert(tmp_path / "hive", tmp_path / "out", holdout="test=0.5", holdout_by="column:site")


def test_a_dropped_column_is_refused_with_a_fix_that_works(held_by_site, tmp_path):
    options = {"holdout": "test=0.5", "holdout_by": "column:site", "drop_columns": "site"}
    with pytest.raises(UsageError, match=r"--drop-columns removes it first.*second run"):
        tokenbale.convert(tmp_path / "plain.jsonl", tmp_path / "out", **options)
    tokenbale.convert(tmp_path / "plain", tmp_path / "out", drop_columns="site")
    assert held(tmp_path / "out") == held_by_site
    assert read_table(tmp_path / "out", "test").column_names == ["input_ids"]
