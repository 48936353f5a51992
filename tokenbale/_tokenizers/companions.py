"""EOS and BOS, as the files beside a `tokenizer.json` name them. That file alone names neither."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.progress import log
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._tokenizers.definition import Definition

_NAMING_TOKENS = ("tokenizer_config.json", "special_tokens_map.json")
_NAMING_IDS = ("config.json", "generation_config.json")
_CURE = "Mend it, or move it away and give --eos."

Settings = Callable[[str], dict[str, Any]]  # a companion's content by file name; empty where there is none


def settings_from(locate: Callable[[str], str | None]) -> Settings:
    """Reads a companion when first asked for it, since each may cost a request."""

    @cache
    def settings(name: str) -> dict[str, Any]:
        file = storage.stat(path) if (path := locate(name)) else None
        if file is None:
            return {}
        if not isinstance(value := records.read_json(file, _CURE, limits.TOKENIZER_BYTES), dict):
            raise DataError(file.path, "it is not a JSON object", _CURE)
        return value

    return settings


def separator(role: str, definition: Definition, settings: Settings) -> int | None:
    """The id of `role`, "eos" or "bos". The first file that speaks of it decides, also by saying that there is none."""
    for name in _NAMING_TOKENS:
        if f"{role}_token" in settings(name):
            token = settings(name)[f"{role}_token"]
            token = token.get("content") if isinstance(token, dict) else token
            number = definition.id_of(token) if isinstance(token, str) else None
            if token and number is None:
                log.warning(
                    "%s: %s names the %s token %r, which the vocabulary lacks", definition.where, name, role, token
                )
            return number
    for name in _NAMING_IDS:
        for section in (settings(name), settings(name).get("text_config")):
            if isinstance(section, dict) and (value := section.get(f"{role}_token_id")) is not None:
                # Chat models list several ids that stop generation; which of them ends a document is not said.
                value = value[0] if isinstance(value, list) and len(value) == 1 else value
                return value if type(value) is int and value in definition.tokens else None
    return None
