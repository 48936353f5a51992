"""`census`: tokenizers to the tables `models` and `tokenizers`, and one of them back to a file."""

import os
from collections.abc import Iterable

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location, locations
from tokenbale._base.quantities import plural
from tokenbale._commands.report import Report, verb
from tokenbale._options.keywords import CensusOptions
from tokenbale._options.options import Options, flag_of
from tokenbale._storage import remote, storage
from tokenbale._tokenizers.census_lookup import look_up
from tokenbale._tokenizers.definition import FILE_NAME
from tokenbale._tokenizers.hub_models import parse_reference
from tokenbale.converters import formats

_LISTED = 20
_CRAWL = ("author", "search", "limit")


@verb
def census(models: Location | Iterable[Location], destination: Location, **options: Unpack[CensusOptions]) -> Report:
    """Describe the tokenizers of Hub models, files, folders, Hub caches, lists of these, or a crawl of the Hub.

    A second call adds to the census, and `overwrite` starts it anew. `skipped` lists each model that gave no
    tokenizer, with the reason. With `export`, one tokenizer of `census` is written as a `tokenizer.json`.

    >>> census(["openai-community/gpt2", "FacebookAI/roberta-base"], "census").tokenizers
    2
    """
    parsed, names, folder = Options.parse("census", options), locations(models), storage.absolute(destination)
    if parsed.export:
        return _export(names, folder, parsed)
    if not names and not parsed.given & set(_CRAWL):
        raise UsageError("Name some models, files or folders, or crawl the Hub with --author, --search or --limit.")
    if formats.writer(parsed.to).needs_tokens:
        tables = [name for name in formats.writable() if not formats.writer(name).needs_tokens]
        raise UsageError(f"--to {parsed.to} holds tokens only. Write a census as one of: {', '.join(tables)}.")
    from tokenbale._census.crawl import survey

    public = [
        name if parse_reference(name) and not os.path.exists(name) else storage.name(storage.absolute(name))
        for name in names
    ]
    flags = [word for name in _CRAWL if name in parsed.given for word in (flag_of(name), str(getattr(parsed, name)))]
    crawl = survey(
        names,
        folder,
        parsed,
        ("tokenbale", "census", *public[:_LISTED], *["..."] * (len(public) > _LISTED), *flags, "-o", "OUT"),
    )
    skips = [f"Skipped {item['model']}: {item['reason']}." for item in crawl.skipped]
    if not crawl.published:
        raise DataError(
            remote.public(os.fspath(destination)),
            "no model gave a tokenizer",
            " ".join(skips[:3]) or "The Hub lists none.",
        )
    facts = {
        "models": len(crawl.published),
        "tokenizers": len(crawl.ids),
        "skipped": crawl.skipped,
        "replaced": crawl.replaced,
        "without_metadata": sorted(crawl.without_metadata),
    }
    counts = f"{plural(len(crawl.published), 'model')} and {plural(len(crawl.ids), 'tokenizer')}"
    lines = [f"{remote.public(os.fspath(destination))} describes {counts}."]
    lines += skips[:_LISTED] + [f"{len(skips) - _LISTED:,} more were skipped; --json lists them."] * (
        len(skips) > _LISTED
    )
    if crawl.replaced:
        lines.append(f"Now with another tokenizer than before: {', '.join(crawl.replaced[:_LISTED])}.")
    if crawl.without_metadata:
        lines.append(
            f"The Hub gave no metadata for {plural(len(crawl.without_metadata), 'model')}, so those columns are null."
        )
    return Report(facts, "\n".join(lines))


def _export(names: list[str], path: str, options: Options) -> Report:
    if len(names) != 1 or options.census is None:
        raise UsageError("--export takes one hash or model id, and --census.")
    found = look_up(options.census, names[0])
    path = path if path.lower().endswith(".json") else storage.join(path, FILE_NAME)
    if storage.stat(path) and not options.overwrite:
        raise UsageError(f"{path} exists. Replace it with --overwrite.")
    storage.write(path, found.data)
    return Report({"hash": found.hash, "file": path}, f"Wrote tokenizer {found.hash[:12]} to {path}.")
