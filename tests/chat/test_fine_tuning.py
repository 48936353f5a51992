"""From a JSONL file of conversations to a training step, with the real TRL."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import datasets
import pytest

import tokenbale
from support.chats import CHATML, assistant, system, user, write_chat_model
from support.corpora import write_jsonl
from support.paths import ROOT
from support.tokenizers import sample_texts

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
trl = pytest.importorskip("trl")
transformers = pytest.importorskip("transformers")

# The same text as CHATML, with tags from which transformers makes the expected labels.
TAGGED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}{% else %}{{ m.content }}<|im_end|>{% endif %}"
    "{{ '\\n' }}{% endfor %}"
)


def write_tiny_model(folder):
    write_chat_model(folder, CHATML, eos="<|im_end|>")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    # With large weights the loss depends strongly on what each token can see.
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes)
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(folder)
    return model, tokenizer


def conversations(count):
    chance, texts = random.Random(0), iter(sample_texts(count * 7, longest=10))
    for _ in range(count):
        messages = [system(next(texts))] if chance.random() < 0.3 else []
        for _ in range(chance.randint(1, 3)):
            messages += [user(next(texts)), assistant(next(texts))]
        yield {"messages": messages}


def summed_loss(trainer):
    total = 0.0
    trainer.model.train()
    for batch in trainer.get_train_dataloader():
        with torch.no_grad():
            total += trainer.compute_loss(trainer.model, batch, num_items_in_batch=torch.tensor(1)).item()
    return total


def test_packed_rows_give_the_loss_of_the_conversations_one_by_one(tmp_path):
    model, tokenizer = write_tiny_model(tmp_path / "model")
    records = list(conversations(24))
    source = write_jsonl(tmp_path / "chats.jsonl", records)
    report = tokenbale.pack(source, tmp_path / "sft", tokenizer=tmp_path / "model", length=512)

    expected, trained = 0.0, 0
    for record in records:
        encoded = tokenizer.apply_chat_template(
            record["messages"], chat_template=TAGGED, return_assistant_tokens_mask=True, return_tensors="pt"
        )
        ids, mask = encoded["input_ids"][0], encoded["assistant_masks"][0].bool()
        with torch.no_grad():
            losses = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        expected += losses[mask[1:]].sum().item()
        trained += int(mask.sum())

    def loss_of(rows):
        options = {"use_cpu": True, "bf16": False, "report_to": "none", "per_device_train_batch_size": 2}
        settings = trl.SFTConfig(str(tmp_path / "run"), padding_free=True, max_length=None, **options)
        fresh = transformers.LlamaForCausalLM.from_pretrained(tmp_path / "model")
        return summed_loss(trl.SFTTrainer(fresh, settings, train_dataset=rows, processing_class=tokenizer))

    rows = datasets.load_dataset(str(tmp_path / "sft"), split="train")
    assert len(rows) < len(records) / 2 and report["trained_tokens"] == trained
    assert loss_of(rows) == pytest.approx(expected, rel=1e-5)
    # The comparison is sharp enough to notice conversations that see each other.
    assert loss_of(rows.remove_columns("seq_lengths")) != pytest.approx(expected, rel=1e-4)


def test_the_recipe_runs(tmp_path):
    """A local folder stands in for the model of the Hub."""
    page = (ROOT / "docs" / "fine-tuning.md").read_text(encoding="utf-8").split("\n## ")[1]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    write_tiny_model(tmp_path / "HuggingFaceTB" / "SmolLM2-135M-Instruct")
    write_jsonl(tmp_path / "chats.jsonl", [json.loads(blocks["json"]), *conversations(5)])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True)

    assert "The Rhine.<|im_end|>" in run("bash", "-ec", blocks["sh"]).stdout
    printed = run(sys.executable, "-c", blocks["python"].replace("max_steps=1", "max_steps=1, use_cpu=True")).stdout
    assert 0 < float(printed.split()[-1]) < 100
