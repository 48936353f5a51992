"""`search` and `audit` on a real S3 server."""

import pytest

import tokenbale
from support.s3 import S3
from support.searching import write_texts
from support.tokenizers import sample_texts
from tokenbale._storage import storage

pytestmark = pytest.mark.slow


def test_a_bucket_gives_the_reports_that_a_folder_gives_and_is_not_written_to(tmp_path, tmp_path_factory, bpe):
    texts = write_texts(tmp_path / "texts.jsonl", sample_texts(50) * 2)
    with S3(tmp_path_factory.mktemp("s3")) as s3:
        for target in ("parquet", "mds", "megatron"):
            url, local = f"{s3.folder()}/{target}", tmp_path / target
            for folder in (url, local):
                tokenbale.pack(texts, folder, tokenizer=bpe, length=32, to=target, shard_size=4000)
            files = storage.walk(url, hidden=True)
            found, audit = tokenbale.search(url, "e "), tokenbale.audit(url)
            assert found.count > 0
            assert audit.duplicates["documents"] > 0
            assert (dict(found), dict(audit)) == (dict(tokenbale.search(local, "e ")), dict(tokenbale.audit(local)))
            assert storage.walk(url, hidden=True) == files
