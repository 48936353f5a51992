import datasets

import tokenbale
from support.corpora import (
    read_rows,
)


def test_save_to_disk_and_hub_folders_keep_their_splits(tmp_path):
    splits = {"train": [[1, 2], [3]], "test": [[4]]}
    saved = datasets.DatasetDict({k: datasets.Dataset.from_dict({"input_ids": v}) for k, v in splits.items()})
    saved.save_to_disk(tmp_path / "saved")
    for name, split in saved.items():
        split.to_parquet(tmp_path / "hub" / "data" / f"{name}-00000-of-00001.parquet")
    for source in ("saved", "hub"):
        tokenbale.convert(tmp_path / source, out := tmp_path / f"{source}-out", to="mds")
        assert {name: read_rows(out, name) for name in splits} == splits
