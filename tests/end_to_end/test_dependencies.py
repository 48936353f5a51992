import runpy

import pytest

from support.paths import ROOT

tomllib = pytest.importorskip("tomllib")


def version(text):
    return tuple(map(int, [*text.split("."), 0, 0][:3]))


def test_ci_installs_the_lowest_allowed_version_of_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [items for name, items in project["optional-dependencies"].items() if name != "all"]
    floors = dict(item.split(">=") for items in (project["dependencies"], *extras) for item in items)
    installed = dict(
        item.split("==") for item in runpy.run_path(str(ROOT / "scripts/environments.py"))["LOWEST"].split()
    )
    assert {name: version(text) for name, text in installed.items()} == {
        name: version(text) for name, text in floors.items()
    }
