"""What a card says of the data."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.parquet as pq
import pytest

import tokenbale
from support.corpora import read_rows, run_command, write_jsonl, write_parquet
from support.tokenizer_files import PATTERN, write_rank_file
from tokenbale._model.config import Addition, ChatRecord, Dropped, RepairRecord, TextRecord
from tokenbale._model.manifest import read_manifest
from tokenbale.cards.render import update_card


def labels(plot):
    return [text.text for text in ElementTree.parse(plot).iter("{http://www.w3.org/2000/svg}text")][1:]


def test_the_snippets_load_a_row_and_decode_it(bpe, tmp_path, monkeypatch):
    source = write_jsonl(tmp_path / "texts.jsonl", [{"text": "Some plain words."}])
    tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, eos="none")
    monkeypatch.chdir(tmp_path / "out")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", Path("README.md").read_text(), re.S):
        exec(snippet, names)
    assert names["text"] == "Some plain words."


def test_the_card_of_a_tiktoken_corpus_shows_a_way_to_decode_that_works(tmp_path):
    pytest.importorskip("tiktoken")
    source = write_jsonl(tmp_path / "texts.jsonl", [{"text": "Some plain words."}])
    ranks = write_rank_file(tmp_path / "model" / "a.tiktoken")
    tokenbale.convert(source, tmp_path / "ids", tokenizer=ranks, tokenizer_regex=PATTERN, eos="none")
    tokenbale.convert(tmp_path / "ids", tmp_path / "out", config="copy")
    card = (tmp_path / "out" / "README.md").read_text()
    assert "Tokenizer.from_file" not in card
    (command,) = re.findall(r"^tokenbale (inspect .*)", card, re.M)
    assert "Some plain words." in run_command(*command.split(), cwd=tmp_path / "out").stdout


def test_configs_are_compared_in_one_table_and_padding_is_counted_apart(tmp_path):
    source, out = write_parquet(tmp_path / "source", [[1] * 5, [2] * 6, [3] * 2]), tmp_path / "out"
    tokenbale.convert(source, out, config="documents")
    report = tokenbale.pack(source, out, config="fitted", eos=9, pad=0, length=8, strategy="best-fit")
    card = (out / "README.md").read_text()
    assert sum(row.count(0) for row in read_rows(out, input_config="fitted")) == 8
    assert "| `documents` | a document | `train` | 3 | 13 | 0 |" in card
    assert "| `fitted` | 8 tokens, packed by `best-fit` | `train` | 3 | 16 | 8 |" in card
    assert card.count("import load_dataset") == card.count("| `input_ids` |") == 1
    assert not [note for note in report.notes if note in card]


def test_the_plots_show_the_true_counts_and_are_not_taken_for_data(tmp_path):
    sources = [write_parquet(tmp_path / "web", [[1], [1] * 4, [1] * 7]), write_parquet(tmp_path / "code", [[2] * 4])]
    tokenbale.convert(sources, out := tmp_path / "out")
    assert labels(out / ".card" / "lengths-default.svg") == [
        *("1", "1 (25.0%)", "2 to 3", "0 (0.0%)", "4 to 7", "3 (75.0%)")
    ]
    assert labels(out / ".card" / "sources-default.svg") == ["web", "12 (75.0%)", "code", "4 (25.0%)"]
    assert pq.read_table(out / "data").num_rows == 4
    assert tokenbale.verify(out).ok
    (out / ".card" / "sources-default.svg").unlink()
    assert not tokenbale.card(out, check=True).ok
    tokenbale.convert(sources[1], out, overwrite=True)
    assert not (out / ".card").exists()


def test_every_column_of_a_census_is_described(bpe, tmp_path):
    tokenbale.census(bpe, tmp_path / "census")
    card = (tmp_path / "census" / "README.md").read_text()
    section = card.partition("## Columns")[2].partition("\n## ")[0]
    assert len(re.findall(r"^\| `\w+` \| `.*` \| \w.*\. \|$", section, re.M)) == 63
    assert "\n# Tokenizer census\n" in card


@pytest.mark.parametrize(
    ("changes", "source_changes", "words"),
    [
        ({"text": TextRecord(200, 3, 0, "text")}, {}, "stands for 1.50% of the tokens (3)"),
        ({"chat": ChatRecord("{{ messages }}", "last")}, {}, "The labels train on the last turn of the assistant"),
        ({"trained_tokens": 1}, {}, "The loss is computed on 1 token (25.0%)"),
        ({"repair": RepairRecord(2, 30)}, {}, "It lacks 2 rows of the original, with 30 tokens"),
        ({"repair": RepairRecord(None, None)}, {}, "An unknown number of rows was lost"),
        ({"additions": (Addition(("more",), 5, 50),)}, {}, "| 1 | `more` | 5 | 50 |"),
        ({}, {"separators": 1}, "| 2 | 3 | 1 |"),
        ({}, {"dropped": {"too_short": Dropped(1, 2)}}, "1 document with 2 tokens (too short)"),
        ({}, {"hub_id": "a/b"}, "[`a/b`](https://huggingface.co/datasets/a/b)"),
        ({}, {"license": ("mit",), "language": ("en",)}, "| `en` | `mit` |"),
    ],
)
def test_the_card_shows_what_the_manifest_records(changes, source_changes, words, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1], [2, 3, 4]]), tmp_path / "out")
    manifest = read_manifest(str(tmp_path / "out"))
    (config,) = manifest.configs
    config = replace(config, sources=(replace(config.sources[0], **source_changes),), **changes)
    card = update_card(None, manifest.with_config(config), "README.md")
    assert words in card
    assert "license:" not in card
