from dataclasses import replace

import datasets
import pytest

import tokenbale
from support.corpora import published, random_documents, write_parquet
from tokenbale import DataError, UsageError
from tokenbale._model.config import Parent
from tokenbale._model.manifest import read_manifest

REPO = "user/name"


@pytest.fixture
def folder(tmp_path):
    """Two configs, and a line that someone wrote between their sections."""
    source, folder = write_parquet(tmp_path / "source", random_documents(20)), tmp_path / "data"
    tokenbale.convert(source, folder, config="documents", shard_size=200)
    tokenbale.pack(source, folder, config="packed", eos=0, length=8)
    marker = "<!-- tokenbale:begin packed -->"
    (folder / "README.md").write_text((folder / "README.md").read_text().replace(marker, f"Our words.\n\n{marker}"))
    return folder


def test_a_config_leaves_a_folder_and_the_other_one_still_loads(folder):
    before = published(folder)
    plan = tokenbale.remove(folder, config="documents", dry_run=True)
    assert published(folder) == before
    report = tokenbale.remove(folder, config="documents")
    assert report.deleted == plan.deleted
    assert before.keys() - published(folder).keys() == {path for path in before if path.startswith("documents/")}
    card = (folder / "README.md").read_text()
    assert ("Our words." in card, "`documents`" in card, "config_name: documents" in card) == (True, False, False)
    assert tokenbale.verify(folder).configs == ["packed"]
    assert tokenbale.card(folder, check=True).ok
    assert len(datasets.load_dataset(str(folder), split="train")[0]["input_ids"]) == 8


def test_removing_every_config_leaves_only_what_people_wrote_and_the_folder_can_be_used_again(folder, tmp_path):
    for name in ("packed", "documents"):
        tokenbale.remove(folder, config=name)
    assert [path.name for path in folder.rglob("*")] == ["README.md"]
    assert (folder / "README.md").read_text().split("---\n")[2].strip() == "Our words."
    assert tokenbale.convert(tmp_path / "source", folder).rows == 20


def test_removing_a_config_warns_about_those_made_from_it(folder):
    manifest = read_manifest(str(folder))
    child = replace(manifest.get("packed"), made_from=(Parent("documents", manifest.get("documents").stamp),))
    (folder / "tokenbale.json").write_bytes(manifest.with_config(child).dump())
    (note,) = tokenbale.remove(folder, config="documents").notes
    assert note.startswith("The config packed was made from documents. Without documents, it still loads")
    assert "made from a version of `documents`" in (folder / "README.md").read_text()


def test_an_unknown_config_or_folder_is_refused(folder, tmp_path):
    with pytest.raises(UsageError, match="Its configs are: documents, packed"):
        tokenbale.remove(folder, config="other")
    with pytest.raises(UsageError, match="--config NAME"):
        tokenbale.remove(folder)
    with pytest.raises(DataError, match="no such folder"):
        tokenbale.remove(tmp_path / "absent", config="packed")


def test_an_interrupted_removal_is_finished_by_the_next(folder, monkeypatch):
    def fail(*arguments, **keywords):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tokenbale._storage.storage.remove", fail)
        with pytest.raises(KeyboardInterrupt):
            tokenbale.remove(folder, config="documents")
    tokenbale.remove(folder, config="documents")
    assert (tokenbale.verify(folder).configs, (folder / "documents").exists()) == (["packed"], False)


def test_a_file_that_another_config_lists_too_is_kept(tmp_path):
    folder = write_parquet(tmp_path / "theirs", random_documents(4), files=2)
    configs = "- {config_name: all, data_files: '*'}\n- {config_name: first, data_files: part-0.parquet}\n"
    (folder / "README.md").write_text(f"---\nconfigs:\n{configs}---\nTheirs.\n")
    (folder / "LICENSE").write_text("terms")
    assert tokenbale.remove(folder, config="all").deleted == ["part-1.parquet"]
    assert len(datasets.load_dataset(str(folder), split="train")) == 2


def test_a_config_leaves_the_hub_even_if_the_first_attempt_is_interrupted(hub, folder, monkeypatch):
    tokenbale.push(folder, REPO)
    before = hub.files(REPO)
    assert tokenbale.remove(REPO, config="documents", dry_run=True).deleted
    assert hub.files(REPO) == before
    monkeypatch.setattr("tokenbale._publish.commits.FILES_IN_A_COMMIT", 4)
    hub.faults["commit"] += [None, 400]
    with pytest.raises(DataError):
        tokenbale.remove(REPO, config="documents")
    assert tokenbale.verify(f"hf://datasets/{REPO}").configs == ["packed"]
    assert tokenbale.remove(REPO, config="documents").commit == hub.repos[REPO].branches["main"]
    assert not [path for path in hub.files(REPO) if "documents" in path or "leftovers" in path]
    assert b"Our words." in hub.files(REPO)["README.md"]
    assert tokenbale.card(REPO, check=True).ok
