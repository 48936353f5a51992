"""Pushing to a branch that does not exist yet."""

import pytest

import tokenbale
from support.corpora import published, write_parquet

REPO = "user/name"


def data_of(files):
    return {path: data for path, data in files.items() if path.startswith("data/")}


@pytest.mark.parametrize("branch", ["next", "drafts/v2"])
def test_a_new_branch_gets_only_the_new_data_and_main_stays(hub, tmp_path, branch):
    folder = tmp_path / "dataset"
    tokenbale.convert(write_parquet(tmp_path / "old", [[1, 2]]), folder)
    tokenbale.push(folder, REPO)
    main = hub.files(REPO)
    tokenbale.convert(write_parquet(tmp_path / "new", [[3, 4, 5]]), folder, overwrite=True)

    forecast = tokenbale.push(folder, REPO, revision=branch, dry_run=True)
    assert list(hub.repos[REPO].branches) == ["main"]
    report = tokenbale.push(folder, REPO, revision=branch)
    assert report.commit == hub.repos[REPO].branches[branch]
    assert {**forecast, "dry_run": False, "commit": report.commit} == dict(report)
    assert (hub.files(REPO), data_of(hub.files(REPO, branch))) == (main, data_of(published(folder)))
    assert tokenbale.push(folder, REPO, revision=branch).commit is None


def test_a_lost_answer_to_making_the_branch_is_harmless(hub, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]]), tmp_path / "dataset")
    hub.faults["branch"] = ["lose"]
    tokenbale.push(tmp_path / "dataset", REPO, revision="next")
    assert (hub.files(REPO), data_of(hub.files(REPO, "next"))) == ({}, data_of(published(tmp_path / "dataset")))


def test_a_commit_gets_no_branch_of_its_name(hub, tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2]]), tmp_path / "dataset")
    commit = tokenbale.push(tmp_path / "dataset", REPO).commit
    tokenbale.card(tmp_path / "dataset", title="New")
    with pytest.raises(tokenbale.DataError, match="Commits go to a branch"):
        tokenbale.push(tmp_path / "dataset", REPO, revision=commit)
    assert hub.repos[REPO].branches == {"main": commit}
