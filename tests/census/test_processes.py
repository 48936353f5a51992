"""A census gives the same result whether or not other processes do the work."""

import json
import os
from contextlib import closing

import pytest
import zstandard

import tokenbale
from support.corpora import read_table, write_jsonl
from support.tokenizers import sample_texts, write_tokenizer
from tokenbale import TokenbaleError
from tokenbale._census.building.store import StoredRow
from tokenbale._census.processes import Processes


@pytest.fixture
def no_local_work(monkeypatch):
    if Processes(2).count < 2:
        pytest.skip("needs two cores")
    monkeypatch.setattr("tokenbale._census.processes._LOCAL_BYTES", 0)


@pytest.fixture
def models(tmp_path):
    for number, family in enumerate(["BPE", "BPE", "WordPiece", "Unigram"]):
        write_tokenizer(tmp_path / "models" / f"m{number}", family, seed=number)
    (write_tokenizer(tmp_path / "models" / "cut") / "tokenizer.json").write_text('{"model": ')
    return tmp_path / "models"


def tables(census):
    return [read_table(census, input_config=name) for name in ("models", "tokenizers")]


@pytest.mark.slow
def test_a_census_and_its_ranking_do_not_depend_on_the_workers(no_local_work, models, tmp_path):
    text = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in sample_texts(5)])
    built = [tokenbale.census(models, tmp_path / f"{workers}", workers=workers) for workers in (1, 2)]
    assert dict(built[0]) == dict(built[1])
    assert (built[1].tokenizers, [skip["model"] for skip in built[1].skipped]) == (4, ["models/cut"])
    assert tables(tmp_path / "1") == tables(tmp_path / "2")
    ranked = [tokenbale.compare(census=tmp_path / "1", text=text, workers=workers) for workers in (1, 2)]
    assert ranked[0].efficiency == ranked[1].efficiency != []


def test_a_process_that_dies_is_reported(no_local_work):
    with closing(Processes(2)) as processes, pytest.raises(TokenbaleError, match="ended early"):
        processes.call(1, os._exit, 1)


def test_rows_that_a_stopped_crawl_of_the_first_release_left_are_written(models, tmp_path, monkeypatch):
    def as_one_json_object(row):
        data = json.dumps(row, default=bytes.decode).encode()
        return StoredRow(len(data), zstandard.compress(data))

    tokenbale.census(models, tmp_path / "new")
    monkeypatch.setattr(StoredRow, "of", as_one_json_object)
    tokenbale.census(models, tmp_path / "old")
    assert tables(tmp_path / "old") == tables(tmp_path / "new")
