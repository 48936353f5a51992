"""Text to ids through datatrove's own pipeline: datatrove_text.py SRC OUT TOKENIZER_FOLDER

It neither shuffles nor packs. One file is one task, and the tokenizer's threads use both cores.
"""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

source, out, folder = map(Path, sys.argv[1:])
pattern = f"[{source.name[0]}]{source.name[1:]}"  # datatrove would take a plain name for a suffix
steps = [
    JsonlReader(str(source.parent), glob_pattern=pattern, recursive=False),
    DocumentTokenizer(
        str(out / "ids"),
        str(folder / "tokenizer.json"),
        eos_token="<|endoftext|>",
        batch_size=1000,  # the default of 10,000 takes gigabytes
        shuffle_documents=False,
    ),
]
LocalPipelineExecutor(steps, tasks=1, logging_dir=str(out / "logs")).run()
print(sum(file.stat().st_size for file in out.glob("ids/*.ds")) // 2)
