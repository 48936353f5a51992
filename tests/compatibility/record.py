"""Record the grid from a checkout of a release. Cases that are already recorded stay as they are.

    python tests/compatibility/record.py ../tokenbale-0.1.0

With --hashes it records nothing, and prints the SHA-256 of every data, index and sidecar file. Bytes depend on the
versions of pyarrow and zstd, so compare two checkouts only in one environment.
"""

import argparse
import contextlib
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the folder that holds the package tokenbale")
    parser.add_argument("--hashes", action="store_true", help="print the hashes of the written files instead")
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    sys.path[:0] = [str(checkout), str(Path(__file__).resolve().parents[1])]
    os.environ.update(PYTHONPATH=str(checkout), HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

    from compatibility.cases import CASES
    from compatibility.grid import RECORDED, Grid, published_files
    from compatibility.inputs import write_inputs

    import tokenbale

    if checkout not in Path(tokenbale.__file__).resolve().parents:
        sys.exit(f"Python imported {tokenbale.__file__}, which is not in {checkout}.")
    print(f"Running tokenbale {tokenbale.__version__} from {tokenbale.__file__}", file=sys.stderr)

    recorded = {}
    if RECORDED.exists() and not arguments.hashes:
        recorded = json.loads(RECORDED.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(Path(folder))
        grid = Grid()
        with contextlib.redirect_stdout(sys.stderr):
            results = {name: recorded.get(name) or grid.result(name) for name in CASES}
        if arguments.hashes:
            for name in published_files("out"):
                if "/." not in name and Path(name).name not in ("README.md", "tokenbale.json"):
                    print(hashlib.sha256(Path("out", name).read_bytes()).hexdigest(), name)
        else:
            lines = [f'"{name}":{json.dumps(facts, separators=(",", ":"))}' for name, facts in results.items()]
            RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        os.chdir(checkout)


if __name__ == "__main__":
    main()
