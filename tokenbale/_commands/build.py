"""`build`: a whole dataset from one recipe file."""

import os
from collections.abc import Iterator
from typing import Any

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._commands.report import Report, verb
from tokenbale._commands.summaries.write import forecast_report, outcome_report
from tokenbale._model.manifest import Manifest
from tokenbale._options.keywords import BuildOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.dry_run import Forecast
from tokenbale._publish.removal import outdated_notes
from tokenbale._recipes.building import Build, BuildResult, ConfigResult
from tokenbale._recipes.freshness import NEW
from tokenbale._recipes.recipe import Recipe, read_recipe
from tokenbale._storage import remote, storage


@verb
def build(recipe: Location, destination: Location, **options: Unpack[BuildOptions]) -> Report:
    """Make the configs and the card that a recipe file declares. Configs that are up to date are left as they are.

    `check` changes nothing, and gives `ok` False if a config or the card is stale.

    >>> build("recipe.yaml", "data").built
    ['documents', 'packed-1024']
    """
    parsed = Options.parse("build", options)
    folder = os.fspath(destination)
    if parsed.check and parsed.dry_run:
        raise UsageError("--check and --dry-run cannot be combined. Give only one; neither writes anything.")
    is_preview = parsed.check or parsed.dry_run
    if is_preview and parsed.task:
        raise UsageError("--check and --dry-run work in one process. Leave out --task.")
    remote.require_writable(storage.absolute(folder))
    declared = read_recipe(os.fspath(recipe))
    work = Build(declared, storage.absolute(folder), parsed)
    result = work.preview() if is_preview else work.carry_out()
    return _report(declared, result, folder, parsed)


def _report(recipe: Recipe, result: BuildResult, folder: str, options: Options) -> Report:
    stale = {name: item.verdict.reason for name, item in result.configs.items() if item.verdict.action != "keep"}
    is_preview = options.check or options.dry_run
    label = remote.public(folder)
    reports = {name: _run_report(item, folder) for name, item in result.configs.items() if item.result}
    notes = list(_notes(recipe, result.manifest, label))
    blocks = []
    for name in result.configs:
        if name not in stale:
            blocks.append(f"{name} is up to date.")
        elif name in reports:
            blocks.append(
                f"\n{name} {'would be' if is_preview else 'was'} {_done(result.configs[name])}.\n{reports[name]}\n"
            )
        elif options.dry_run:
            blocks.append(f"{name} would be {_done(result.configs[name])}. Its rows cannot be counted yet.")
        else:
            blocks.append(f"{name} is stale, because {stale[name]}.")
    if result.texts:
        start = "Out of date:" if is_preview else "Updated"
        blocks.append(f"{start} {', '.join(result.texts)}.")
    is_current = not (stale or result.texts)
    if options.check and not is_current:
        blocks.append(f"To bring {label} up to date, run this command without --check.")
        blocks += [
            f"Replacing {name} also needs --overwrite. {item.verdict.protected}."
            for name, item in result.configs.items()
            if item.verdict.protected
        ]
    facts: dict[str, Any] = {
        "ok": is_current or not options.check,
        "dry_run": options.dry_run,
        "destination": label,
        "configs": list(result.configs),
        "stale": stale,
        "built": [] if is_preview else list(stale),
        "by_config": {name: dict(report) for name, report in reports.items()},
        "other_files": result.texts,
        "not_in_recipe": [config.name for config in result.manifest.configs if config.name not in recipe.configs],
        "notes": notes,
    }
    text = "\n".join([*blocks, *(f"Note: {note}" for note in notes)])
    return Report(facts, text.replace("\n\n\n", "\n\n").strip())


def _done(item: ConfigResult) -> str:
    if item.verdict.reason == NEW:
        return "built"
    return f"{'added to' if item.verdict.action == 'append' else 'built again'}, because {item.verdict.reason}"


def _run_report(item: ConfigResult, folder: str) -> Report:
    assert item.result
    if isinstance(item.result, Forecast):
        return forecast_report(item.result)
    return outcome_report(item.result, folder, item.trainer)


def _notes(recipe: Recipe, manifest: Manifest, folder: str) -> Iterator[str]:
    for config in manifest.configs:
        if config.name not in recipe.configs:
            yield (
                f"The config {config.name} is {'no longer' if config.built else 'not'} in the recipe, and was kept. "
                f"To delete it, run `tokenbale remove {folder} --config {config.name}`."
            )
    yield from outdated_notes(manifest, apart_from=recipe.configs)
    if all(map(manifest.get, recipe.configs)):
        known = {name for config in manifest.configs for name in config.schema.names}
        for name in sorted(recipe.card.columns.keys() - known):
            yield f"The recipe describes a column {name!r}, which no config has."
