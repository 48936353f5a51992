"""What the files beside a tokenizer add to it, and what happens when they disagree with it."""

import json

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import read_rows, write_jsonl
from support.tokenizers import BOS, EOS, reference_ids, special_id, tokenizer_document, write_tokenizer
from tokenbale._tokenizers.finding import find_tokenizer, same_vocabulary

NEXT_ID = len(tokenizer_document()["model"]["vocab"]) + 2


def with_files(folder, **contents):
    write_tokenizer(folder)
    for name, content in contents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return find_tokenizer(str(folder), None)


def adding(token, number=NEXT_ID, **flags):
    return {"eos_token": EOS, "added_tokens_decoder": {number: {"content": token, **flags}}}


def test_a_token_that_only_the_config_adds_is_used_and_decoded(tmp_path):
    assert with_files(tmp_path / "model", tokenizer_config=adding("<new>")).warnings == ()
    source = write_jsonl(tmp_path / "texts.jsonl", [{"text": "<new>"}])
    tokenbale.convert(source, tmp_path / "ids", tokenizer=tmp_path / "model")
    tokenbale.convert(tmp_path / "ids", tmp_path / "texts", decode=True)
    assert read_rows(tmp_path / "ids") == [[NEXT_ID, NEXT_ID - 2]]
    assert read_rows(tmp_path / "texts", column="text") == ["<new>"]


def test_added_tokens_json_of_older_models_is_used(tmp_path):
    tokenizer = with_files(tmp_path, added_tokens={"<end>": NEXT_ID}, tokenizer_config={"eos_token": "<end>"})
    assert (tokenizer.record.eos, tokenizer.special_strings["<end>"]) == (NEXT_ID, NEXT_ID)


@pytest.mark.slow
def test_added_tokens_get_the_ids_of_transformers(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = adding("<new>", lstrip=True) | {"tokenizer_class": "PreTrainedTokenizerFast"}
    config["added_tokens_decoder"][NEXT_ID + 5] = {"content": "<after a gap>", "special": True}
    tokenizer, text = with_files(tmp_path, tokenizer_config=config), "a <new> b<after a gap>"
    own = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.with_special_tokens("ids").encode(pa.array([text])).values.tolist() == own(text)["input_ids"]


def test_a_dataset_written_without_the_configs_tokens_still_matches_its_tokenizer(tmp_path):
    """Release 0.1.0 ignored them, and so recorded the same as for a config that adds none."""
    model = write_tokenizer(tmp_path / "model")
    tokenbale.convert(write_jsonl(tmp_path / "a.jsonl", [{"text": "<new>"}]), tmp_path / "ids", tokenizer=model)
    with_files(model, tokenizer_config=adding("<new>"))
    assert tokenbale.verify(tmp_path / "ids", tokenizer=model).ok
    tokenbale.convert(tmp_path / "ids", tmp_path / "texts", decode=True, tokenizer=model)
    assert read_rows(tmp_path / "texts", column="text") == ["<new>"]


def test_two_configs_that_add_different_tokens_do_not_match(tmp_path):
    one, other = (with_files(tmp_path / token, tokenizer_config=adding(token)).record for token in ("<1>", "<2>"))
    assert not same_vocabulary(one, other)


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        ({"config": {"eos_token_id": 7}}, "and config.json says id 7"),
        ({"generation_config": {"eos_token_id": [7, 8]}}, "generation_config.json says id 7"),
        ({"special_tokens_map": {"eos_token": {"content": BOS}}}, "special_tokens_map.json says id"),
        ({"config": []}, "config.json: it is not a JSON object"),
        ({"tokenizer_config": adding("<new>", 7)}, "gives the token '<new>' the id 7"),
        ({"tokenizer_config": {"eos_token": EOS, "additional_special_tokens": ["<a>"]}}, "no file gives an id"),
    ],
)
def test_files_that_disagree_give_one_warning(contents, warning, tmp_path):
    tokenizer = with_files(tmp_path, **contents)
    assert tokenizer.record.eos == special_id(tmp_path)
    assert [warning in sentence for sentence in tokenizer.warnings] == [True]


def test_files_that_agree_give_none(tmp_path):
    stops = {"eos_token_id": [7, NEXT_ID - 2]}
    assert with_files(tmp_path, generation_config=stops, special_tokens_map={"eos_token": EOS}).warnings == ()


def test_dropout_is_switched_off(bpe, tmp_path):
    model = tokenizer_document()["model"] | {"dropout": 0.9}
    tokenizer = find_tokenizer(str(write_tokenizer(tmp_path, model=model)), None)
    assert [tokenizer.encode(pa.array(["the river"])).values.tolist()] == reference_ids(bpe, ["the river"])
    assert "dropout" in tokenizer.warnings[0]


def test_the_id_that_leads_every_text(tmp_path):
    assert with_files(tmp_path).leading_id is None
    assert with_files(tmp_path, tokenizer_config={"add_bos_token": True, "bos_token": BOS}).leading_id == NEXT_ID - 1
    edges = {"type": "BertProcessing", "cls": [BOS, NEXT_ID - 1], "sep": [EOS, NEXT_ID - 2]}
    assert find_tokenizer(str(write_tokenizer(tmp_path, post_processor=edges)), None).leading_id == NEXT_ID - 1
