"""A push at the Hub's limits: several commits, refusals and mirrors."""

import json
from itertools import pairwise

import pytest

import tokenbale
from support.corpora import published, run_command, write_parquet
from support.hub import Refuse
from tokenbale import DataError

REPO = "user/name"
LEFTOVERS = ".tokenbale-leftovers.json"


@pytest.fixture(autouse=True)
def commits_of_five_files(monkeypatch):
    monkeypatch.setattr("tokenbale._publish.commits.FILES_IN_A_COMMIT", 5)


def write(tmp_path, first, count, to="parquet"):
    """A dataset of `count` shards."""
    source = write_parquet(tmp_path / f"source-{first}", [[first + number] for number in range(count)])
    tokenbale.convert(source, tmp_path / "data", to=to, shard_size=1, overwrite=True)
    return tmp_path / "data"


def history(hub):
    return [{path: data for path, (data, _) in files.items()} for files in hub.repos[REPO].commits.values()]


def data_of(files):
    """The files that a reader who starts from the manifest gets. None stands for a missing one."""
    (config,) = json.loads(files["tokenbale.json"])["configs"]
    paths = [file["path"] for shard in config["splits"]["train"]["shards"] for file in shard["files"]]
    return {path: files.get(path) for path in [*paths, *(file["path"] for file in config["indexes"])]}


@pytest.mark.parametrize("to", ["parquet", "mds", "megatron"])
def test_every_commit_holds_the_old_dataset_or_the_new_one(to, hub, tmp_path):
    versions = []
    for first, count in ((1, 12), (100, 9)):
        folder = write(tmp_path, first, count, to)
        tokenbale.push(folder, REPO)
        versions.append((data_of(published(folder)), hub.files(REPO)["README.md"]))
        assert sorted(hub.files(REPO)) == sorted(published(folder))
    commits = history(hub)
    seen = [versions.index((data_of(files), files["README.md"])) for files in commits if "README.md" in files]
    assert (seen == sorted(seen), set(seen)) == (True, {0, 1})
    if to != "megatron":  # its shards keep their names, so they must all change at once
        for before, after in pairwise(commits):
            assert len({path for path, _ in before.items() ^ after.items()}) <= 5


def test_files_that_the_old_cards_globs_match_arrive_with_the_new_card(hub, tmp_path):
    card = b"---\nconfigs:\n- config_name: default\n  data_files: data/train-*\n---\n"
    hub.seed(REPO, {"README.md": card, "data/train-old.parquet": b"old"})
    folder = write(tmp_path, 1, 12)
    tokenbale.push(folder, REPO)
    for files in history(hub):
        assert files["README.md"] != card or [path for path in files if "train-" in path] == ["data/train-old.parquet"]
    assert sorted(hub.files(REPO)) == sorted(published(folder))


@pytest.mark.slow
@pytest.mark.parametrize("done", [1, 3, 4])
def test_the_next_push_clears_up_after_an_interrupted_one(done, hub, tmp_path):
    tokenbale.push(write(tmp_path, 1, 12), REPO)
    hub.faults["commit"] += [*[None] * done, 400]
    with pytest.raises(DataError):
        tokenbale.push(write(tmp_path, 100, 9), REPO)
    assert LEFTOVERS in hub.files(REPO)
    folder = write(tmp_path, 200, 2)
    tokenbale.push(folder, REPO)
    assert sorted(hub.files(REPO)) == sorted(published(folder))


def test_a_commit_by_someone_else_in_between_is_kept(hub, tmp_path):
    def interfere():
        hub.seed(REPO, {"theirs.txt": b"theirs"})

    hub.faults["commit"] += [None, interfere]
    folder = write(tmp_path, 1, 12)
    assert tokenbale.push(folder, REPO).commit == hub.repos[REPO].branches["main"]
    assert sorted(hub.files(REPO)) == sorted([*published(folder), "theirs.txt"])
    assert hub.calls("lfs_put") == 12


def test_a_card_that_the_hub_refuses_stops_the_push_before_anything_exists(hub, tmp_path):
    folder = write(tmp_path, 1, 2)
    tokenbale.card(folder, license="my own terms")
    with pytest.raises(DataError, match='"license" must be one of the known licences'):
        tokenbale.push(folder, REPO)
    assert (hub.repos, hub.blobs) == ({}, {})


@pytest.mark.parametrize(("route", "status"), [("create", 403), ("lfs_batch", 403), ("commit", 400), ("commit", 413)])
def test_a_refusal_shows_the_hubs_reason_and_is_not_repeated(route, status, hub, tmp_path):
    hub.faults[route] += [Refuse(status, X_Error_Message="Storage limit reached")] * 2
    with pytest.raises(DataError, match="Storage limit reached"):
        tokenbale.push(write(tmp_path, 1, 1), REPO)
    assert hub.calls(route, status) == 1


@pytest.mark.slow
def test_a_refusal_over_xet_shows_the_hubs_reason_at_once(hub, tmp_path):
    pytest.importorskip("hf_xet")
    environment = hub.environment(tmp_path / "home") | {"HF_HUB_DISABLE_XET": "0"}
    done = run_command("push", write(tmp_path, 1, 1), REPO, env=environment)
    assert (done.returncode, "no Xet storage" in done.stderr, "trying again" in done.stderr) == (1, True, False)


def test_a_gitignore_that_would_drop_data_stops_the_push(hub, tmp_path):
    hub.seed(REPO, {".gitignore": b"*.parquet\n"})
    with pytest.raises(DataError, match=r"\.gitignore would leave out data/train-00000"):
        tokenbale.push(write(tmp_path, 1, 2), REPO)
    assert hub.calls("commit") == 0


def test_behind_a_mirror_every_page_comes_from_the_mirror(hub, tmp_path):
    folder = write(tmp_path, 1, 3)
    tokenbale.push(folder, REPO)
    hub.page_size, hub.link_url = 2, hub.url.replace("127.0.0.1", "localhost")  # its proxy refuses that name
    assert tokenbale.push(folder, REPO).uploaded == []
    assert not [route for _, route, _ in hub.log if route.startswith("unknown")]
