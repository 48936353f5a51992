"""Pushing, cards and Hub sources, with the unmodified client against a stand-in on loopback."""

import json
import subprocess
import sys

import pytest

import tokenbale
from support.corpora import naive_pack, published, random_documents, read_rows, run_command, write_parquet
from support.hub import READ_TOKEN, TOKEN

pytestmark = pytest.mark.slow

EOS, REPO = 50256, "user/name"
LOAD = """
    import json, os, sys
    from datasets import load_dataset
    loaded = [load_dataset("user/name", *sys.argv[1:], streaming=streaming) for streaming in (False, True)]
    full, streamed = ({name: list(split) for name, split in splits.items()} for splits in loaded)
    assert full == streamed
    print(json.dumps(full), flush=True)
    os._exit(0)  # see foreign_reader.py
"""


def visible(hub):
    return sorted(path for path in hub.files(REPO) if not path.startswith(".card/"))


@pytest.fixture
def command(hub, tmp_path):
    def run(*words, token=TOKEN, status=0):
        done = run_command(*words, "--json", env=hub.environment(tmp_path / "home", token))
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(100), files=4)


@pytest.fixture
def packed(source, tmp_path):
    tokenbale.pack(source, tmp_path / "packed", eos=EOS, length=16, shard_size="3KB")
    return tmp_path / "packed"


def test_a_push_is_one_commit_that_loads_cold(hub, command, packed, new_folder):
    (packed / ".env").write_text("SECRET=1")
    plan = command("push", packed, REPO, "--dry-run")
    assert not hub.repos
    report = command("push", packed, REPO, "--private")
    assert sorted(report["uploaded"]) == sorted(plan["uploaded"]) == sorted(hub.files(REPO))
    assert visible(hub) == sorted(published(packed))
    assert (hub.calls("commit"), hub.repos[REPO].private) == (1, True)
    assert not any(TOKEN.encode() in data for data in hub.files(REPO).values())
    assert [row["input_ids"] for row in hub.python(LOAD, home=new_folder())["train"]] == read_rows(packed)
    assert command("push", packed, REPO)["uploaded"] == []
    assert (hub.calls("commit"), command("card", REPO, "--check")["ok"]) == (1, True)


def test_a_smaller_second_push_leaves_nothing_of_the_first(hub, command, source, tmp_path, new_folder):
    tokenbale.convert(source, out := tmp_path / "out", holdout="test=0.2", shard_size="2KB")
    command("push", out, REPO)
    hub.seed(REPO, {"notes.txt": b"theirs"})
    tokenbale.pack(source, out, eos=EOS, length=16, overwrite=True)
    command("push", out, REPO)
    assert visible(hub) == sorted([*published(out), "notes.txt"])
    assert hub.python(LOAD, home=new_folder()) == {"train": [{"input_ids": row} for row in read_rows(out)]}


def test_a_second_config_keeps_the_hubs_card_and_the_first_config(hub, command, source, tmp_path, new_folder):
    card = (
        "---\nlicense: mit\nconfigs:\n- config_name: theirs\n  data_files: theirs/*.parquet\n---\n# By hand\n\nKept.\n"
    )
    hub.seed(REPO, {"README.md": card.encode(), "theirs/a.parquet": (source / "part-0.parquet").read_bytes()})
    tokenbale.pack(source, out := tmp_path / "out", eos=EOS, length=16, consumer="trl", config="fitted")
    hub.faults["commit"] += [429, 503]
    command("push", out, REPO)
    hub.seed(REPO, {"README.md": hub.files(REPO)["README.md"].replace(b"Kept.", b"Edited on the Hub.")})
    (out / "README.md").write_text(
        (out / "README.md").read_text().replace("---\n", "---\nlanguage: no\n", 1) + "\nLocal words.\n"
    )
    command("push", out, REPO)
    text = hub.files(REPO)["README.md"].decode()
    assert all(
        words in text for words in ("license: mit", "# By hand", "Edited on the Hub.", "Local words.", "language: no")
    )
    assert len(hub.python(LOAD, "theirs", home=new_folder())["train"]) == 25
    assert len(hub.python(LOAD, "fitted", home=new_folder())["train"]) == len(read_rows(out))


@pytest.mark.parametrize(
    "faults", [{"commit": ["lose"]}, {"commit": ["drop", 500]}, {"preupload": [429, "drop"], "tree": [503]}], ids=str
)
def test_faults_of_the_hub_still_end_in_one_commit(faults, hub, command, packed):
    hub.faults.update(faults)
    assert command("push", packed, REPO)["commit"] == hub.repos[REPO].branches["main"]
    assert (len(hub.repos[REPO].commits), visible(hub)) == (2, sorted(published(packed)))


def test_a_killed_push_shows_nothing_and_resumes_without_sending_shards_again(hub, command, packed, tmp_path):
    words = [sys.executable, "-m", "tokenbale", "push", packed, REPO]
    hub.faults["validate_yaml"] += [None, lambda: process.kill()]  # the client asks again just before its commit
    process = subprocess.Popen(words, env=hub.environment(tmp_path / "home"))
    assert (process.wait(), hub.files(REPO)) == (-9, {})
    sent = hub.calls("lfs_put")
    command("push", packed, REPO)
    assert hub.calls("lfs_put") == sent == len(list(packed.rglob("*.parquet")))


@pytest.mark.parametrize(
    ("token", "words"), [(None, "no Hub token"), (READ_TOKEN, "may not write"), ("hf_wrong", "refuses the token")]
)
def test_a_missing_token_or_permission_stops_before_any_upload(token, words, hub, command, packed):
    assert words in command("push", packed, REPO, token=token, status=1)["error"]
    assert not hub.blobs


def test_damage_is_never_published(hub, command, packed):
    file = next(packed.rglob("*.origins"))
    file.write_bytes(file.read_bytes()[::-1])
    assert "sha256" in command("push", packed, REPO, status=1)["error"]
    assert not hub.blobs


def test_a_thousand_binary_shards_go_to_a_branch_and_load_from_there(hub, command, tmp_path, new_folder):
    source = write_parquet(tmp_path / "source", [[number] for number in range(1100)])
    assert tokenbale.convert(source, tmp_path / "mds", to="mds", shard_size=1).files == 1100
    hub.page_size = 1000
    command("push", tmp_path / "mds", REPO, "--revision", "next")
    assert (hub.files(REPO), len(hub.files(REPO, "next")), hub.calls("commit")) == ({}, 1103, 12)
    code = """
        import tokenbale
        print(next(iter(tokenbale.load("hf://datasets/user/name@next", None, "train", True)))["input_ids"])
    """
    assert hub.python(code, home=new_folder()) == [0]


def test_a_published_strangers_dataset_gets_its_card(hub, command, source, new_folder):
    hub.seed(
        REPO, {f"data/train-0000{n}-of-00004.parquet": (source / f"part-{n}.parquet").read_bytes() for n in range(4)}
    )
    assert tokenbale.inspect(source).digest in command("card", REPO)["card"]
    assert "README.md" not in hub.files(REPO)
    command("card", REPO, "--push")
    assert command("card", REPO, "--check")["ok"]
    assert len(hub.python(LOAD, home=new_folder())["train"]) == 100


def test_a_hub_source_is_pinned_and_read_only_as_far_as_needed(hub, command, tmp_path):
    documents = random_documents(4000)
    source = write_parquet(tmp_path / "source", documents, files=20)
    card = "---\nconfigs:\n- {config_name: a, data_files: a/*}\n- config_name: b\n"
    card += "  data_files: [{split: train, path: a/*}, {split: extra, path: b/*}]\n---\n"
    files = {f"b/{path.name}": path.read_bytes() for path in source.iterdir()}
    commit = hub.seed(REPO, {**files, "a/x.parquet": b"never read", "README.md": card.encode()})
    options = ["--input-config", "b", "--input-split", "extra", "--max-tokens", "6k", "--eos", EOS, "--length", 100]
    report = command("pack", f"hf://datasets/{REPO}", "-o", tmp_path / "out", *options)
    assert read_rows(tmp_path / "out") == naive_pack(documents, 100, EOS)[:60]
    assert report["sources"][0]["name"].endswith(f"@{commit}")
    assert {path for _, _, path in hub.fetched} == {"README.md", "b/part-0.parquet", "b/part-1.parquet"}
