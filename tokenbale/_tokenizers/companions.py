"""The files beside a tokenizer, such as `tokenizer_config.json`. A `tokenizer.json` alone names no EOS or BOS."""

from collections.abc import Callable
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._tokenizers.definition import Definition, read_file

_NAMING_TOKENS = ("tokenizer_config.json", "special_tokens_map.json")
_NAMING_IDS = ("config.json", "generation_config.json")
_FIX = "Fix the file, or move it away and give --eos."


class Companions:
    """Reads each file when it is first asked for, because on the Hub each costs a request."""

    def __init__(self, locate: Callable[[str], str | None] = lambda name: None, known: dict[str, bytes] | None = None):
        self._locate = locate
        self._contents: dict[str, bytes | None] = dict(known or {})
        self._paths: dict[str, str] = {}

    def read(self, name: str) -> bytes | None:
        """Return the bytes of the file, or None if there is no such file."""
        if name not in self._contents:
            path = self._locate(name)
            file = storage.stat(path) if path else None
            if file:
                self._paths[name] = file.path
            self._contents[name] = read_file(file) if file else None
        return self._contents[name]

    def settings(self, name: str) -> dict[str, Any]:
        """Return the object in a JSON file, or an empty one if there is no such file."""
        data = self.read(name)
        if data is None:
            return {}
        where = self._paths.get(name, name)
        value = records.parse_json(data, where, _FIX)
        if not isinstance(value, dict):
            raise DataError(where, "it is not a JSON object", _FIX)
        return value


def separator(role: str, definition: Definition, companions: Companions, warnings: list[str]) -> int | None:
    """Return the id of `role`, "eos" or "bos". The first file that mentions it decides, even by saying null."""
    for name in _NAMING_TOKENS:
        settings = companions.settings(name)
        if f"{role}_token" in settings:
            token = settings[f"{role}_token"]
            token = token.get("content") if isinstance(token, dict) else token
            number = definition.id_of(token) if isinstance(token, str) else None
            if token and number is None:
                warnings.append(f"{name} names the {role.upper()} token {token!r}, which is not in the vocabulary.")
            return number
    for name in _NAMING_IDS:
        settings = companions.settings(name)
        for section in (settings, settings.get("text_config")):
            value = section.get(f"{role}_token_id") if isinstance(section, dict) else None
            if value is not None:
                # Chat models list several ids that stop generation; which of them ends a document is not said.
                value = value[0] if isinstance(value, list) and len(value) == 1 else value
                return value if type(value) is int and value in definition.tokens else None
    return None
