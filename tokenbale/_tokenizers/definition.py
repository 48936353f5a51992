"""A `tokenizer.json` as data: its checks, its vocabulary and its hashes. docs/census.md defines the hashes."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from operator import itemgetter
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._storage import storage
from tokenbale._tokenizers.canonical import Entries, canonical, canonical_object

FILE_NAME = "tokenizer.json"
FIELDS = (
    "version",
    "truncation",
    "padding",
    "added_tokens",
    "normalizer",
    "pre_tokenizer",
    "post_processor",
    "decoder",
    "model",
)
# The model types under which other kinds of tokenizer are described. The tokenizers library refuses them.
SENTENCEPIECE, TIKTOKEN = "SentencePiece", "tiktoken"
_FIX = "Give a tokenizer.json that the tokenizers library loads, or another kind of tokenizer file."


def read_file(file: storage.File) -> bytes:
    limits.check_size(file.path, "the tokenizer", file.size, limits.TOKENIZER_BYTES, _FIX)
    return bytes(storage.read(file.path).to_pybytes())


@dataclass(frozen=True, eq=False, repr=False)
class Definition:
    """The parsed file. Its vocabulary comes from here and never from the library, whose answers vary by version."""

    document: dict[str, Any]
    where: str

    @staticmethod
    def parse(data: bytes, where: str) -> "Definition":
        limits.check_size(where, "the tokenizer", len(data), limits.TOKENIZER_BYTES, _FIX)
        try:
            document = json.loads(data.decode("utf-8-sig"))
        except RecursionError:
            raise DataError(where, _TOO_DEEP, _FIX) from None
        except UnicodeDecodeError:
            raise DataError(where, "it is not UTF-8 text", _FIX) from None
        except ValueError as error:
            if data.startswith(b"version https://git-lfs"):
                raise DataError(where, "it is a Git LFS pointer", "Fetch the file with `git lfs pull`.") from None
            raise DataError(where, f"it is not valid JSON ({error})", _FIX) from None
        problem = _find_problem(document)
        if problem:
            raise DataError(where, problem, _FIX)
        return Definition(document, where)

    @property
    def model(self) -> dict[str, Any]:
        return dict(self.document["model"])

    @property
    def added_tokens(self) -> list[dict[str, Any]]:
        return self.document.get("added_tokens") or []

    @property
    def model_type(self) -> str:
        """The type of the model, such as "BPE". For older files, which name none, it is inferred."""
        model = self.model
        if isinstance(model.get("type"), str):
            return str(model["type"])
        if "merges" in model:
            return "BPE"
        if isinstance(model["vocab"], list):
            return "Unigram"
        return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"

    @cached_property
    def texts(self) -> dict[str, bytes]:
        """The canonical JSON of each of `FIELDS`, and of any other top-level key that is not null."""
        fields = dict.fromkeys(FIELDS) | {key: value for key, value in self.document.items() if value is not None}
        with self._writing_json():
            return {key: self._model_text() if key == "model" else canonical(value) for key, value in fields.items()}

    def _model_text(self) -> bytes:
        model = self.model
        if isinstance(model["vocab"], list):
            return canonical(model)
        members = {key: canonical(value) for key, value in model.items() if key != "vocab"}
        return canonical_object(members | {"vocab": self._entries.as_object()})

    @cached_property
    def _entries(self) -> Entries:
        vocab = self.model["vocab"]
        if isinstance(vocab, list):
            return Entries(map(itemgetter(0), vocab), range(len(vocab)))
        return Entries(vocab, vocab.values())

    @cached_property
    def hash(self) -> str:
        with self._writing_json():
            return _digest(canonical_object(self.texts))

    @cached_property
    def vocabulary(self) -> list[tuple[int, str]]:
        """Each id and token of the model, sorted, without the added tokens."""
        vocab = self.model["vocab"]
        if isinstance(vocab, list):
            return [(position, entry[0]) for position, entry in enumerate(vocab)]
        return sorted(zip(vocab.values(), vocab, strict=True))

    @cached_property
    def vocab_hash(self) -> str:
        with self._writing_json():
            return _digest(self._entries.as_pairs())

    @cached_property
    def added_ids(self) -> dict[str, int]:
        """The id of each added token.

        The tokenizers library ignores the ids that the file states. A token gets its id in the vocabulary if it has
        one, and otherwise the next id after the vocabulary.
        """
        if self.model_type in (SENTENCEPIECE, TIKTOKEN):
            return {token["content"]: token["id"] for token in self.added_tokens}
        wanted = dict.fromkeys(token["content"] for token in self.added_tokens if token["content"])
        known = {token: number for number, token in self.vocabulary if token in wanted}
        following = count(len(self.vocabulary))
        return {token: known[token] if token in known else next(following) for token in wanted}

    @cached_property
    def tokens(self) -> dict[int, str]:
        """The token of every id, added ones included."""
        return dict(self.vocabulary) | {number: token for token, number in self.added_ids.items()}

    @cached_property
    def ids_hash(self) -> str:
        if list(self.tokens.items()) == self.vocabulary:
            return self.vocab_hash
        with self._writing_json():
            return _digest(Entries(self.tokens.values(), self.tokens).as_pairs())

    def steps(self, part: str) -> list[dict[str, Any]]:
        """Return the steps of a part such as "normalizer" in order, with each Sequence replaced by its members."""
        return _steps(self.document.get(part))

    @cached_property
    def unknown_id(self) -> int | None:
        """The id that stands for text which the vocabulary cannot spell."""
        number, token = self.model.get("unk_id"), self.model.get("unk_token")
        if isinstance(number, int):
            return number
        return self.id_of(token) if isinstance(token, str) else None

    @property
    def special_ids(self) -> list[int]:
        """The ids of the special tokens, except the unknown token, which stands for text."""
        ids = (self.added_ids.get(token["content"]) for token in self.added_tokens if token.get("special"))
        return [number for number in ids if number is not None and number != self.unknown_id]

    @property
    def edge_ids(self) -> tuple[int | None, int | None]:
        """The ids that the post-processor puts before and after a text."""
        edges = (None, None)
        try:
            for step in self.steps("post_processor"):
                if "cls" in step and "sep" in step:
                    edges = step["cls"][0], step["sep"][0]
                elif step.get("single"):
                    first, last = step["single"][0], step["single"][-1]
                    edges = first.get("SpecialToken", {}).get("id"), last.get("SpecialToken", {}).get("id")
        except (LookupError, TypeError, AttributeError):
            raise DataError(self.where, "its `post_processor` is malformed", _FIX) from None
        before, after = (self.id_of(token) if isinstance(token, str) else None for token in edges)
        return before, after

    def id_of(self, token: str) -> int | None:
        if token in self.added_ids:
            return self.added_ids[token]
        return next((number for number, known in self.vocabulary if known == token), None)

    @contextmanager
    def _writing_json(self) -> Iterator[None]:
        """Refuse the values that Python reads from JSON but that canonical JSON cannot hold."""
        try:
            yield
        except UnicodeEncodeError:
            raise DataError(self.where, "it holds a lone surrogate, which is not Unicode text", _FIX) from None
        except ValueError:
            raise DataError(self.where, "it holds a number that is not finite", _FIX) from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _steps(part: Any) -> list[dict[str, Any]]:
    if not isinstance(part, dict):
        return []
    for key in ("normalizers", "pretokenizers", "decoders", "processors"):
        if isinstance(part.get(key), list):
            return [step for member in part[key] for step in _steps(member)]
    return [part]


_TOO_DEEP = f"its JSON is nested past the limit of {limits.NESTING} levels"


def _find_problem(document: Any) -> str | None:
    """Say why parsed JSON is not a usable `tokenizer.json`, or return None if it is one."""
    model = document.get("model") if isinstance(document, dict) else None
    if not isinstance(model, dict) or not isinstance(model.get("vocab"), dict | list):
        return "it is not a tokenizer.json: it has no `model` with a `vocab`"
    vocab, merges, added = model["vocab"], model.get("merges") or [], document.get("added_tokens") or []
    if _is_too_deep(document | {"model": model | {"vocab": None, "merges": None}}):
        return _TOO_DEEP
    if isinstance(vocab, list):
        if not (_are_pairs(vocab) and {(type(token), type(score)) for token, score in vocab} <= _SCORED):
            return "its `vocab` is a list, but not of pairs of a token and a score"
    elif not _are_ids(list(vocab.values())):
        return "its `vocab` holds an id that is not a whole number from 0 to 4,294,967,295"
    if not isinstance(merges, list) or not (
        _types(merges) <= {str} or (_are_pairs(merges) and _types(chain.from_iterable(merges)) <= {str})
    ):
        return "its `merges` are neither strings nor pairs of strings"
    if not (
        isinstance(added, list)
        and all(isinstance(token, dict) and isinstance(token.get("content"), str) for token in added)
        and _are_ids([token.get("id") for token in added])
    ):
        return "its `added_tokens` do not each have an `id` and a `content`"
    if not isinstance(document.get("version"), str | None):
        return "its `version` is not a string"
    return None if vocab or any(token["content"] for token in added) else "its vocabulary is empty"


_SCORED = {(str, float), (str, int)}


def _types(values: Any) -> set[type]:
    return set(map(type, values))


def _are_pairs(values: list[Any]) -> bool:
    return _types(values) <= {list} and set(map(len, values)) <= {2}


def _are_ids(values: list[Any]) -> bool:
    return not values or (_types(values) == {int} and min(values) >= 0 and max(values) < 1 << 32)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        inner = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        level = [item for item in inner if isinstance(item, dict | list)]
        if not level:
            return False
    return True
