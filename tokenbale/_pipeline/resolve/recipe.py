"""The options that shaped an output, and the command that makes it again. Both are published, so they hold no path."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tokenbale._model import records
from tokenbale._model.config import TokenizerRecord
from tokenbale._options.options import DEFINITIONS, GROUP_OF, Options, flag_of
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.spec import RunSpec, SourceSpec
from tokenbale._pipeline.steps.decontaminate import Decontaminate
from tokenbale._storage import storage

# These options say how a run is carried out or what it reports. They do not change what it writes.
INCIDENTAL = {
    "overwrite",
    "append",
    "dropped",
    "census",
    "revision",
    *(name for name in GROUP_OF if GROUP_OF[name] == "Running"),
}
_ALWAYS_FOR_PACK = ("length", "strategy", "tail")
_IMPLIED = ("to", "eos", "bos", "bos_at", "dtype", "compression", "seq_lengths")  # `--for` may set these
# What these name is compared by its content, so a file that has moved is still the same file.
BY_CONTENT = {"tokenizer", "from_tokenizer", "chat_template", "decontaminate"}
NAMES_A_FILE = ("decontaminate", "chat_template")
CUT = ".../"  # stands for the start of an absolute glob, which is not published


def recipe_of(
    verb: str, options: Options, sources: Sequence[SourceSpec], record: TokenizerRecord | None
) -> dict[str, Any]:
    names = set(options.given - INCIDENTAL)
    names |= {name for name in _IMPLIED if getattr(options, name) != getattr(Options, name)}
    if verb == "pack":
        names |= set(_ALWAYS_FOR_PACK)
    recipe = {name: getattr(options, name) for name in DEFINITIONS if name in names}
    old = next((source.decoder.tokenizer.record for source in sources if source.decoder), None)
    for name, found in (("tokenizer", record), ("from_tokenizer", old)):
        if name in recipe and found:
            recipe[name] = f"{found.name}@{found.revision}" if found.revision else found.name
    for name in NAMES_A_FILE:
        if name in recipe:
            recipe[name] = public_name(recipe[name])
    if recipe.get("split_files"):
        recipe["split_files"] = tuple(_public_split_files(entry, sources) for entry in options.split_files)
    return recipe


def _public_split_files(entry: str, sources: Sequence[SourceSpec]) -> str:
    """An entry of `--split-files`. An absolute glob is cut so that it starts with the name of its source."""
    split, _, pattern = entry.partition("=")
    if not (os.path.isabs(pattern) or storage.is_remote(pattern)):
        return entry
    for item in sources:
        if pattern.startswith(item.source.root + "/"):
            return f"{split}={CUT}{storage.relative(pattern, storage.parent(item.source.root))}"
    return f"{split}={CUT}{storage.name(pattern)}"


def public_name(location: str) -> str:
    """A Hub id or a Hub URL as it is, and only the last name of any other path."""
    is_hub_id = not os.path.exists(location) and location.count("/") == 1 and not location.startswith(("/", ".", "~"))
    return location if is_hub_id or location.startswith("hf://") else storage.name(storage.absolute(location))


def command_of(
    verb: str, options: Options, sources: Sequence[SourceSpec], recipe: Mapping[str, Any]
) -> tuple[str, ...]:
    words = ["tokenbale", verb, *(source.label for source in sources), "-o", "OUT"]
    for name, value in recipe.items():
        if name in options.given:
            words += [flag_of(name)] if value is True else [flag_of(name), as_typed(value)]
    if options.census:
        words += ["--census", storage.name(options.census.rstrip("/"))]
    return tuple(words)


def as_typed(value: Any) -> str:
    """An option's value as it is typed after its flag."""
    items = value if isinstance(value, tuple | list) else [value]
    return ",".join("=".join(map(str, item)) if isinstance(item, tuple | list) else str(item) for item in items)


def without_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have an effect. Only `eos` has one when it is given its default value, in `convert`."""
    return {name: value for name, value in values.items() if name == "eos" or value != getattr(Options, name)}


def settings_of(request: Request, spec: RunSpec) -> str:
    """A hash of all that shapes the output, other than the sources' files and the libraries' versions."""
    each_source = [
        {name: getattr(own, name) for name in sorted(own.given - INCIDENTAL - BY_CONTENT)}
        for own in request.source_options
    ]
    encoders = [(source.label, *source.encoders) for source in spec.sources]
    benchmarks = [step.index for step in spec.steps if isinstance(step, Decontaminate)]
    recipe = without_defaults(spec.recipe)
    return records.fingerprint(request.verb, recipe, each_source, encoders, spec.tokenizer_record, benchmarks)
