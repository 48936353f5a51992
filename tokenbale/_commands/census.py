"""`census`: describe many tokenizers in the tables `models` and `tokenizers`, or export one of them again."""

import os
from collections.abc import Iterable

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location, locations
from tokenbale._base.quantities import plural
from tokenbale._census.building.build import Built, build
from tokenbale._census.building.hub_api import HubQuery
from tokenbale._census.building.inputs import ModelFinder
from tokenbale._census.building.output import Output
from tokenbale._commands.report import Report, verb
from tokenbale._options.keywords import CensusOptions
from tokenbale._options.options import Options
from tokenbale._storage import remote, storage
from tokenbale._tokenizers import library
from tokenbale._tokenizers.census_lookup import look_up
from tokenbale._tokenizers.definition import FILE_NAME
from tokenbale._tokenizers.hub_models import parse_reference
from tokenbale.converters import formats

_LISTED = 20


@verb
def census(models: Location | Iterable[Location], destination: Location, **options: Unpack[CensusOptions]) -> Report:
    """Describe many tokenizers in two tables. They may come from Hub models, files, folders or a crawl of the Hub.

    A second call adds to the census, and `overwrite` starts it anew. `skipped` lists each model that gave no
    tokenizer, with the reason. With `export`, one tokenizer of `census` is written as a `tokenizer.json`.

    >>> census(["openai-community/gpt2", "FacebookAI/roberta-base"], "census").tokenizers
    2
    """
    parsed = Options.parse("census", options)
    names, folder = locations(models), storage.absolute(destination)
    if parsed.limit == 0:
        raise UsageError("--limit 0: expected a number above 0.")
    if parsed.export:
        return _export(names, folder, parsed.census, parsed.overwrite)
    query = None
    if parsed.author or parsed.search or parsed.limit:
        query = HubQuery(parsed.author, parsed.search, parsed.limit)
    if not names and query is None:
        raise UsageError("Name some models, files or folders, or crawl the Hub with --author, --search or --limit.")
    if formats.writer(parsed.to).needs_tokens:
        tables = [name for name in formats.writable() if not formats.writer(name).needs_tokens]
        raise UsageError(f"--to {parsed.to} holds tokens only. Write a census as one of: {', '.join(tables)}.")
    output = Output(folder, parsed.to, "to" not in parsed.given, parsed.shard_size, parsed.overwrite, parsed.workers)
    found = ModelFinder(parsed.census, parsed.tokenizer_regex).find(names, query)
    built = build(found, output, _command(names, query, parsed.tokenizer_regex))
    label = remote.public(os.fspath(destination))
    if not built.models:
        raise DataError(label, "no model gave a tokenizer", " ".join(_skips(built)[:3]) or "The Hub lists no model.")
    return Report(vars(built), _summary(label, built))


def _command(names: list[str], query: HubQuery | None, regex: str | None) -> tuple[str, ...]:
    """Return the command for the card, without the paths of this machine. A very long one is left out."""
    if len(names) > _LISTED:
        return ()
    words = ["tokenbale", "census"]
    for name in names:
        is_hub_id = parse_reference(name) and not os.path.exists(name)
        words.append(name if is_hub_id else storage.name(storage.absolute(name)))
    if query:
        for option, value in vars(query).items():
            if value is not None:
                words += [f"--{option}", str(value)]
    if regex is not None:
        words += ["--tokenizer-regex", regex]
    return (*words, "-o", "OUT")


def _skips(built: Built) -> list[str]:
    return [f"Skipped {item.model}: {item.reason}." for item in built.skipped]


def _summary(label: str, built: Built) -> str:
    lines = [f"{label} describes {plural(built.models, 'model')} and {plural(built.tokenizers, 'tokenizer')}."]
    lines += _skips(built)[:_LISTED]
    if len(built.skipped) > _LISTED:
        lines.append(f"{len(built.skipped) - _LISTED:,} more models were skipped. --json lists them.")
    if built.replaced:
        lines.append(f"These models now have another tokenizer than before: {', '.join(built.replaced[:_LISTED])}.")
    if built.without_metadata:
        count = plural(len(built.without_metadata), "model")
        lines.append(f"The Hub gave no metadata for {count}, so columns such as `downloads` are null there.")
    return "\n".join(lines)


def _export(names: list[str], path: str, census: str | None, overwrite: bool) -> Report:
    if len(names) != 1 or census is None:
        raise UsageError("--export takes one hash or model id, and --census.")
    found = look_up(census, names[0])
    if not path.lower().endswith(".json"):
        path = storage.join(path, FILE_NAME)
    if storage.stat(path) and not overwrite:
        raise UsageError(f"{path} exists. Replace it with --overwrite.")
    storage.write(path, found.data)
    summary, needed = f"Wrote tokenizer {found.hash[:12]} to {path}.", library.name_for(found.data)
    if needed != "tokenizers":
        summary += f" It describes a {needed} tokenizer, so tokenbale reads this file but other tools do not."
    return Report({"hash": found.hash, "file": path}, summary)
