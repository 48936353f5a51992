"""Links: reading follows them, and nothing that deletes or replaces files leaves its folder through one."""

import pytest

from tokenbale import DataError
from tokenbale._storage import storage


@pytest.fixture
def ours(tmp_path):
    """A folder with a file, and links to a folder and a file outside it."""
    for name in ("ours/own.txt", "theirs/precious.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    (tmp_path / "ours/folder").symlink_to(tmp_path / "theirs")
    (tmp_path / "ours/file").symlink_to(tmp_path / "theirs/precious.txt")
    yield str(tmp_path / "ours")
    assert {file.name: file.read_text() for file in (tmp_path / "theirs").iterdir()} == {
        "precious.txt": "theirs/precious.txt"
    }


def names(folder, **how):
    return [storage.relative(file.path, folder) for file in storage.walk(folder, **how)]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("own.txt", True),
        ("not/there/yet", True),
        ("file", True),
        ("folder", True),
        ("folder/precious.txt", False),
        ("folder/new/file", False),
        ("../theirs/precious.txt", False),
        ("../ours-too/file", False),
        ("..", False),
    ],
)
def test_which_paths_lie_inside(ours, path, expected):
    assert storage.lies_inside(ours, f"{ours}/{path}") is expected


def test_nothing_is_removed_if_one_path_leads_out(ours):
    with pytest.raises(DataError, match="leads out of"):
        storage.remove([f"{ours}/own.txt", f"{ours}/folder/precious.txt"], up_to=ours)
    assert "own.txt" in names(ours)


@pytest.mark.parametrize(("source", "target"), [("own.txt", "folder/precious.txt"), ("folder/precious.txt", "new")])
def test_nothing_is_moved_across_a_link(ours, source, target):
    with pytest.raises(DataError, match="leads out of"):
        storage.move(f"{ours}/{source}", f"{ours}/{target}", within=ours)


def test_clearing_a_folder_removes_its_links_and_not_their_targets(ours, tmp_path):
    (tmp_path / "ours/dead").symlink_to(tmp_path / "absent")
    assert names(ours, links=False) == ["dead", "file", "folder", "own.txt"]
    storage.remove([file.path for file in storage.walk(ours, links=False)], up_to=ours)
    assert list((tmp_path / "ours").iterdir()) == []


def test_a_folder_that_is_itself_named_through_a_link_can_be_changed(ours, tmp_path):
    (tmp_path / "alias").symlink_to(ours)
    storage.remove([f"{tmp_path}/alias/own.txt"], up_to=f"{tmp_path}/alias")
    assert names(ours) == ["file", "folder/precious.txt"]


def test_links_that_form_a_circle_are_followed_once(tmp_path):
    for name, other in ("ab", "ba"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
        (tmp_path / name / "next").symlink_to(tmp_path / other)
    assert names(str(tmp_path / "a")) == ["a.txt", "next/b.txt"]
