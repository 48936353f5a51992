"""A Parquet file of documents, reshaped in `datasets` and written again: reshape.py SRC OUT MODE

`shuffle` is `Dataset.shuffle`. `best-fit` is TRL's `pack_dataset`, in the strategy that splits long documents.
"""

import sys
import tempfile

import datasets

SOURCE, OUT, MODE = sys.argv[1:]

datasets.disable_progress_bars()
with tempfile.TemporaryDirectory() as cache:
    documents = datasets.load_dataset("parquet", data_files=SOURCE, split="train", cache_dir=cache)
    if MODE == "shuffle":
        rows = documents.shuffle(seed=0)
    else:
        from trl.data_utils import pack_dataset

        rows = pack_dataset(documents.select_columns("input_ids"), 1024, strategy="bfd_split")
    rows.to_parquet(f"{OUT}/rows.parquet")
    print(len(rows))
