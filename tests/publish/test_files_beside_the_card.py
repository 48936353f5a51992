import pytest

import tokenbale
from support.corpora import write_parquet

REPO = "user/name"
LINKS = """
See [the notes](docs/our%20notes.md#top), ![a logo](./logo.png "Logo"), <img src='b.png'> and [the paper][1].
Not sent: `[code](scratch.txt)`, [gone](gone.md), [above](../secret.txt), [hidden](.env), [a script](name.py).

[1]: paper.pdf
"""
SENT = ["LICENSE", "CITATION.cff", "recipe.yaml", "docs/our notes.md", "logo.png", "b.png", "paper.pdf"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "data"
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2], [3]]), folder)
    tokenbale.card(folder, license="mit")
    (folder / "docs").mkdir()
    for name in [*SENT, "scratch.txt", "../secret.txt", ".env", "name.py"]:
        (folder / name).write_text(name)
    return folder


def test_the_licence_and_linked_files_are_sent_and_the_rest_is_named(hub, folder):
    card = (folder / "README.md").read_text().replace("---\n", "---\ntokenbale: {recipe: recipe.yaml}\n", 1)
    (folder / "README.md").write_text(card + LINKS)
    report = tokenbale.push(folder, REPO)
    files = {path: data.decode() for path, data in hub.files(REPO).items() if data == path.encode()}
    assert files == {name: name for name in SENT}
    assert ".card/lengths-default.svg" in hub.files(REPO)
    assert report.left_out == ["name.py", "scratch.txt"]
    assert all(name in str(report) for name in ("scratch.txt", "gone.md", "../secret.txt", ".env", "name.py"))


def test_a_link_that_was_added_on_the_hub_publishes_no_local_file(hub, folder):
    tokenbale.push(folder, REPO)
    hub.seed(REPO, {"README.md": hub.files(REPO)["README.md"] + b"\n[Look](scratch.txt)\n"})
    assert tokenbale.push(folder, REPO).uploaded == []


def test_a_licence_file_that_changed_only_on_the_hub_is_kept(hub, folder):
    tokenbale.push(folder, REPO)
    hub.seed(REPO, {"LICENSE": b"theirs"})
    assert tokenbale.push(folder, REPO).uploaded == []
    (folder / "LICENSE").write_text("ours")
    assert tokenbale.push(folder, REPO).uploaded == ["LICENSE"]


def test_a_plot_that_the_card_no_longer_shows_is_deleted(hub, folder, tmp_path):
    tokenbale.push(folder, REPO)
    tokenbale.convert(write_parquet(tmp_path / "equal", [[1], [2]]), folder, overwrite=True)
    assert ".card/lengths-default.svg" in tokenbale.push(folder, REPO).deleted


def test_a_licence_file_that_was_deleted_here_is_named(hub, folder):
    tokenbale.push(folder, REPO)
    (folder / "LICENSE").unlink()
    assert "LICENSE is no longer in this folder, and the Hub keeps its copy." in str(tokenbale.push(folder, REPO))
    assert hub.files(REPO)["LICENSE"] == b"LICENSE"
