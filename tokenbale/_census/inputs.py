"""From what the user names to the models of a census."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._census.hub_api import Absent, Client
from tokenbale._model.manifest import CARD, read_manifest
from tokenbale._options.options import Options
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale._tokenizers.definition import FILE_NAME, read_file
from tokenbale._tokenizers.finding import recorded_tokenizer
from tokenbale._tokenizers.hub_models import parse_reference

_CACHED = re.compile(r"(?:^|/)models--([^/]+)/snapshots/([0-9a-f]{40})/tokenizer\.json$")


@dataclass(frozen=True)
class Fetched:
    data: bytes
    info: dict[str, Any] = field(default_factory=dict)  # the Hub's JSON, or as much as is known
    card: str | None = None
    lacks_metadata: bool = False


@dataclass(frozen=True)
class Model:
    id: str
    fetch: Callable[[], Fetched]
    info: dict[str, Any] | None = None  # from a listing; at an unchanged `sha`, nothing need be fetched


def models(names: Sequence[str], options: Options) -> Iterator[Model]:
    client = Client()
    for name in names:
        yield from _named(name.strip(), client, options, lists=True)
    if options.author or options.search or options.limit:
        for info in client.listing(options.author, options.search, options.limit):
            yield Model(info["id"], partial(_from_hub, client, info["id"], None, info), info)


def _named(name: str, client: Client, options: Options, *, lists: bool) -> Iterator[Model]:
    path, reference = storage.absolute(name), parse_reference(name)
    is_page = reference and storage.is_remote(name)
    if not is_page and (file := storage.stat(path)):
        if (
            lists
            and not storage.read(path, 0, 64).to_pybytes().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            and not path.lower().endswith(".json")
        ):
            yield from _listed(file, client, options)
        else:
            yield _local(
                file,
                storage.parent(storage.parent(path))
                if file.path.lower().endswith(f"/{FILE_NAME}")
                else storage.parent(path),
            )
    elif not is_page and (files := storage.walk(path)):
        yield from _in_folder(path, files, options)
    elif reference:
        yield Model(reference[0], partial(_from_hub, client, *reference, None))
    elif lists:
        raise UsageError(
            f"{name}: there is no such file or folder, and it is not a Hub id such as openai-community/gpt2."
        )
    else:
        yield Model(name, partial(_refuse, name, "it is neither a file, a folder nor a Hub id"))


def _listed(file: storage.File, client: Client, options: Options) -> Iterator[Model]:
    """One name a line, or several between commas or tabs. Paths may be relative to the list."""
    limits.check_size(file.path, "the list", file.size, limits.INDEX_BYTES, "Split it.")
    try:
        text = storage.read(file.path).to_pybytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(file.path, "this list of models is not UTF-8 text", "Save it as UTF-8.") from None
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    for name in filter(None, (word.strip().strip("\"'") for line in lines for word in re.split("[,;\t]", line))):
        beside = storage.join(storage.parent(file.path), name)
        is_beside = not storage.is_remote(name) and len(name) < 250 and (storage.stat(beside) or storage.walk(beside))
        yield from _named(beside if is_beside else name, client, options, lists=False)


def _in_folder(folder: str, files: list[storage.File], options: Options) -> Iterator[Model]:
    if manifest := read_manifest(folder):
        for config in manifest.configs:
            name = config.tokenizer.name if config.tokenizer else storage.name(folder)
            yield Model(name, partial(_from_corpus, folder, config.name, options))
        return
    found = [file for file in files if storage.name(file.path).lower() == FILE_NAME]
    cached = {file: match for file in found if (match := _CACHED.search(file.path))}
    for file, match in sorted(cached.items(), key=lambda item: not _is_main(item[0], item[1][2])):
        yield Model(match[1].replace("--", "/"), partial(_from_file, file, {"sha": match[2]}))
    yield from (_local(file, storage.parent(folder)) for file in found if file not in cached)
    if not found:
        yield Model(storage.name(folder), partial(_refuse, folder, f"it has no {FILE_NAME}"))


def _is_main(file: storage.File, commit: str) -> bool:
    main = storage.stat(file.path.rpartition("/snapshots/")[0] + "/refs/main")
    return main is not None and storage.read(main.path).to_pybytes().strip() == commit.encode()


def _local(file: storage.File, above: str) -> Model:
    """Its id is its path from the folder that the user named, so that no path of this machine is published."""
    name = storage.relative(file.path, above)
    return Model(
        storage.parent(name) if name.lower().endswith(f"/{FILE_NAME}") else name, partial(_from_file, file, {})
    )


def _from_file(file: storage.File, info: dict[str, Any]) -> Fetched:
    return Fetched(read_file(file), info)


def _from_corpus(folder: str, config: str, options: Options) -> Fetched:
    tokenizer = recorded_tokenizer(open_source(folder, Options(input_config=config).reading), options.census)
    if tokenizer is None:
        raise DataError(folder, "its manifest records no tokenizer", "")
    return Fetched(tokenizer.data, {"sha": tokenizer.record.revision})


def _refuse(where: str, problem: str) -> Fetched:
    raise DataError(where, problem, "")


def _from_hub(client: Client, model: str, revision: str | None, listed: dict[str, Any] | None) -> Fetched:
    info = listed or client.info(model, revision) or {}
    names = [item.get("rfilename") for item in info.get("siblings") or () if isinstance(item, dict)]
    if names and FILE_NAME not in names:
        other = next((name for name in names if re.search(r"^(vocab\.(json|txt)|.*\.model)$", name or "")), None)
        raise Absent(
            model, f"it has no {FILE_NAME}" + (f", and {other} does not define a whole tokenizer" if other else ""), ""
        )
    data, commit = client.file(model, FILE_NAME, info.get("sha") or revision, limits.TOKENIZER_BYTES)
    commit, card = info.get("sha") or commit, None
    try:
        if not names or CARD in names:
            card = client.file(model, CARD, commit, limits.YAML_BYTES)[0].decode(errors="replace")
    except DataError as error:
        if not isinstance(error, Absent) and "limit" not in error.problem:
            raise
    return Fetched(data, info | {"sha": commit}, card, lacks_metadata="downloads" not in info)
