"""Set up and run the quick tests on every core: python3 scripts/test.py [PYTEST ARGUMENTS]"""

import subprocess
import sys

from environments import ROOT, ensure

if __name__ == "__main__":
    ensure("reference")
    pytest = [ensure("test"), "-m", "pytest", "--numprocesses=auto", "--dist=worksteal"]
    sys.exit(subprocess.call([*pytest, *sys.argv[1:]], cwd=ROOT))
