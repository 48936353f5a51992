"""Turn what the user names into the models of a census."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._census.building.hub_api import Absent, Client, HubQuery, TooLarge
from tokenbale._model.folder import CARD
from tokenbale._model.manifest import read_manifest
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale._tokenizers.companions import CONFIG, Companions
from tokenbale._tokenizers.definition import FILE_NAME, read_file
from tokenbale._tokenizers.finding import companions_of, recorded_tokenizer
from tokenbale._tokenizers.hub_models import parse_reference
from tokenbale._tokenizers.kinds import detection, tiktoken, vocab_merges

_IN_HUB_CACHE = re.compile(r"(?:^|/)models--([^/]+)/snapshots/([0-9a-f]{40})/[^/]+$")
_NO_TOKENIZER = "it has no tokenizer.json, and no other kind of tokenizer file"


@dataclass(frozen=True)
class Fetched:
    data: bytes  # the tokenizer, in the form of a tokenizer.json
    info: dict[str, Any] = field(default_factory=dict)  # the Hub's JSON, or as much of it as is known
    card: str | None = None
    lacks_metadata: bool = False


@dataclass(frozen=True)
class Model:
    id: str
    fetch: Callable[[], Fetched]
    is_listed: bool = False  # it comes from the Hub's listing
    commit: str | None = None  # as the listing gives it; if it is unchanged, nothing needs to be fetched


class ModelFinder:
    """Finds models.

    `census` is where the tokenizer of a dataset is looked up, if the dataset has no copy. `regex` is the split pattern
    for the files that need one.
    """

    def __init__(self, census: str | None, regex: str | None) -> None:
        self._client, self._census, self._regex = Client(), census, regex

    def find(self, names: Sequence[str], query: HubQuery | None) -> Iterator[Model]:
        for name in names:
            yield from self._named(name.strip(), in_list=False)
        if query is not None:
            for info in self._client.listing(query):
                fetch = partial(self._from_hub, info["id"], None, info)
                yield Model(info["id"], fetch, is_listed=True, commit=info.get("sha"))

    def _named(self, name: str, *, in_list: bool) -> Iterator[Model]:
        if name.startswith(tiktoken.PREFIX):
            yield Model(name, partial(_from_tiktoken, name.removeprefix(tiktoken.PREFIX)))
            return
        path, reference = storage.absolute(name), parse_reference(name)
        is_hub_page = reference is not None and storage.is_remote(name)
        file = None if is_hub_page else storage.stat(path)
        files = [] if is_hub_page or file else storage.walk(path)
        if file and (in_list or _is_tokenizer(file)):
            folder = storage.parent(path)
            yield self._local_model(file, storage.parent(folder) if _has_usual_name(file) else folder)
        elif file:
            yield from self._in_list(file)
        elif files:
            yield from self._in_folder(path, files)
        elif reference:
            yield Model(reference[0], partial(self._from_hub, *reference, None))
        elif in_list:
            yield Model(name, partial(_refuse, name, "it is neither a file, a folder nor a Hub id"))
        else:
            raise UsageError(
                f"{name}: there is no such file or folder, and it is not a Hub id such as openai-community/gpt2."
            )

    def _in_list(self, file: storage.File) -> Iterator[Model]:
        """Yield the models that a text file lists. Paths may be relative to the list."""
        for name in _listed_names(file):
            beside = storage.join(storage.parent(file.path), name)
            can_be_path = not storage.is_remote(name) and len(name) < 250
            is_beside = can_be_path and (storage.stat(beside) or storage.walk(beside))
            yield from self._named(beside if is_beside else name, in_list=True)

    def _in_folder(self, folder: str, files: list[storage.File]) -> Iterator[Model]:
        manifest = read_manifest(folder)
        if manifest:
            for config in manifest.configs:
                name = config.tokenizer.name if config.tokenizer else storage.name(folder)
                yield Model(name, partial(self._from_dataset, folder, config.name))
            return
        found = _tokenizer_files(files)
        matches = {file: _IN_HUB_CACHE.search(file.path) for file in found}
        cached = [(file, match[1], match[2]) for file, match in matches.items() if match]
        for file, name, commit in sorted(cached, key=lambda item: not _is_main(item[0], item[2])):
            yield Model(name.replace("--", "/"), partial(self._from_file, file, {"sha": commit}))
        for file in found:
            if not matches[file]:
                yield self._local_model(file, storage.parent(folder))
        if not found:
            yield Model(storage.name(folder), partial(_refuse, folder, _NO_TOKENIZER))

    def _local_model(self, file: storage.File, above: str) -> Model:
        """Name a model by its path below `above`, so that no other path of this machine is published."""
        name = storage.relative(file.path, above)
        if "/" in name and _has_usual_name(file):
            name = storage.parent(name)
        return Model(name, partial(self._from_file, file, {}))

    def _from_file(self, file: storage.File, info: dict[str, Any]) -> Fetched:
        return Fetched(self._describe(read_file(file), file.path, companions_of(file.path)), info)

    def _describe(self, data: bytes, where: str, companions: Companions) -> bytes:
        try:
            return detection.describe(data, where, companions).data
        except tiktoken.PatternNeeded:
            if self._regex is None:
                raise
            return detection.describe(data, where, companions, self._regex).data

    def _from_dataset(self, folder: str, config: str) -> Fetched:
        tokenizer = recorded_tokenizer(open_source(folder, ReadOptions(input_config=config)), self._census)
        if tokenizer is None:
            return _refuse(folder, "its manifest records no tokenizer")
        return Fetched(tokenizer.data, {"sha": tokenizer.record.revision})

    def _from_hub(self, model: str, revision: str | None, listed: dict[str, Any] | None) -> Fetched:
        info = listed or self._client.info(model, revision) or {}
        names = [str(item.get("rfilename")) for item in info.get("siblings") or () if isinstance(item, dict)]
        candidates = detection.candidates(names)[:1] if names else detection.USUAL_NAMES
        for name in candidates:
            found = self._client.file(model, name, info.get("sha") or revision, limits.TOKENIZER_BYTES)
            if found is not None:
                break
        else:
            return _refuse(model, _NO_TOKENIZER)
        data, commit = found[0], info.get("sha") or found[1]
        known = {}
        needed = (vocab_merges.MERGES, CONFIG) if name == vocab_merges.VOCAB else ()
        for companion in needed:
            found = self._client.file(model, companion, commit, limits.TOKENIZER_BYTES)
            if found is not None:
                known[companion] = found[0]
        data = self._describe(data, f"{model}/{name}", Companions(known=known))
        card = self._card(model, commit) if not names or CARD in names else None
        return Fetched(data, info | {"sha": commit}, card, lacks_metadata="downloads" not in info)

    def _card(self, model: str, commit: str | None) -> str | None:
        with suppress(Absent, TooLarge):
            found = self._client.file(model, CARD, commit, limits.YAML_BYTES)
            if found is not None:
                return found[0].decode(errors="replace")
        return None


def _is_tokenizer(file: storage.File) -> bool:
    """Tell a tokenizer from a list of models."""
    start = storage.read(file.path, 0, 256).to_pybytes().removeprefix(b"\xef\xbb\xbf")
    return file.path.lower().endswith(".json") or start.lstrip().startswith(b"{") or detection.is_binary_or_ranks(start)


def _listed_names(file: storage.File) -> list[str]:
    """Return the names in a list: one on each line, or several between commas, semicolons or tabs."""
    limits.check_size(file.path, "the list", file.size, limits.INDEX_BYTES, "Split it.")
    try:
        text = storage.read(file.path).to_pybytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(file.path, "this list of models is not UTF-8 text", "Save it as UTF-8.") from None
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    names = [word.strip().strip("\"'") for line in lines for word in re.split("[,;\t]", line)]
    return [name for name in names if name]


def _tokenizer_files(files: list[storage.File]) -> list[storage.File]:
    """Return the tokenizer of each folder that has one."""
    folders: dict[str, dict[str, storage.File]] = defaultdict(dict)
    for file in files:
        folders[storage.parent(file.path)][storage.name(file.path)] = file
    found = []
    for folder, by_name in folders.items():
        # Llama's repositories hold their tokenizer a second time, in original/.
        if storage.name(folder) != "original" or FILE_NAME not in folders.get(storage.parent(folder), ()):
            found += [by_name[name] for name in detection.candidates(by_name)]
    return found


def _is_main(file: storage.File, commit: str) -> bool:
    """Tell whether a snapshot in a Hub cache is that of the main branch."""
    main = storage.stat(file.path.rpartition("/snapshots/")[0] + "/refs/main")
    return main is not None and storage.read(main.path).to_pybytes().strip() == commit.encode()


def _has_usual_name(file: storage.File) -> bool:
    return storage.name(file.path).lower() in detection.USUAL_NAMES


def _from_tiktoken(name: str) -> Fetched:
    return Fetched(tiktoken.describe_named(name).data)


def _refuse(where: str, problem: str) -> Fetched:
    raise DataError(where, problem, "")
