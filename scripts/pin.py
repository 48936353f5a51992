"""Pin the newest versions that work together: python3 scripts/pin.py [NAME...]

It installs each environment anew, and writes its versions to scripts/pins/NAME.txt. Run .ci/run afterwards.
"""

import shutil
import subprocess
import sys

from environments import ENVIRONMENTS, PINNED_PYTHON, PINS, ROOT, ensure

NOT_PINNED = ("demo", "test", "newest")  # the first two take the pins of "full"


def write_pins(name, python):
    command = [python, "-m", "pip", "list", "--format=freeze", "--exclude-editable", "--exclude", "pip"]
    lines = subprocess.check_output(command, text=True).splitlines()
    # Without a label such as +cpu, so that any build of that version will do.
    (PINS / f"{name}.txt").write_text("".join(line.partition("+")[0] + "\n" for line in lines), encoding="utf-8")


def main(names):
    if sys.version_info[:2] != PINNED_PYTHON:
        return "Run this with Python {}.{}, which CI uses.".format(*PINNED_PYTHON)
    pinned = [name for name in ENVIRONMENTS if name not in NOT_PINNED]
    if not set(names) <= set(pinned):
        return f"Name any of: {', '.join(pinned)}."
    for name in names or pinned:
        (PINS / f"{name}.txt").unlink(missing_ok=True)
        shutil.rmtree(ROOT / f".venv-{name}", ignore_errors=True)
        write_pins(name, ensure(name))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
