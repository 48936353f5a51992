"""A `vocab.json` with a `merges.txt`: byte-level BPE as GPT-2 first published it."""

from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._tokenizers import spelling
from tokenbale._tokenizers.companions import Companions, named_special_tokens
from tokenbale._tokenizers.kinds import base
from tokenbale._tokenizers.kinds.base import Described
from tokenbale._tokenizers.kinds.known_ranks import OPENAI_EOS, QWEN_2
from tokenbale._tokenizers.kinds.tiktoken import PatternNeeded

VOCAB, MERGES = "vocab.json", "merges.txt"
SAVE_ONE = "Save a tokenizer.json with transformers' `AutoTokenizer.from_pretrained(...).save_pretrained(FOLDER)`."
# A vocabulary may lack the bytes that its training text never had. SmolLM2's lacks 21.
_MOST_MISSING_BYTES = 64
_COMMON_BYTES = frozenset([*b"\n", *range(0x20, 0x7F)])
_ROBERTA_SPECIALS = ("<s>", "</s>", "<pad>", "<unk>", "<mask>")
# The classes of transformers that split text as GPT-2 does.
_LIKE_GPT_2 = {"GPT2", "Roberta", "Bart", "Longformer", "LED", "Mvp", "CodeGen", "Deberta", "Blenderbot", "Whisper"}


def describe(data: bytes, where: str, companions: Companions, pattern: str | None) -> Described:
    merges = companions.read(MERGES)
    if merges is None:
        raise DataError(where, f"it has no {MERGES} beside its {VOCAB}", f"Put the model's {MERGES} there.")
    vocab = _read_vocab(data, where)
    model = {"type": "BPE", "vocab": vocab, "merges": _read_merges(merges, where)}
    is_like_roberta = all(token in vocab for token in _ROBERTA_SPECIALS)
    usual = _ROBERTA_SPECIALS if is_like_roberta else (OPENAI_EOS,)
    specials = {token: vocab[token] for token in (*usual, *named_special_tokens(companions)) if token in vocab}
    parts = _splitting(companions, pattern, where) | {"decoder": base.BYTE_LEVEL}
    if not is_like_roberta:
        return Described(base.document(model, specials, **parts), specials.get(OPENAI_EOS))
    eos, bos = vocab["</s>"], vocab["<s>"]
    parts["post_processor"] = {"type": "BertProcessing", "cls": ["<s>", bos], "sep": ["</s>", eos]}
    return Described(base.document(model, specials, **parts), eos, bos)


def _read_vocab(data: bytes, where: str) -> dict[str, int]:
    vocab = records.parse_json(data, where, "Copy the file again.")
    if not isinstance(vocab, dict) or set(map(type, vocab.values())) != {int}:
        raise DataError(where, f"its {VOCAB} does not map tokens to ids", "Copy the file again.")
    missing = [byte for byte, code in spelling.CHARACTER_OF_BYTE.items() if chr(code) not in vocab]
    if len(missing) > _MOST_MISSING_BYTES or not _COMMON_BYTES.isdisjoint(missing) or "a</w>" in vocab:
        raise DataError(where, f"its {VOCAB} is not byte-level BPE like GPT-2's, so it defines no tokenizer", SAVE_ONE)
    return vocab


def _read_merges(data: bytes, where: str) -> list[str]:
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(where, f"its {MERGES} is not UTF-8 text", "Copy the file again.") from None
    merges = []
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not words or line.startswith("#version"):  # a real merge can start with # too
            continue
        if len(words) != 2:
            raise DataError(where, f"line {number} of its {MERGES} is not a pair of tokens", "Copy the file again.")
        merges.append(" ".join(words))
    return merges


def _splitting(companions: Companions, pattern: str | None, where: str) -> dict[str, Any]:
    """Return the normalizer and the pre-tokenizer, which these two files do not hold."""
    config = companions.settings("tokenizer_config.json")
    tokenizer_class = str(config.get("tokenizer_class") or "GPT2Tokenizer")
    family = tokenizer_class.partition("Tokenizer")[0]
    if family == "Qwen2":
        return {"normalizer": {"type": "NFC"}, "pre_tokenizer": base.split_by(pattern or QWEN_2)}
    if pattern is not None:
        return {"pre_tokenizer": base.split_by(pattern)}
    if family not in _LIKE_GPT_2:
        raise PatternNeeded(
            f"{where}: {VOCAB} and {MERGES} do not say how to split text, and tokenbale does not know how "
            f"{tokenizer_class!r} does it. Give the pattern with --tokenizer-regex."
        )
    return {"pre_tokenizer": base.BYTE_LEVEL | {"add_prefix_space": config.get("add_prefix_space") is True}}
