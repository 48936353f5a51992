import inspect
import os
import subprocess
import sys

import pytest

import tokenbale
from support.paths import ROOT

PROGRAM = """
import tokenbale

tokenbale.pack("corpus", "out", length=2048, shuffle=True, eos=0)
tokenbale.pack("corpus", "out", lenght=2048)
tokenbale.convert("corpus", "out", length=2048)
tokenbale.pack("corpus", "out", shuffle="yes please")
"""


def test_the_signature_of_a_verb_lists_its_options():
    names = set(inspect.signature(tokenbale.pack).parameters)
    assert {"sources", "destination", "length", "tokenizer", "where"} <= names
    assert "decode" not in names


@pytest.mark.slow
def test_mypy_rejects_a_misspelt_option_in_a_users_program(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--config-file", ROOT / "pyproject.toml"]
    done = subprocess.run(
        [*command, "program.py"], cwd=tmp_path, env=os.environ | {"MYPYPATH": str(ROOT)}, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["5", "6", "7"], done.stdout + done.stderr
    assert 'Unexpected keyword argument "lenght"' in errors[0]
