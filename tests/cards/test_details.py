"""What a card is told, and that it remembers it."""

import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import datasets
import pytest
import yaml
from huggingface_hub import DatasetCard

import tokenbale
from support.corpora import run_command, write_parquet
from support.paths import ROOT
from support.tokenizers import reference_ids, special_id
from tokenbale import DataError, UsageError
from tokenbale._model.manifest import read_manifest
from tokenbale.cards.details import CardDetails
from tokenbale.cards.render import card_files

TEXTS = ["The first document, in plain words.", "Another one."]


def test_what_a_card_was_told_survives_the_next_run(tmp_path):
    source = write_parquet(tmp_path / "source", [[1, 2], [3]], score=[1, 2])
    tokenbale.convert(source, out := tmp_path / "out")
    tokenbale.card(out, title="Our corpus", license="odc-by", language="no,en", describe="score=Quality, from 0 to 5.")
    tokenbale.convert(source, out, overwrite=True, shuffle=True)
    card = DatasetCard.load(out / "README.md")
    assert (card.data.pretty_name, card.data.license, card.data.language) == ("Our corpus", "odc-by", ["no", "en"])
    assert "\n# Our corpus\n" in card.text
    assert "| `score` | `int64` | Quality, from 0 to 5. |" in card.text
    assert len(datasets.load_dataset(str(out), split="train")) == 2
    assert "Quality" not in tokenbale.card(out, describe="score=").card
    with pytest.raises(UsageError, match="no column 'scroe'"):
        tokenbale.card(out, describe={"scroe": "Quality."})


def test_the_tokenizer_eos_and_column_of_others_data_survive_without_the_tokenizers_file(bpe, tmp_path):
    folder = write_parquet(tmp_path / "theirs", [[1], [2]], other=reference_ids(bpe, TEXTS))
    shutil.copytree(bpe, tmp_path / "tokenizer")
    eos = special_id(bpe)
    card = tokenbale.card(folder, column="other", tokenizer=tmp_path / "tokenizer", eos=eos).card
    assert f"```text\n{TEXTS[0]}\n```" in card
    assert f"| EOS | {eos} | ends a document, according to the publisher |" in card
    assert "encoded as" not in card
    shutil.rmtree(tmp_path / "tokenizer")
    assert tokenbale.card(folder).card == card
    assert "| EOS |" not in tokenbale.card(folder, eos="none").card


def test_a_card_remembers_how_to_read_the_files(tmp_path):
    (tmp_path / "ids.tokens").write_bytes(bytes([1, 0, 2, 0, 3, 0]))
    card = tokenbale.card(tmp_path, input_format="raw", input_dtype="uint16").card
    assert "**3 tokens**" in card
    assert tokenbale.card(tmp_path).card == card


def test_a_card_forgets_what_new_data_contradicts(bpe, tmp_path):
    folder = write_parquet(tmp_path / "theirs", reference_ids(bpe, TEXTS))
    tokenbale.card(folder, tokenizer=bpe)
    write_parquet(folder, [[60_000]])
    card = tokenbale.card(folder).card
    assert ("The tokenizer is not recorded" in card, TEXTS[0] in card, "[60000]" in card) == (True, False, True)


def test_an_eos_that_the_manifest_contradicts_is_refused(tmp_path):
    tokenbale.pack(write_parquet(tmp_path / "source", [[1, 2, 3]]), tmp_path / "out", eos=0, length=4)
    with pytest.raises(DataError, match="written with EOS 0"):
        tokenbale.card(tmp_path / "out", eos=5)


def test_a_card_of_the_first_release_keeps_its_prose_in_place(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "v1" / "parquet", tmp_path / "old")
    text = (folder / "README.md").read_text()
    for name, words in (("concat", "# Our title\n\nAbove.\n\n"), ("best-fit", "Between.\n\n")):
        text = text.replace(f"<!-- tokenbale:begin {name}", f"{words}<!-- tokenbale:begin {name}")
    (folder / "README.md").write_text(text + "\nBelow.\n")
    card = tokenbale.card(folder).card
    landmarks = re.findall(r"^# .*|^Above|^Between|^Below|(?<=begin )\S+", card, re.M)
    assert landmarks == ["# Our title", "Above", "(overview)", "concat", "Between", "best-fit", "(closing)", "Below"]
    assert ("tokens decode to" in card, "--drop-columns" in card) == (True, False)
    assert "| 18 | 269 | 19 |" in card  # rows, real tokens and padding of best-fit
    assert tokenbale.card(folder, check=True).ok


def test_the_publishers_text_stays_text(tmp_path):
    hostile = "a|b <script>x</script>\n---\n```\n<!-- tokenbale:end (overview) -->\n"
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2], [3]]), out := tmp_path / "out")
    manifest = read_manifest(str(out))
    (config,) = manifest.configs
    sources = (replace(config.sources[0], name=hostile),) * 2
    manifest = manifest.with_config(replace(config, sources=sources))
    values = dict.fromkeys(("title", "description", "citation"), hostile) | {"columns": {"id": hostile}}
    files = card_files(None, manifest, "README.md", CardDetails.from_mapping(values))
    card = files.pop("README.md").decode()
    header, body = card.split("\n---\n", 1)
    assert yaml.safe_load(header)["tokenbale"]["description"] == hostile.strip()
    assert "<script>" not in re.sub(r"(?s)(`{3,})\w+\n.*?\n\1\n", "", body)
    assert card_files(card, manifest, "README.md")["README.md"].decode() == card
    labels = [text.text for text in ElementTree.fromstring(files[".card/sources-default.svg"])]
    assert any(label and label.startswith("a|b <script>") for label in labels)


def test_a_recipes_card_gives_header_keys_and_refuses_unknown_ones(tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1]]), out := tmp_path / "out")
    values = {"description": "See [us](https://example.org).", "tags": ["web"], "viewer": False, "license": ["mit"]}
    details, manifest = CardDetails.from_mapping(values), read_manifest(str(out))
    card = card_files(None, manifest, "README.md", details)["README.md"].decode()
    data = DatasetCard(card).data
    assert (data["tags"], data["viewer"], data.license) == (["web", "tokenbale", "pretokenized"], False, "mit")
    assert "\nSee [us](https://example.org).\n" in card
    assert card_files(card, manifest, "README.md", details)["README.md"].decode() == card
    with pytest.raises(ValueError, match="the nearest is 'license'"):
        CardDetails.from_mapping({"licence": "mit"})


def test_an_empty_licence_removes_the_one_in_the_card(tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]]), folder := tmp_path / "dataset")
    plain = (folder / "README.md").read_text()
    tokenbale.card(folder, license="mit", language="en")
    assert not tokenbale.card(folder).changed
    done = run_command("card", folder, "--license", "", "--language", "")
    assert done.stdout.strip().endswith("It now names no licence.")
    assert (folder / "README.md").read_text() == plain
