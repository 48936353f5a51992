"""Fuzz one parser with atheris: python fuzz/run.py TARGET [libFuzzer flags, such as -max_total_time=600]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tokenbale"]):
    import targets

    targets.prepared(NAME := sys.argv[1])
    targets.read(NAME, SEED := targets.prepared(NAME)[2])

with tempfile.TemporaryDirectory() as corpus:
    Path(corpus, "seed").write_bytes(SEED)
    limits = ["-timeout=10", "-rss_limit_mb=1024", "-malloc_limit_mb=512", "-max_len=8192"]
    atheris.Setup([sys.argv[0], corpus, *limits, *sys.argv[2:]], partial(targets.read, NAME))
    atheris.Fuzz()
