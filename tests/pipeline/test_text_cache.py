import pytest

import tokenbale
from support.corpora import flat, read_rows, write_jsonl
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale._pipeline.scan import text_cache

TEXTS = {"web": sample_texts(40, seed=1), "code": sample_texts(40, seed=2)}


@pytest.fixture
def pack(bpe, tmp_path, new_folder, monkeypatch):
    """Packs in one work folder. Returns the packed tokens, and how many parts were tokenized for them."""
    for name, texts in TEXTS.items():
        write_jsonl(tmp_path / f"{name}.jsonl", ({"text": text, "title": text[:9]} for text in texts))
    real, calls = text_cache._cache_part, []
    monkeypatch.setattr(text_cache, "_cache_part", lambda *arguments: calls.append(1) or real(*arguments))

    def run(names, **options):
        calls.clear()
        sources, out = [tmp_path / f"{name}.jsonl" for name in names], new_folder()
        tokenbale.pack(sources, out, **{"tokenizer": bpe, "tail": "keep", "work_dir": tmp_path / "work", **options})
        return flat(read_rows(out)), len(calls)

    assert run(["web", "code"])[1] == 2
    return run


def expected(tokenizer, texts):
    return flat([*ids, special_id(tokenizer)] for ids in reference_ids(tokenizer, texts))


def test_reordering_the_sources_tokenizes_nothing_again(pack, bpe):
    assert pack(["code", "web"]) == (expected(bpe, TEXTS["code"] + TEXTS["web"]), 0)


def test_a_token_limit_tokenizes_nothing_again(pack, bpe):
    assert pack(["web", "code"], max_tokens=100) == (expected(bpe, TEXTS["web"])[:100], 0)


@pytest.mark.parametrize("options", [{"shuffle": True}, {"holdout": "test=0.2"}, {"weights": "1,1"}, {"to": "mds"}])
def test_later_stages_tokenize_nothing_again(pack, options):
    assert pack(["web", "code"], **options)[1] == 0


def test_another_column_or_tokenizer_is_never_served_from_the_cache(pack, bpe, tmp_path):
    assert pack(["web"], column="title") == (expected(bpe, [text[:9] for text in TEXTS["web"]]), 1)
    other = write_tokenizer(tmp_path / "other", seed=5)
    assert pack(["web"], tokenizer=other) == (expected(other, TEXTS["web"]), 1)
