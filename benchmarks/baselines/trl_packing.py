"""Conversations to packed rows with labels, as TRL's SFTTrainer prepares them: trl_packing.py SRC OUT MODEL LENGTH

It prints the tokens that it packed, and the seconds that reading and preparing took, without importing torch.
"""

import contextlib
import json
import sys
import tempfile
import time

import datasets
import pyarrow.compute as pc
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer


def main(source, out, folder, length):
    datasets.disable_progress_bars()
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    options = {"packing": True, "assistant_only_loss": True, "max_length": int(length), "dataset_num_proc": 2}
    settings = SFTConfig(out, use_cpu=True, bf16=False, report_to="none", **options)
    with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(sys.stderr):
        started = time.perf_counter()
        conversations = datasets.load_dataset("json", data_files=source, split="train", cache_dir=cache)
        rows = SFTTrainer(model, settings, train_dataset=conversations, processing_class=tokenizer).train_dataset
        seconds = time.perf_counter() - started
        tokens = pc.sum(pc.list_value_length(rows.data.column("input_ids"))).as_py()
    print(json.dumps({"tokens": tokens, "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
