"""With the real torch and TRL, which are optional: `python3 scripts/environments.py training`."""

import datasets
import pytest
from datasets.distributed import split_dataset_by_node

import tokenbale
from support.corpora import flat, naive_pack, read_rows
from support.paths import ROOT

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

EOS = 50256
SAMPLE = ROOT / "examples" / "mds"


@pytest.mark.parametrize("name", ["documents", "packed-128"])
def test_ranks_and_loader_workers_see_every_row_once(name):
    expected = read_rows(SAMPLE) if name == "documents" else naive_pack(read_rows(SAMPLE), 128, EOS)
    dataset = tokenbale.load(SAMPLE, name, "train", True, **{} if name == "documents" else {"eos": EOS})
    seen = []
    for rank in range(2):
        share = split_dataset_by_node(dataset, rank, 2).shuffle(seed=0, buffer_size=10).with_format("torch")
        seen += [
            row["input_ids"].tolist() for row in torch.utils.data.DataLoader(share, batch_size=None, num_workers=2)
        ]
    assert seen != expected
    assert sorted(seen) == sorted(expected)


def test_trls_collator_restarts_positions_at_each_document(tmp_path):
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    tokenbale.pack(SAMPLE, tmp_path / "out", eos=EOS, length=512, consumer="trl")
    rows = datasets.load_dataset(str(tmp_path / "out"), split="train").to_list()[:8]
    batch = DataCollatorForLanguageModeling(pad_token_id=EOS, padding_free=True)(rows)
    lengths = flat(row["seq_lengths"] for row in rows)
    assert len(lengths) > len(rows)
    assert batch["position_ids"].flatten().tolist() == flat(map(range, lengths))
    assert batch["input_ids"].flatten().tolist() == flat(row["input_ids"] for row in rows)
