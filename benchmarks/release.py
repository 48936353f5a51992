"""Release 0.1.0 as a baseline. It is taken from git, and runs with the same libraries as today's code."""

import subprocess

from corpora import MAKERS, corpus
from environments import ROOT, ensure

COMMIT = "2fbe540"
_FOLDERS = ("tokenbale", "builders", "cards", "converters")  # the first has links to the others


def _unpack(out):
    archive = subprocess.run(["git", "archive", COMMIT, *_FOLDERS], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        raise RuntimeError(f"git has no commit {COMMIT} here. Run this job in a full clone of the repository.")
    out.mkdir()
    subprocess.run(["tar", "-x", "-C", out], input=archive.stdout, check=True)
    subprocess.check_call([ensure("test"), "-m", "compileall", "-q", out])


MAKERS["release"] = _unpack


def released_python(*arguments):
    """Return a Python command in which `import tokenbale` gives release 0.1.0."""
    return ["env", f"PYTHONPATH={corpus('release')}", ensure("test"), *arguments]


def released(*words):
    """Return a command of release 0.1.0, with the options that `trial.tokenbale` adds."""
    return released_python("-m", "tokenbale", *words, "--workers", "2", "--json")
