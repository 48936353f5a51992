"""SmolLM2's tokenizer and chat template, so that no measured run waits for the network: chat_model.py OUT"""

import sys

from huggingface_hub import hf_hub_download

for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
    hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name, local_dir=sys.argv[1])
