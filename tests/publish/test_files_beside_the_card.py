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
    assert tokenbale.push(folder, REPO, card="local").uploaded == []


def test_a_plot_that_the_card_no_longer_shows_is_deleted(hub, folder, tmp_path):
    tokenbale.push(folder, REPO)
    tokenbale.convert(write_parquet(tmp_path / "equal", [[1], [2]]), folder, overwrite=True)
    assert ".card/lengths-default.svg" in tokenbale.push(folder, REPO).deleted


def test_a_licence_file_that_was_deleted_here_is_named(hub, folder):
    tokenbale.push(folder, REPO)
    (folder / "LICENSE").unlink()
    assert "LICENSE is no longer in this folder, and the Hub keeps its copy." in str(tokenbale.push(folder, REPO))
    assert hub.files(REPO)["LICENSE"] == b"LICENSE"


@pytest.mark.parametrize(("winner", "published"), [("local", b"ours"), ("hub", b"theirs")])
def test_a_licence_file_that_changed_on_both_sides_stops_the_push(hub, folder, winner, published):
    tokenbale.push(folder, REPO)
    hub.seed(REPO, {"LICENSE": b"theirs"})
    (folder / "LICENSE").write_text("ours")
    before = hub.files(REPO)
    with pytest.raises(tokenbale.DataError, match=r"(?s)LICENSE: your copy and the Hub's were both.*--card local"):
        tokenbale.push(folder, REPO)
    assert hub.files(REPO) == before
    tokenbale.push(folder, REPO, card=winner)
    assert tokenbale.push(folder, REPO).uploaded == []
    assert hub.files(REPO)["LICENSE"] == published


def test_a_licence_file_that_changed_only_here_is_sent(hub, folder):
    tokenbale.push(folder, REPO)
    (folder / "LICENSE").write_text("ours")
    assert tokenbale.push(folder, REPO).uploaded == ["LICENSE"]


def test_a_folder_without_a_record_does_not_replace_the_hubs_licence_file(hub, folder):
    hub.seed(REPO, {"LICENSE": b"theirs"})
    for _ in range(2):
        assert "LICENSE was not sent." in str(tokenbale.push(folder, REPO))
        assert hub.files(REPO)["LICENSE"] == b"theirs"
    assert tokenbale.push(folder, REPO, card="local").uploaded == ["LICENSE"]


@pytest.mark.slow
def test_a_downloaded_licence_file_is_compared_with_what_was_downloaded(hub, folder, tmp_path):
    tokenbale.push(folder, REPO)
    code = (
        "import sys, huggingface_hub as h; h.snapshot_download('user/name', repo_type='dataset', local_dir=sys.argv[1])"
    )
    copy = tmp_path / "copy"
    hub.python(code, copy, home=tmp_path / "home")
    hub.seed(REPO, {"CITATION.cff": b"theirs"})
    (copy / "LICENSE").write_text("ours")
    report = tokenbale.push(copy, REPO)
    assert (report.uploaded, "not sent" in str(report)) == (["LICENSE"], False)


def test_links_without_quotes_or_with_a_leading_slash_are_sent(hub, folder):
    links = '<img alt="b" src=b.png> [paper](/paper.pdf) [a page](/datasets/a/b) [x](//logo.png) src=scratch.txt\n'
    (folder / "README.md").write_text((folder / "README.md").read_text() + links)
    report = tokenbale.push(folder, REPO)
    assert {"b.png", "paper.pdf", "logo.png", "scratch.txt"} & set(hub.files(REPO)) == {"b.png", "paper.pdf"}
    assert "links to" not in str(report)
