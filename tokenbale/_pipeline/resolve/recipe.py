"""The options that shaped an output, and the command that makes it again."""

from collections.abc import Mapping
from typing import Any

from tokenbale._options.options import DEFINITIONS, Options, flag_of
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale._storage import storage

INCIDENTAL = ("workers", "work_dir", "ray", "task", "dry_run", "overwrite")
_PACKING = ("length", "strategy", "tail")


def recipe_of(intake: Intake) -> dict[str, Any]:
    """The options that shape the output, with tokenizers by their names and never by a local path."""
    options = intake.options
    names = {*options.given, *(_PACKING if intake.verb == "pack" else ())} - {*INCIDENTAL, "census"}
    names |= {
        name
        for name in ("to", "eos", "bos", "bos_at", "dtype", "compression")
        if getattr(options, name) != getattr(Options, name)
    }
    recipe = {name: getattr(options, name) for name in DEFINITIONS if name in names}
    old = next((item.decoder.tokenizer.record for item in intake.inputs if item.decoder), None)
    for name, record in (("tokenizer", intake.record), ("from_tokenizer", old)):
        if name in recipe and record:
            recipe[name] = f"{record.name}@{record.revision}" if record.revision else record.name
    return recipe


def command_of(intake: Intake, recipe: Mapping[str, Any]) -> tuple[str, ...]:
    words = ["tokenbale", intake.verb, *(item.source.label for item in intake.inputs), "-o", "OUT"]
    for name, value in recipe.items():
        if name in intake.options.given:
            items = value if isinstance(value, tuple) else [value]
            text = ",".join("=".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in items)
            words += [flag_of(name)] if value is True else [flag_of(name), text]
    return (*words, *(["--census", storage.name(intake.options.census.rstrip("/"))] if intake.options.census else []))
