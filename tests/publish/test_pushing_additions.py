"""Two folders hold the same growing dataset, and both are pushed."""

import shutil

import pytest

import tokenbale
from support.corpora import write_jsonl

REPO = "user/name"


def append(folder, token):
    source = write_jsonl(folder.parent / f"{token}.jsonl", [{"input_ids": [token]}] * 2)
    tokenbale.convert(source, folder, append=True)


@pytest.fixture
def behind(hub, tmp_path):
    """A folder that lacks the Hub's last addition."""
    append(tmp_path / "here", 1)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    append(tmp_path / "there", 2)
    tokenbale.push(tmp_path / "there", REPO)
    return tmp_path / "here"


@pytest.mark.parametrize("has_its_own", [False, True])
def test_a_folder_that_lacks_an_addition_does_not_delete_it(behind, hub, has_its_own):
    if has_its_own:
        append(behind, 3)
    before = dict(hub.files(REPO))
    for dry_run in (True, False):
        with pytest.raises(tokenbale.DataError, match="has 2 appended rows that this folder lacks"):
            tokenbale.push(behind, REPO, dry_run=dry_run)
    assert hub.files(REPO) == before
    tokenbale.remove(REPO, config="default")
    assert tokenbale.push(behind, REPO).commit


def test_a_folder_that_caught_up_or_was_made_anew_is_pushed(behind, tmp_path):
    append(behind, 2)
    append(behind, 3)
    assert tokenbale.push(behind, REPO).deleted == []
    tokenbale.convert([tmp_path / "1.jsonl", tmp_path / "3.jsonl"], behind, overwrite=True)
    assert len(tokenbale.push(behind, REPO).deleted) == 3
