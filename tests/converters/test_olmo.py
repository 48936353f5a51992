"""With the real OLMo-core, which is optional."""

from itertools import accumulate, pairwise

import pyarrow as pa
import pytest

import tokenbale
from support.corpora import random_documents, write_parquet

pytestmark = pytest.mark.slow
olmo = pytest.importorskip("olmo_core.data")


def test_the_printed_config_reads_the_rows_and_their_mask(tmp_path):
    rows = [document[:8] for document in random_documents(80) if len(document) >= 8]
    loss = [[token % 3 > 0 for token in row] for row in rows]
    source = write_parquet(tmp_path / "in", rows, loss=pa.array(loss))
    report = tokenbale.convert(source, tmp_path / "out", consumer="olmo", shard_size=1000)
    assert report.shards > 1
    names = {**vars(olmo), "SEQUENCE_LENGTH": 8, "TOKENIZER_CONFIG": olmo.TokenizerConfig.gpt2()}
    dataset = eval("\n".join(report.usage), names).build()
    items = [dataset[number] for number in range(len(dataset))]
    assert [item["input_ids"].tolist() for item in items] == rows
    assert [item["label_mask"].tolist() for item in items] == loss


def test_it_finds_the_documents_in_the_csv(tmp_path):
    from olmo_core.data.utils import iter_document_indices

    documents = random_documents(30)
    tokenbale.convert(write_parquet(tmp_path / "in", documents), tmp_path / "out", consumer="olmo")
    (file,) = (tmp_path / "out").glob("*.npy")
    assert list(iter_document_indices(file)) == list(pairwise(accumulate(map(len, documents), initial=0)))
