"""A BOS that a trainer implies counts as an option of the run, as one that the user gave does."""

import json

import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl
from support.tokenizers import BOS, EOS, special_id, write_tokenizer
from tokenbale import UsageError


@pytest.fixture
def options(tmp_path):
    folder = write_tokenizer(tmp_path / "tokenizer")
    settings = {"eos_token": EOS, "bos_token": BOS, "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {"tokenizer": folder, "consumer": "modernbert"}


@pytest.fixture
def texts(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", [{"text": "one"}, {"text": "two"}])


def test_a_run_without_it_is_another_run(texts, options, tmp_path):
    tokenbale.convert(texts, tmp_path / "out", **options)
    with pytest.raises(UsageError, match="already holds a dataset"):
        tokenbale.convert(texts, tmp_path / "out", bos="none", **options)


def test_every_addition_gets_it(texts, options, tmp_path):
    out = tmp_path / "out"
    more = write_jsonl(tmp_path / "more.jsonl", [{"text": "three"}])
    tokenbale.convert(texts, out, **options)
    with pytest.raises(UsageError, match="was made with --bos"):
        tokenbale.convert(more, out, append=True, bos="none")
    tokenbale.convert(more, out, append=True)
    assert [row[0] for row in read_rows(out)] == [special_id(options["tokenizer"], BOS)] * 3
