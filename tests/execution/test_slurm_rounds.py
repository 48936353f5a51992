"""The two scripts in docs/scale.md, run as they stand against a fake `sbatch`."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.corpora import read_rows
from support.paths import ROOT

pytestmark = pytest.mark.slow

# Like the real `sbatch --wait`, it returns the highest exit code of the array. Two jobs keep the test short.
SBATCH = """#!/bin/bash
echo >> rounds
[ "$(wc -l < rounds)" -le 10 ] || kill "$PPID"
log=$(sed -n 's/^#SBATCH --output=//p' "$2") highest=0
for task in 1 0; do
    SLURM_ARRAY_TASK_ID=$task SLURM_ARRAY_TASK_COUNT=2 bash "$2" > "${log/\\%a/$task}" 2>&1
    status=$?
    highest=$((status > highest ? status : highest))
done
exit $highest
"""


def submit(folder, tokenizer, lines):
    """Run the loop over one file for each line."""
    job, loop = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/scale.md").read_text(), re.S)
    (folder / "tokenize.sbatch").write_text(job.replace("openai-community/gpt2", str(tokenizer)))
    (folder / "sbatch").write_text(SBATCH)
    (folder / "sbatch").chmod(0o755)
    (folder / "texts").mkdir()
    for number, line in enumerate(lines):
        (folder / f"texts/{number}.jsonl.gz").write_bytes(gzip.compress(line.encode()))
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    how = {"cwd": folder, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True, "timeout": 300}
    return subprocess.run(["bash", "-c", loop], check=False, **how)


GOOD = json.dumps({"text": "the cat"}) + "\n"


def test_the_rounds_end_with_a_complete_dataset(tmp_path, bpe):
    done = submit(tmp_path, bpe, [GOOD] * 3)
    assert done.returncode == 0, done.stdout
    assert len(read_rows(tmp_path / "tokens")) == 3


def test_bad_data_in_one_job_stops_the_rounds_and_is_shown(tmp_path, bpe):
    done = submit(tmp_path, bpe, [GOOD, GOOD, GOOD + "{broken\n" + GOOD])
    assert (done.returncode, (tmp_path / "rounds").read_text()) == (1, "\n")
    assert "2.jsonl.gz, line 2" in done.stdout
