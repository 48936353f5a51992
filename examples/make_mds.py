"""Make the sample in examples/mds again: .venv-test/bin/python examples/make_mds.py

The text is generated here: entries in the daybooks of imaginary farms. The real MDSWriter stores its GPT-2 ids, with no
separators, in two folders of zstd shards under a merged index.
"""

import json
import random
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
from environments import ensure

OUT = Path(__file__).resolve().parent / "mds"
FOLDERS, DOCUMENTS_IN_FOLDER = ("daybook_0000", "daybook_0001"), 100
WORDS = {
    "field": ["the river meadow", "the north slope", "the long acre", "the orchard strip", "the far paddock"],
    "crop": ["clover", "ryegrass", "barley straw", "lucerne", "timothy", "oat straw"],
    "sky": ["clear", "hazy", "overcast", "bright and windy", "heavy with thunder"],
    "machine": ["baler", "mower", "rake", "old trailer", "loader"],
    "part": ["a shear bolt", "a drive belt", "the twine knotter", "a wheel bearing"],
    "hour": ["dawn", "nine", "noon", "teatime", "dusk"],
}
SENTENCES = [
    "By {hour} the sky over {field} was {sky}.",
    "We cut the {crop} in {field} and left it to dry for {few} days.",
    "The {machine} stopped at {hour}, and it took {few} hours to replace {part}.",
    "We brought in {many} bales of {crop}, and counted them again at the barn door.",
    "The count was {few} short, until we found them behind the {machine}.",
    "It was {warm} °C at {hour}, so the {crop} was turned once more.",
    "A neighbour took {few} bales of {crop} and lent us the {machine} in return.",
    "Nothing is left in {field} but stubble and {many} starlings.",
]
WRITE = """
import torch_shim, json, sys, numpy
from streaming.base.format.mds import MDSWriter
from streaming.base.util import merge_index
columns = {"id": "str", "input_ids": "ndarray:uint16"}
for folder, rows in json.load(sys.stdin).items():
    with MDSWriter(out=f"{sys.argv[1]}/{folder}", columns=columns, compression="zstd", size_limit=2**15) as writer:
        for name, ids in rows:
            writer.write({"id": name, "input_ids": numpy.array(ids, numpy.uint16)})
merge_index(sys.argv[1], keep_local=True)
"""


def sentence(chance):
    words = {kind: chance.choice(choices) for kind, choices in WORDS.items()}
    numbers = {"few": chance.randint(2, 6), "many": chance.randint(40, 900), "warm": chance.randint(17, 33)}
    return chance.choice(SENTENCES).format(**words, **numbers)


def document(chance, tokenizer):
    text = " ".join(sentence(chance) for _ in range(1 + int(chance.lognormvariate(2.2, 0.9))))
    return str(uuid.UUID(int=chance.getrandbits(128))), list(tokenizer.encode(text).ids)


def main():
    chance = random.Random(0)
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json")).compile()
    folders = {name: [document(chance, tokenizer) for _ in range(DOCUMENTS_IN_FOLDER)] for name in FOLDERS}
    shutil.rmtree(OUT, ignore_errors=True)
    subprocess.run([ensure("reference"), "-c", WRITE, OUT], input=json.dumps(folders), text=True, check=True)


if __name__ == "__main__":
    main()
