"""GPT-2's tokenizer in a folder, so that no measured run waits for the network: gpt2.py OUT"""

import sys

from huggingface_hub import hf_hub_download

for name in ("tokenizer.json", "tokenizer_config.json", "config.json"):
    hf_hub_download("openai-community/gpt2", name, local_dir=sys.argv[1])
