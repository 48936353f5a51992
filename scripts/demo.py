"""Install tokenbale in `.venv-demo`, build the example recipe and open the result: python3 scripts/demo.py"""

import os
import shutil
import subprocess
import sys

from environments import ROOT, ensure

BUILD = "build examples/recipe.yaml -o out/demo"
OPEN = """\
from datasets import load_dataset
dataset = load_dataset("out/demo", "packed-1024", split="train")
print(dataset)
print(dataset.features)
print(dataset[0]["input_ids"][:12])
"""


def show(shown, command):
    print(f"\n{shown}", flush=True)
    # Offline, since load_dataset otherwise reports each use to its makers, even of a local folder.
    if status := subprocess.call(command, cwd=ROOT, env={**os.environ, "HF_HUB_OFFLINE": "1"}):
        sys.exit(status)


if __name__ == "__main__":
    python = ensure("demo")
    shutil.rmtree(ROOT / "out" / "demo", ignore_errors=True)  # so that the demo shows a whole build each time
    show("$ cat examples/recipe.yaml", [python, "-c", "print(open('examples/recipe.yaml').read(), end='')"])
    show(f"$ tokenbale {BUILD}", [python.with_name("tokenbale"), *BUILD.split()])
    show("\n".join(f">>> {line}" for line in OPEN.splitlines()), [python, "-c", OPEN])
    print(f"\nThe command is {python.with_name('tokenbale').relative_to(ROOT)}, and the card is out/demo/README.md.")
