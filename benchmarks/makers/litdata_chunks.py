"""The rows of packed .bin files in litdata's own format, for its TokensLoader: litdata_chunks.py OUT PAIRS"""

import sys
from pathlib import Path

import numpy as np
from litdata import TokensLoader
from litdata.streaming import Cache

ITEM_TOKENS = 1024 * 1024


def main(out, pairs):
    cache, count = Cache(out, chunk_bytes="64MB", item_loader=TokensLoader()), 0
    for path in sorted(Path(pairs).glob("*.bin")):
        ids = np.fromfile(path, np.uint16)
        for start in range(0, len(ids), ITEM_TOKENS):
            cache[count] = ids[start : start + ITEM_TOKENS]
            count += 1
    cache.done()
    cache.merge()


if __name__ == "__main__":
    main(*sys.argv[1:])
