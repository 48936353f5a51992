"""Make the project's virtual environments, each in `.venv-NAME`: python3 scripts/environments.py NAME..."""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHIM = ROOT / "scripts" / "torch_shim.py"
PINS = ROOT / "scripts" / "pins"
PINNED_PYTHON = (3, 11)  # CI's. Another Python may need other versions, so it gets the newest.
PIP = "pip==26.3.1"
FULL = "-e .[all] --group test"
# The lowest version of each dependency that pyproject.toml allows.
LOWEST = (
    "ahocorasick-rs==1.0.1 datasets==3.6.0 duckdb==1.1.1 fsspec==2024.6.0 gcsfs==2024.6.0 huggingface_hub==0.34.0 "
    "jinja2==3.1.6 numpy==1.26.0 pyarrow==21.0.0 pyyaml==6.0 ray==2.40.0 s3fs==2024.6.0 sentencepiece==0.2.0 "
    "tiktoken==0.7.0 tokenizers==0.22.0 tqdm==4.66.3 typing_extensions==4.8.0 xxhash==3.4.1 zstandard==0.23.0"
)

# The arguments of each `pip install`, in order.
ENVIRONMENTS = {
    "demo": ["-e ."],
    "test": ["-e . --group test"],
    # The real MDS and Megatron code, without its gigabytes of dependencies: see torch_shim.py.
    "reference": [
        "numpy<2.2 zstd xxhash Brotli python-snappy catalogue pillow tqdm psutil filelock typing_extensions pyarrow",
        "--no-deps mosaicml-streaming==0.13.0 megatron-core==0.16.1",
    ],
    "full": [f"{FULL} --group lint atheris"],
    "lowest": [f"{FULL} {LOWEST}"],
    "newest": [FULL],  # never pinned
    # The trainers and their tokenizers. Apart from the others, since transformers pins tokenizers 0.2x.
    "training": [
        "-e . --group test torch==2.13.0 transformers trl grain ai2-olmo-core webdataset tokenizers<1",
        # litdata would bring a torchvision that breaks transformers. All three get only the packages that they need.
        "--no-deps litdata llama-models mistral-common",
        "boto3 lightning-utilities obstore tifffile zstd jsonschema pillow pycountry pydantic-extra-types termcolor",
    ],
    # What people tokenize text with instead, for the benchmark. transformers pins tokenizers 0.2x.
    "text-peers": [
        "datatrove==0.10.1 orjson regex transformers",
        "--no-deps mosaicml-streaming==0.13.0 megatron-core==0.16.1",
    ],
    # What our output must open in, where tokenbale is not installed.
    "old-readers": ["datasets==3.6.* pyarrow==15.* numpy<2 duckdb==1.1.* polars==1.0.*"],
    "new-readers": ["datasets pyarrow duckdb polars thrift"],
}
WITH_SHIM = ("reference", "text-peers")


def python_in(folder):
    return Path(folder, "Scripts/python.exe" if os.name == "nt" else "bin/python")


def ensure(name):
    """The Python of this environment, which is made, or brought up to date, if need be."""
    folder, steps = ROOT / f".venv-{name}", ENVIRONMENTS[name]
    python, stamp = python_in(folder), folder / "installed.txt"
    recipes = [SHIM] if name in WITH_SHIM else [ROOT / "pyproject.toml"] if "-e ." in steps[0] else []
    wanted = "\n".join([str(ROOT), *steps, *(recipe.read_text(encoding="utf-8") for recipe in recipes)])
    wanted += "".join(Path(file).read_text(encoding="utf-8") for file in pins_for(name)[1:])
    if python.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return python
    print(f"Installing packages in {folder.name} ...", file=sys.stderr, flush=True)
    if not stamp.exists() or not python.exists():
        create(folder)
    for step in steps:
        pip_install(python, *step.split(), *pins_for(name))
    if name in WITH_SHIM:
        shutil.copy(SHIM, _site_packages(python))
    stamp.write_text(wanted, encoding="utf-8")
    return python


def pins_for(name):
    """The arguments that make pip take the versions in scripts/pins/."""
    file = PINS / f"{'full' if name in ('demo', 'test') else name}.txt"
    if sys.version_info[:2] == PINNED_PYTHON and sys.platform == "linux" and file.exists():
        return ["--constraint", str(file)]
    return []


def create(folder):
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"tokenbale needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    # Debian and Ubuntu ship Python without ensurepip.
    with_pip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=with_pip)
    if with_pip:
        pip_install(python_in(folder), PIP)
    else:
        pip_install(sys.executable, "--target", _site_packages(python_in(folder)), PIP)


def _site_packages(python):
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def pip_install(python, *arguments):
    command = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-warn-conflicts"]
    if subprocess.call([*command, *arguments], cwd=ROOT, stdout=sys.stderr):
        sys.exit(f"pip could not install {' '.join(map(str, arguments))}.")


if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= ENVIRONMENTS.keys():
        sys.exit(f"Name one or more of: {', '.join(ENVIRONMENTS)}.")
    for word in sys.argv[1:]:
        ensure(word)
