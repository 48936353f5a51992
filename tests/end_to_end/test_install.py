"""The package as users get it, and its output where the package is not installed."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

import tokenbale
from support import foreign_reader
from support.corpora import random_documents, read_table, write_parquet
from support.paths import ROOT

pytestmark = pytest.mark.slow

PACKAGED = ("tokenbale", "builders", "cards", "converters")
sys.path.append(str(ROOT / "scripts"))
import environments  # noqa: E402


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    git = [
        "git",
        "--git-dir",
        folder / ".git",
        "--work-tree",
        ROOT,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
    ]
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "Everything"], check=True)
    return folder


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    environments.create(folder := tmp_path_factory.mktemp("venv"))
    return environments.python_in(folder)


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job_from_another_folder(how, repository, python, tmp_path):
    target = f"git+{repository.as_uri()}"
    if how == "wheel":
        subprocess.run(
            [python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, target], check=True
        )
        (target,) = tmp_path.glob("*.whl")
        listed = subprocess.check_output(["git", "ls-files", *PACKAGED], cwd=repository, text=True).split()
        sources = {name.removeprefix("tokenbale/") for name in listed} - set(PACKAGED)  # without the three links
        names = zipfile.ZipFile(target).namelist()
        assert {name.removeprefix("tokenbale/") for name in names if name.startswith("tokenbale/")} == sources
    subprocess.run([python, "-m", "pip", "uninstall", "--quiet", "--yes", "tokenbale"], check=True)
    environments.pip_install(python, target, *environments.pins_for("full"))
    command = [python.with_name("tokenbale"), "pack", ROOT / "examples" / "mds", "-o", "out", "--eos", "50256"]
    subprocess.run(command, cwd=tmp_path, check=True)
    code = """
import datasets, importlib.util, tokenbale
assert "site-packages" in tokenbale.__file__
assert not any(map(importlib.util.find_spec, ["torch", "cards", "converters"]))
print(len(datasets.load_dataset("out", split="train")), len(tokenbale.load("out", split="train")))
"""
    assert subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True).split() == ["46", "46"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """One for each way that a page can be written."""
    folder = tmp_path_factory.mktemp("outputs")
    narrow = write_parquet(folder / "narrow", random_documents(4000, longest=600))
    wide = write_parquet(folder / "wide", random_documents(300, vocabulary=200_000), dtype="int32")
    tokenbale.pack(narrow, folder / "indexed", eos=50256)
    tokenbale.pack(narrow, folder / "fitted", eos=50256, length=1001, consumer="trl")
    tokenbale.pack(wide, folder / "plain", eos=0, length=7, compression="none")
    tokenbale.convert(wide, folder / "documents")
    return [folder / name for name in ("indexed", "fitted", "plain", "documents")]


def read_with(environment, reader, folders):
    command = [environments.ensure(environment), "-I", foreign_reader.__file__, reader, *folders]
    return json.loads(subprocess.check_output(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}))


@pytest.mark.parametrize("reader", ["datasets", "streaming", "pyarrow", "duckdb", "polars"])
@pytest.mark.parametrize("environment", ["old-readers", "new-readers"])
def test_the_output_opens_without_tokenbale(environment, reader, outputs):
    assert read_with(environment, reader, outputs) == {
        path.name: foreign_reader.fingerprint(read_table(path)) for path in outputs
    }


def test_page_checksums_and_indexes_are_true_by_thrifts_own_reader(outputs):
    found = read_with("new-readers", "pages", outputs[:3])
    assert {name: set(pages) for name, pages in found.items()} == {
        "indexed": {"dictionary"},
        "fitted": {"dictionary", "plain"},
        "plain": {"plain"},
    }
    assert len(found["indexed"]) > 1
