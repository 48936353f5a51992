"""Small tokenizers of every family, written as JSON so that each version of the library loads them."""

import json
import random
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

EOS, BOS = "<|endoftext|>", "<|startoftext|>"
_COMMON = """
the of and to in is that it was for on are as with his they at be this from have or by one had not but what all were
when we there can an your which their said if do will each about how up out them then she many some so these would
other into has more her two like him see time could no make than first been its who now people my made over did down
only way find use may water long little very after words called just where most know river mountain harbour lantern
orchard thunder whisper journey morning winter garden letter market silver window
"""
WORDS = _COMMON.split()

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTES = [chr(byte) if byte in _PRINTABLE else chr(256 + _HIDDEN.index(byte)) for byte in range(256)]
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
_METASPACE = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "always", "split": True}


def sample_texts(count, *, seed=0, longest=60):
    """Sentences of common words."""
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=chance.randint(3, longest))).capitalize() + "." for _ in range(count)]


@cache
def _merges(count, seed):
    text = " ".join(sample_texts(40, seed=seed))
    words = Counter(tuple(BYTES[byte] for byte in word.encode()) for word in re.findall(r" ?\w+", text))
    merges = []
    while len(merges) < count:
        pairs = Counter()
        for word, times in words.items():
            for pair in pairwise(word):
                pairs[pair] += times
        if not pairs:
            break
        left, right = max(pairs, key=pairs.get)
        merges.append((left, right))
        joined = re.compile(rf"(?<!\S){re.escape(left)} {re.escape(right)}(?!\S)")
        words = {tuple(joined.sub(left + right, " ".join(word)).split(" ")): times for word, times in words.items()}
    return merges


def _added(tokens, first_id):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return [{"id": first_id + position, "content": token, **flags} for position, token in enumerate(tokens)]


def _numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def tokenizer_document(family="BPE", *, seed=0, merges=200, size=0, added=(), **fields):
    """A tokenizer.json as a dict. BPE is byte-level and lossless; the other families are lossy.

    Another `seed` gives another vocabulary. `size` pads it with unused tokens. EOS, BOS and `added` take the ids
    after it. `fields` replace top-level fields.
    """
    words = random.Random(seed).sample(WORDS, len(WORDS))
    letters = [chr(code) for code in range(33, 127)]
    document = dict.fromkeys(("truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"))
    if family == "BPE":
        pairs = _merges(merges, seed)
        tokens = [*BYTES, *map("".join, pairs)]
        model = {"merges": [" ".join(pair) for pair in pairs], "dropout": None, "unk_token": None}
        document |= {"pre_tokenizer": _BYTE_LEVEL, "decoder": _BYTE_LEVEL}
    elif family == "WordPiece":
        tokens = ["[UNK]", *letters, *("##" + letter for letter in letters), *words]
        model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
        document |= {
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFD"}, {"type": "Lowercase"}]},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        }
    elif family == "Unigram":
        tokens = ["<unk>", "\u2581", *("\u2581" + word for word in words), *letters]
        model = {"unk_id": 0, "byte_fallback": False}
        document |= {"normalizer": {"type": "NFKC"}, "pre_tokenizer": _METASPACE, "decoder": _METASPACE}
    else:
        tokens = ["[UNK]", ".", *words, *(word.capitalize() for word in words)]
        model = {"unk_token": "[UNK]"}
        document |= {"pre_tokenizer": {"type": "Whitespace"}}
    vocab = _numbered([*tokens, *(f"unused{number}" for number in range(size - len(set(tokens))))])
    entries = [[token, -2.5 - number / 97] for token, number in vocab.items()] if family == "Unigram" else vocab
    return {
        "version": "1.0",
        **document,
        "added_tokens": _added([EOS, BOS, *added], len(vocab)),
        "model": {"type": family, **model, "vocab": entries},
        **fields,
    }


def write_tokenizer(folder, family="BPE", *, eos=EOS, bos=BOS, **options):
    """Write tokenizer.json and a tokenizer_config.json into `folder`, and return it. See `tokenizer_document`.

    With `eos=None` and `bos=None` there is no tokenizer_config.json.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_document(family, **options)))
    if eos or bos:
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": eos, "bos_token": bos}))
    return folder


def special_id(folder, token=EOS):
    document = json.loads((Path(folder) / "tokenizer.json").read_text())
    return next(entry["id"] for entry in document["added_tokens"] if entry["content"] == token)


def reference_ids(location, texts):
    """Each text's ids from one plain call to the library, on a tokenizer.json or its folder."""
    import tokenizers

    path = Path(location)
    loaded = tokenizers.Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
    loaded = loaded.compile() if hasattr(loaded, "compile") else loaded
    return [loaded.encode(text, add_special_tokens=False).ids for text in texts]
