"""Mistral's `tekken.json`: tiktoken ranks that are numbered after the special tokens."""

import base64
import re
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._tokenizers.kinds import tiktoken
from tokenbale._tokenizers.kinds.base import Described
from tokenbale._tokenizers.kinds.known_ranks import Settings

_MARK = re.compile(rb'"token_bytes"\s*:\s*"')
_FIX = "Copy the file again from the model's repository."
_MOST_SPECIALS = 100_000
# Files of version 7 and earlier do not list their special tokens.
_EARLY_SPECIALS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)


def looks_like(data: bytes) -> bool:
    return _MARK.search(data) is not None


def describe(data: bytes, where: str) -> Described:
    content = records.parse_json(data, where, _FIX)
    try:
        ranks, settings = _read(content)
    except KeyError as error:
        raise DataError(where, f"this tekken.json has no key {error}", _FIX) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise DataError(where, f"this tekken.json is malformed ({error})", _FIX) from None
    return tiktoken.describe_ranks(ranks, settings, where)


def _read(content: Any) -> tuple[dict[bytes, int], Settings]:
    config = content["config"]
    reserved = config["default_num_special_tokens"]
    if not 0 <= reserved <= _MOST_SPECIALS:
        raise ValueError(f"it reserves {reserved:,} ids for special tokens")
    names = dict(enumerate(_EARLY_SPECIALS))
    if content.get("special_tokens") is not None:
        names = {token["rank"]: str(token["token_str"]) for token in content["special_tokens"]}
    specials = {names.get(number, f"<SPECIAL_{number}>"): number for number in range(reserved)}
    used = content["vocab"][: config["default_vocab_size"] - reserved]  # the file lists more than the model has
    ranks = {base64.b64decode(token["token_bytes"]): token["rank"] + reserved for token in used}
    return ranks, Settings(str(config["pattern"]), specials, eos="</s>", bos="<s>")
