"""Small tokenizer files of the kinds that are not a tokenizer.json, and text in many scripts."""

import base64
import io
import json

from support.tokenizers import BYTES, sample_texts, tokenizer_document

PATTERN = r" ?\p{L}+|\p{N}{1,3}|[^\s\p{L}\p{N}]+|\s+"
MULTILINGUAL = [
    "The harbour's lanterns weren't lit until 19:45, and   nobody\tknew why.\n\n\nWE'LL see 1234567 of them.",
    "Über den Fluß führt eine Brücke. Ça coûte 3,50 € à l'entrée ; mañana será más.",
    "Река замёрзла в декабре. Το ποτάμι πάγωσε τον Δεκέμβριο.",  # noqa: RUF001
    "河水在十二月结冰了。川は十二月に凍りました。강은 십이월에 얼었습니다.",
    "تجمد النهر في ديسمبر. הנהר קפא בדצמבר. नदी दिसंबर में जम गई। แม่น้ำกลายเป็นน้ำแข็ง",
    "def f(x):\r\n    return x**2  # \U0001f9f6\U0001f469\u200d\U0001f52c cafe\u0301 \ufb01 \u2460\x00 ",
    " leading and trailing  ",
]


def byte_ranks():
    """The tokens of the small BPE as bytes, with their ranks."""
    vocab = tokenizer_document()["model"]["vocab"]
    return {bytes(map(BYTES.index, token)): rank for token, rank in vocab.items()}


def write_rank_file(path, ranks=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in (ranks or byte_ranks()).items()]
    path.write_bytes(b"".join(lines))
    return path


def write_tekken(path, *, specials=30, unused=10):
    tokens = [{"rank": rank, "token_bytes": base64.b64encode(token).decode()} for token, rank in byte_ranks().items()]
    config = {
        "pattern": PATTERN,
        "num_vocab_tokens": len(tokens),
        "default_vocab_size": len(tokens) + specials - unused,
        "default_num_special_tokens": specials,
        "version": "v3",
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"config": config, "vocab": tokens}))
    return path


def write_sentencepiece(path, **options):
    """Train a model with the real trainer."""
    import sentencepiece

    model = io.BytesIO()
    settings = {"vocab_size": 400, "byte_fallback": True, "hard_vocab_limit": False, "minloglevel": 2} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample_texts(50)), model_writer=model, num_threads=1, **settings
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.getvalue())
    return path


def write_vocab_and_merges(folder):
    model = tokenizer_document()["model"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(model["vocab"] | {"<|endoftext|>": len(model["vocab"])}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *model["merges"], ""]), encoding="utf-8")
    return folder
