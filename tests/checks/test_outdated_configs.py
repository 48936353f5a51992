"""`verify` warns about a config whose parent has changed."""

from dataclasses import replace

import pytest

import tokenbale
from support.corpora import random_documents, write_parquet
from tokenbale._model.config import Parent
from tokenbale._model.manifest import read_manifest


@pytest.mark.parametrize("quick", [False, True])
def test_a_replaced_parent_is_a_warning(quick, tmp_path):
    source, folder = write_parquet(tmp_path / "source", random_documents(20)), tmp_path / "ours"
    tokenbale.convert(source, folder, config="documents", eos=0)
    tokenbale.pack(folder, folder, config="packed", length=16)
    manifest = read_manifest(str(folder))
    packed = replace(manifest.get("packed"), made_from=(Parent("documents", manifest.get("documents").stamp),))
    (folder / "tokenbale.json").write_bytes(manifest.with_config(packed).dump())
    assert tokenbale.verify(folder, quick=quick).warnings == []
    tokenbale.convert(source, folder, config="documents", eos=0, shuffle=True, overwrite=True)
    report = tokenbale.verify(folder, quick=quick)
    (warning,) = report.warnings
    assert report.ok
    assert warning.startswith("Outdated config: 'packed' was made from 'documents', which has changed since.")
