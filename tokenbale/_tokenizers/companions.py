"""The files beside a tokenizer, such as `tokenizer_config.json`. They name EOS and BOS, and can add tokens."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._model import records
from tokenbale._storage import storage
from tokenbale._tokenizers.definition import Definition, read_file

CONFIG = "tokenizer_config.json"
_NAMING_TOKENS = (CONFIG, "special_tokens_map.json")
_NAMING_IDS = ("config.json", "generation_config.json")
_FIX = "Fix the file, or move it away and give --eos."
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class Companions:
    """The files beside one tokenizer.

    Each is read when it is first asked for, because on the Hub each costs a request.
    """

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


def token_content(token: Any) -> str | None:
    """Return the string of a token that a file gives as a string or as an object."""
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) and content else None


def named_special_tokens(companions: Companions) -> list[str]:
    """Return the strings that the files name as special tokens, in whatever role."""
    tokens = []
    for name in _NAMING_TOKENS:
        for key, value in companions.settings(name).items():
            if key.endswith("_token"):
                tokens.append(value)
            elif key.endswith("_special_tokens") and isinstance(value, list):
                tokens += value
    return list(filter(None, map(token_content, tokens)))


def with_config_tokens(definition: Definition, companions: Companions, warnings: list[str]) -> bytes | None:
    """Return the tokenizer with the tokens that only the files beside it add, or None if they add none."""
    name, listed = _listed_tokens(companions)
    listed = [token for token in listed if definition.added_ids.get(token["content"]) != token["id"]]
    if not listed:
        return None
    ids = {token: number for number, token in definition.tokens.items()}
    added, conflicts = [], []
    for token in listed:
        real = ids.get(token["content"])
        if real == token["id"] or (real is None and token["id"] not in definition.tokens):
            added.append(token)
        else:
            conflicts.append(token)
    if conflicts:
        first = conflicts[0]
        warnings.append(
            f"{name} gives the token {first['content']!r} the id {first['id']}, which disagrees with the vocabulary. "
            f"The vocabulary was used for this and every such token ({len(conflicts):,} in all)."
        )
    if not added:
        return None
    return json.dumps(definition.document | {"added_tokens": [*definition.added_tokens, *added]}).encode()


def _listed_tokens(companions: Companions) -> tuple[str, list[dict[str, Any]]]:
    """Return the name of the file that lists added tokens, and those tokens in the order of their ids."""
    name, entries = CONFIG, companions.settings(CONFIG).get("added_tokens_decoder")
    if not isinstance(entries, dict):  # older versions of transformers wrote a file of its own
        name = "added_tokens.json"
        listed = companions.settings(name)
        specials = named_special_tokens(companions) if listed else []
        entries = {str(number): {"content": token, "special": token in specials} for token, number in listed.items()}
    tokens = []
    for number, entry in entries.items():
        if not (number.isdecimal() and len(number) < 10 and isinstance(entry, dict) and token_content(entry)):
            raise DataError(name, f"its added token {number[:20]!r} lacks an id or a `content`", _FIX)
        flags = {"normalized": not entry.get("special")} | entry
        tokens.append({"id": int(number), "content": entry["content"], **{key: bool(flags.get(key)) for key in _FLAGS}})
    return name, sorted(tokens, key=lambda token: token["id"])


def separator(
    role: str, definition: Definition, companions: Companions, default: int | None, warnings: list[str]
) -> int | None:
    """Return the id of `role`, "eos" or "bos". The first file that mentions it decides, even by saying null."""
    mentions = _mentions(role, definition, companions, warnings)
    first_file, ids = next(mentions, ("", [default]))
    # Chat models list several ids that stop generation, and do not say which of them ends a document.
    chosen = ids[0] if len(ids) == 1 else default
    if chosen is None:
        return None
    try:
        for other_file, others in mentions:
            if others and chosen not in others:
                warnings.append(
                    f"Its files disagree on {role.upper()}: {first_file} says id {chosen} "
                    f"({definition.tokens[chosen]!r}), and {other_file} says id {others[0]} "
                    f"({definition.tokens[others[0]]!r}). `--{role} auto` takes {chosen}. "
                    f"For the other, give --{role} {others[0]}."
                )
                break
    except DataError as error:
        warnings.append(f"Not all of its files could be checked against each other: {error.where}: {error.problem}.")
    return chosen


def _mentions(
    role: str, definition: Definition, companions: Companions, warnings: list[str]
) -> Iterator[tuple[str, list[int]]]:
    """Yield the name of each file that mentions the role, and the ids that it gives."""
    for name in _NAMING_TOKENS:
        settings = companions.settings(name)
        if f"{role}_token" in settings:
            token = token_content(settings[f"{role}_token"])
            number = definition.id_of(token) if token else None
            if token and number is None:
                warnings.append(f"{name} names the {role.upper()} token {token!r}, which is not in the vocabulary.")
            yield name, [] if number is None else [number]
    for name in _NAMING_IDS:
        settings = companions.settings(name)
        for section in (settings, settings.get("text_config")):
            value = section.get(f"{role}_token_id") if isinstance(section, dict) else None
            if value is not None:
                listed = value if isinstance(value, list) else [value]
                yield name, [number for number in listed if type(number) is int and number in definition.tokens]
                break


def missing_special_tokens(definition: Definition, companions: Companions) -> list[str]:
    """Return a warning if the config names special tokens that have no id. transformers would make ids up."""
    config = companions.settings(CONFIG)
    listed = config.get("additional_special_tokens") or config.get("extra_special_tokens")
    named = [token for token in map(token_content, listed) if token] if isinstance(listed, list) else []
    missing = set(named).difference(definition.tokens.values())
    if not missing:
        return []
    return [
        f"{CONFIG} names special tokens that no file gives an id, such as {min(missing)!r} ({len(missing):,} in all). "
        "They are encoded as plain text."
    ]
