"""Make the project's virtual environments, each in `.venv-NAME`: python3 scripts/environments.py NAME..."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHIM = ROOT / "scripts" / "torch_shim.py"

# The arguments of each `pip install`, in order.
ENVIRONMENTS = {
    "reference": [
        "--no-deps mosaicml-streaming==0.13.0 megatron-core==0.16.1",
        "numpy<2.2 zstd xxhash Brotli python-snappy catalogue pillow tqdm psutil filelock typing_extensions pyarrow",
    ],
}


def python_of(name):
    return ROOT / f".venv-{name}" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def ensure(name):
    python = python_of(name)
    venv.create(python.parents[1], with_pip=True, symlinks=True)
    for step in ENVIRONMENTS[name]:
        subprocess.run([python, "-m", "pip", "install", "-q", *step.split()], check=True)
    shutil.copy(SHIM, next(python.parents[1].glob("lib/*/site-packages")))


if __name__ == "__main__":
    ensure(sys.argv[1])
