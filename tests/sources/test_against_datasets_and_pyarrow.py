"""Random folders, read by us and by the libraries. We agree with them, or a note or the inventory says why not."""

import random
import re
from collections import Counter

import datasets
import pyarrow.dataset
import pytest

from support.layouts import make, names_in, opened, read

FOLDERS = ["", "", "data/", "en/", "train/", "test/", "val/", "en/dev/", "train_small/", "lang=en/", "split=test/"]
STEMS = ["part-0", "part-1", "web", "train", "train-01", "test", "valid", "web_eval_0", "latest", "Test", "all"]
LEFTOVERS = [".hidden", ".cache/a", "__pycache__/a", "_temporary/0/a", "_tmp"]


def random_folder(seed, folder, extension):
    """The folder, and the names of its files."""
    choose = random.Random(seed)
    folders = choose.sample(FOLDERS, choose.randint(1, 3))
    stems = {choose.choice(folders) + choose.choice(STEMS) for _ in range(choose.randint(1, 5))}
    stems |= {choose.choice(folders) + name for name in choose.sample(LEFTOVERS, choose.randint(0, 2))}
    if choose.random() < 0.2:
        stems |= {f"data/{split}-00000-of-00001" for split in choose.sample(["train", "test", "extra"], 2)}
    names = sorted({f"{stem}.{extension}".lower(): f"{stem}.{extension}" for stem in sorted(stems)}.values())
    make(folder, *names)
    if choose.random() < 0.3:
        listed = [name for name in names if "/." not in f"/{name}" and "__" not in name]
        first, *rest = choose.sample(listed, len(listed))
        splits = {"train": rest or [first], "other": [first]}
        make(folder, {"README.md": f"---\nconfigs:\n- config_name: default\n  data_files: {_as_list(splits)}\n---\n"})
    return folder, names


def _as_list(splits):
    return [{"split": split, "path": paths} for split, paths in splits.items()]


def compare_with_datasets(seed, folder, extension):
    folder, _ = random_folder(seed, folder, extension)
    source, ours = opened(folder), read(folder)
    loaded = datasets.load_dataset(str(folder), streaming=True)
    theirs = {split: names_in(rows) for split, rows in loaded.items()}
    reasons = {entry.path: entry.reason for entry in source.ignored}
    our_split = {name: split for split, names in ours.items() for name in names}
    if (folder / "README.md").exists():
        assert ours == theirs
    for name in {name for names in theirs.values() for name in names}:
        their_splits = {split for split, names in theirs.items() if name in names}
        if name not in our_split:
            assert re.search("underscore|unfinished|repeats the rows of all splits", reasons[name])
        elif our_split[name] not in their_splits:
            # `datasets` heeds folder names alone if there are any, and knows neither capitals nor `split=`.
            steps = name.removesuffix(f".{extension}").lower().replace("=", "/").split("/")
            words = {"train": ["train"], "validation": ["val", "dev"], "test": ["test", "eval"]}[our_split[name]]
            assert any(word in step for word in words for step in steps), name
            # One folder that holds everything, with both train and held-out files in it, names no split for us.
            is_wrapped = len(ours) > 1 and len({name.partition("/")[0] for name in our_split}) == 1
            assert our_split[name] != "train" or "train" in their_splits or is_wrapped, name
    # `datasets` drops a file whose name tells no split. We keep it, and say so where it goes to train.
    for name in set(ours.get("train", ())) - {name for names in theirs.values() for name in names}:
        assert "train" in name or "whose names show none are read as train" in " ".join(source.notes), name


@pytest.mark.parametrize("seed", range(8))
def test_rows_and_splits_agree_with_load_dataset(seed, tmp_path):
    compare_with_datasets(seed, tmp_path, ("parquet", "jsonl")[seed % 2])


@pytest.mark.slow
def test_rows_and_splits_of_many_folders_agree_with_load_dataset(tmp_path):
    for seed in range(8, 200):
        compare_with_datasets(seed, tmp_path / str(seed), ("parquet", "jsonl", "csv", "arrow")[seed % 4])


@pytest.mark.parametrize("first_seed", [0, 20, 40])
def test_rows_agree_with_pyarrow(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + 20):
        folder, _ = random_folder(seed, tmp_path / str(seed), "parquet")
        (folder / "README.md").unlink(missing_ok=True)  # pyarrow would take it for Parquet
        theirs = names_in(pyarrow.dataset.dataset(folder).to_table().to_pylist())
        ours = [name for names in read(folder).values() for name in names]
        left_out = [entry.path for entry in opened(folder).ignored if re.search("in data/|of all splits", entry.reason)]
        assert Counter(ours + left_out) == Counter(theirs), seed
