"""Warnings about what replacing a config does to its held-out splits, and to the configs that were made from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokenbale._model.manifest import Config, Manifest, SourceRecord
from tokenbale._pipeline.resolve.recipe import as_typed


def on_moved_documents(old: Config | None, recipe: dict[str, Any], sources: Sequence[SourceRecord]) -> Iterator[str]:
    if old is None or not (old.recipe.get("holdout") or recipe.get("holdout")):
        return
    defaults = {"holdout": (), "seed": 0, "holdout_by": "position"}
    changed = [
        name
        for name, default in defaults.items()
        if as_typed(old.recipe.get(name, default)) != as_typed(recipe.get(name, default))
    ]
    effect = (
        "so some documents move between the training split and the held-out ones. "
        "A model that was trained on the old dataset may have seen the new held-out documents."
    )
    if changed:
        yield f"--{changed[0].replace('_', '-')} differs from the dataset that this run replaces, {effect}"
    elif recipe.get("holdout_by", "position") == "position" and not _are_same(old.sources, sources):
        yield (
            "The sources differ from those of the dataset that this run replaces, "
            f"{effect} --holdout-by content prevents this."
        )


def _are_same(old: Sequence[SourceRecord], new: Sequence[SourceRecord]) -> bool:
    def documents(source: SourceRecord) -> tuple[int, dict[str, int]]:
        return source.rows, {reason: item.documents for reason, item in source.dropped.items() if item.documents}

    if list(map(documents, old)) != list(map(documents, new)):
        return False
    return all(
        a.digest == b.digest if a.digest and b.digest else a.name == b.name for a, b in zip(old, new, strict=True)
    )


def on_derived_configs(manifest: Manifest, name: str) -> Iterator[str]:
    """`manifest` is the one with the new config."""
    outdated = [other for other in manifest.outdated() if other != name]
    for other in outdated:
        yield (
            f"The config {other!r} was made from an earlier version of {manifest.outdated()[other][0]!r}, "
            "and still has "
            "those rows and splits. Make it again with --overwrite."
        )
