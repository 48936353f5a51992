"""The well-known tiktoken rank files. A rank file holds neither its split pattern nor its special tokens."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """What a byte-level BPE needs besides its ranks."""

    pattern: str
    specials: dict[str, int]
    eos: str | None = None
    bos: str | None = None  # set only if the model expects it before every text


def _numbered(first: int, *groups: Iterable[str]) -> dict[str, int]:
    names = [name for group in groups for name in group]
    return {f"<|{name}|>": first + position for position, name in enumerate(names)}


def _reserved(prefix: str, start: int, stop: int) -> list[str]:
    return [f"{prefix}reserved_special_token_{number}" for number in range(start, stop)]


_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEADING = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"

_R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_O200K = (
    f"{_LEADING}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEADING}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
)
_LLAMA_3 = _CONTRACTIONS + "|" + _LEADING + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
QWEN_2 = _LLAMA_3.replace("{1,3}", "")

_LLAMA_3_SPECIALS = _numbered(
    128_000,
    ["begin_of_text", "end_of_text", *_reserved("", 0, 2), "finetune_right_pad_id", "step_id"],
    ["start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image", *_reserved("", 2, 246)],
)
_LLAMA_4_SPECIALS = _numbered(
    200_000,
    ["begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"],
    ["header_start", "header_end", "eom", "eot", "step", *_reserved("text_post_train_", 0, 6)],
    ["python_start", "python_end", "finetune_right_pad", *_reserved("text_post_train_", 8, 69)],
    ["image_start", "image_end", *_reserved("vision_", 0, 2), "tile_x_separator", "tile_y_separator"],
    [*_reserved("vision_", 2, 6), "image", *_reserved("vision_", 6, 7), "patch", *_reserved("vision_", 7, 1048)],
    [*_reserved("reasoning_", 0, 8), "reasoning_thinking_start", "reasoning_thinking_end", *_reserved("", 0, 904)],
)

OPENAI_EOS = "<|endoftext|>"
_GPT_2 = Settings(_R50K, {OPENAI_EOS: 50_256}, OPENAI_EOS)

# By the SHA-256 of the file.
KNOWN = {
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": _GPT_2,  # r50k_base
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": _GPT_2,  # p50k_base
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": Settings(
        _CL100K,
        _numbered(100_257, ["endoftext", "fim_prefix", "fim_middle", "fim_suffix"]) | {"<|endofprompt|>": 100_276},
        OPENAI_EOS,
    ),
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": Settings(
        _O200K, {OPENAI_EOS: 199_999, "<|endofprompt|>": 200_018}, OPENAI_EOS
    ),
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": Settings(
        _LLAMA_3, _LLAMA_3_SPECIALS, "<|end_of_text|>", "<|begin_of_text|>"
    ),
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": Settings(
        _O200K, _LLAMA_4_SPECIALS, "<|end_of_text|>", "<|begin_of_text|>"
    ),
}
