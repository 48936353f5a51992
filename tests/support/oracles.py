"""The real mosaicml-streaming and megatron-core, as judges of what we write and makers of what we read."""

import contextlib
import json
import os
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest
from filelock import FileLock

ENVIRONMENT = Path(__file__).resolve().parents[2] / ".venv-reference"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# StreamingDataset numbers its shared memory across the whole machine, and two that start together take one number.
STREAMING_LOCK = FileLock(Path(tempfile.gettempdir()) / "tokenbale-streaming-dataset.lock")


def run_oracle(code, *args):
    """Run `code` where `streaming.base...` and `megatron.core.datasets.indexed_dataset` import.

    The arguments are in `sys.argv[1:]`. Returns the JSON on the last line of output, or None if there is no output.
    """
    if not PYTHON.exists():
        pytest.skip("the reference environment is absent: python3 scripts/environments.py reference")
    source = textwrap.dedent(code)
    command = [PYTHON, "-I", "-c", f"import torch_shim; exec(compile({source!r}, 'oracle', 'exec'))", *map(str, args)]
    with STREAMING_LOCK if "StreamingDataset" in code else contextlib.nullcontext():
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    if done.returncode:
        raise AssertionError(f"The reference code exited with {done.returncode}:\n{done.stderr}")
    lines = done.stdout.splitlines()
    return json.loads(lines[-1]) if lines else None
