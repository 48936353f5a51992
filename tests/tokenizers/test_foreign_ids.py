import pyarrow as pa
import pytest

from support.tokenizer_files import MULTILINGUAL
from support.tokenizers import sample_texts, write_tokenizer
from tokenbale._model.ragged import Ragged
from tokenbale._tokenizers.finding import find_tokenizer
from tokenbale._tokenizers.foreign_ids import foreign_ids_warning

TEXTS = pa.array(sample_texts(60))


def rows_of(lists):
    return Ragged.from_arrow(pa.array(lists))


@pytest.mark.parametrize("family", ["BPE", "WordPiece", "Unigram", "WordLevel"])
def test_a_tokenizers_own_ids_give_no_warning(family, tmp_path):
    tokenizer = find_tokenizer(str(write_tokenizer(tmp_path, family)), None)
    assert foreign_ids_warning(tokenizer, tokenizer.encode(TEXTS)) is None


def test_each_sign_of_another_tokenizer(bpe, tmp_path):
    tokenizer, other = (find_tokenizer(str(folder), None) for folder in (bpe, write_tokenizer(tmp_path, seed=3)))
    assert "of its ids change" in foreign_ids_warning(tokenizer, other.encode(TEXTS))
    assert "hold id 9000" in foreign_ids_warning(tokenizer, rows_of([[1, 9000]]))
    assert "ends in id 97" in foreign_ids_warning(tokenizer, rows_of([[n, 97] for n in range(20)]))


def test_a_separator_that_the_user_gave_is_no_sign(bpe):
    rows = rows_of([[n, 9000, 97] for n in range(20)])
    assert foreign_ids_warning(find_tokenizer(str(bpe), None), rows, separators=[97, 9000]) is None


@pytest.mark.slow
def test_real_tokenizers_know_their_own_ids():
    names = ["openai-community/gpt2", "google-bert/bert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    tokenizers = [find_tokenizer(name, None) for name in names]
    texts = pa.array([*sample_texts(60), *MULTILINGUAL])
    warned = [[bool(foreign_ids_warning(named, real.encode(texts))) for named in tokenizers] for real in tokenizers]
    assert warned == [[False, True, True], [True, False, True], [True, True, False]]
