"""With the real torch, transformers and Grain, which are optional: `python3 scripts/environments.py training`."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tokenbale
from support.batches import plain
from support.corpora import random_documents, write_parquet
from support.paths import ROOT

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

DOCUMENTS = random_documents(200, vocabulary=30)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    tokenbale.pack(write_parquet(folder / "docs", DOCUMENTS), folder / "packed", eos=0, length=64, strategy="best-fit")
    return folder / "packed"


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_data_loaders_workers_give_the_batches_in_order(packed, start_method):
    batches = tokenbale.open_rows(packed).batches(4, seed=1, epochs=2, rank=1, world_size=2)
    expected = list(map(plain, batches))[5:]
    workers = 2 if start_method == "fork" else 1
    loader = torch.utils.data.DataLoader(
        batches[5:], batch_size=None, num_workers=workers, multiprocessing_context=start_method
    )
    found = list(loader)
    assert list(map(plain, found)) == expected
    assert found[0]["labels"].dtype == torch.int64


def test_rows_are_a_map_style_dataset(packed):
    rows = tokenbale.open_rows(packed, drop_columns="seq_lengths")
    loader = torch.utils.data.DataLoader(rows, batch_size=8, shuffle=True, num_workers=2)
    found = [row for batch in loader for row in batch["input_ids"].tolist()]
    assert sorted(found) == sorted(row["input_ids"].tolist() for row in rows)


def test_rows_and_batches_are_grain_sources(packed):
    import grain

    rows = tokenbale.open_rows(packed)
    shuffled = grain.MapDataset.source(rows).shuffle(seed=0).to_iter_dataset()
    assert sorted(row["input_ids"].tolist() for row in shuffled) == sorted(row["input_ids"].tolist() for row in rows)
    batches = rows.batches(4, seed=1)
    assert list(map(plain, grain.MapDataset.source(batches).to_iter_dataset())) == list(map(plain, batches))


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_flat_batch_equals_that_of_transformers_collator(packed, tmp_path, has_labels):
    from transformers import DataCollatorWithFlattening

    if has_labels:
        labels = [[token if token % 3 else -100 for token in document] for document in DOCUMENTS]
        rows = tokenbale.open_rows(write_parquet(tmp_path, DOCUMENTS, labels=labels))
        features = [{"input_ids": ids, "labels": own} for ids, own in zip(DOCUMENTS, labels, strict=True)]
    else:
        rows = tokenbale.open_rows(packed)
        features = [{"input_ids": [*document, 0]} for document in DOCUMENTS]
    collator = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_tensors="np")
    batches = rows.batches(8, seed=3, flatten=True)
    for step, batch in enumerate(batches):
        expected = collator([features[document["source_row"]] for document in batches.documents(step)])
        del batch["row"]
        assert plain(batch) == plain(expected)
        assert all(np.asarray(batch[name]).dtype == np.asarray(expected[name]).dtype for name in expected)


def test_llama_learns_from_a_packed_row_as_from_its_documents_alone(packed):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=30, initializer_range=1.0, **sizes))

    def summed_loss(**batch):
        tensors = {name: torch.tensor(values) for name, values in batch.items() if name != "row"}
        return model(**tensors, use_cache=False, num_items_in_batch=1).loss.item()

    batches = tokenbale.open_rows(packed).batches(4, seed=0)
    alone = [[[*DOCUMENTS[document["source_row"]], 0]] for document in batches.documents(0)]
    expected = sum(summed_loss(input_ids=ids, labels=ids) for ids in alone)
    assert summed_loss(**batches[0]) == pytest.approx(expected, rel=1e-4)


def start_training(dataset, folder, stop, world_size):
    """The processes meet through a file, and then talk over loopback alone."""
    command = [sys.executable, ROOT / "examples" / "train.py", dataset, folder, f"--stop-at={stop}", "--vocabulary=30"]
    settings = {
        "WORLD_SIZE": str(world_size),
        "INIT_METHOD": folder.with_suffix(".meeting").as_uri(),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    return [
        subprocess.Popen(command, env=os.environ | settings | {"RANK": str(rank)}, stdout=subprocess.PIPE, text=True)
        for rank in range(world_size)
    ]


def steps_of(processes):
    """Each step's rows in the order of the ranks, and its loss."""
    rows, losses = {}, {}
    try:
        for process in processes:
            output = process.communicate(timeout=300)[0]
            assert process.returncode == 0
            for step, loss, numbers in re.findall(r"step (\d+) rank \d+ loss (\S+) rows (.*)", output):
                rows.setdefault(int(step), []).extend(json.loads(numbers))
                losses[int(step)] = float(loss)
    finally:
        for process in processes:
            process.kill()
    return rows, losses


def test_the_example_stopped_on_two_processes_and_resumed_on_one_equals_an_unbroken_run(packed, tmp_path):
    unbroken_rows, unbroken_losses = steps_of(start_training(packed, tmp_path / "unbroken", 24, 1))
    early_rows, early_losses = steps_of(start_training(packed, tmp_path / "resumed", 7, 2))
    late_rows, late_losses = steps_of(start_training(packed, tmp_path / "resumed", 24, 1))
    assert (list(early_rows), list(late_rows)) == (list(range(7)), list(range(7, 24)))
    assert early_rows | late_rows == unbroken_rows
    assert early_losses | late_losses == pytest.approx(unbroken_losses, abs=0.002)
