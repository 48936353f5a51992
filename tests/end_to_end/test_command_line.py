import json
import os

import pytest

from support.corpora import (
    random_documents,
    run_command,
    write_parquet,
)

EOS = 50256


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(200), files=3)


def test_the_command_prints_results_on_stdout_and_errors_without_a_traceback(source, tmp_path):
    done = run_command("pack", source, "-o", tmp_path / "out", "--eos", EOS, "--length", "1_6", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    facts = json.loads(run_command("inspect", tmp_path / "out", "--json").stdout)
    assert {key: facts[key] for key in ("format", "rows", "tokens", "digest")}.items() <= json.loads(
        done.stdout
    ).items()
    for status, words in ((2, ["pack", source]), (2, ["pakc"]), (1, ["inspect", tmp_path / "absent"])):
        failed = run_command(*words)
        assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (status, "", 1)


def test_help_has_examples_and_imports_no_library():
    done = run_command("pack", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "tokenbale pack corpus/" in done.stdout
    assert "argparse" in done.stderr
    assert not {"numpy", "pyarrow", "datasets", "tokenizers"} & set(done.stderr.split())
