"""Warnings about what replacing a config does to its held-out splits, and to the configs that were made from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokenbale._model.config import Config, SourceRecord
from tokenbale._model.manifest import Manifest
from tokenbale._options.groups.filtering import FILTERS
from tokenbale._options.options import Options, flag_of
from tokenbale._pipeline.resolve.recipe import as_typed

_CHOOSE_SPLITS = ("holdout", "seed", "holdout_by")
# By the value of `--holdout-by`: the other options that can change a document's position, or its ids.
_CHANGE_KEYS = {
    "position": (*FILTERS, "overlap", "too_long"),
    "content": ("tokenizer", "special_tokens", "chat_template"),
}
_EFFECT = (
    "so some documents move between the training split and the held-out ones. "
    "A model that was trained on the old dataset may have seen the new held-out documents."
)


def on_moved_documents(old: Config | None, recipe: dict[str, Any], sources: Sequence[SourceRecord]) -> Iterator[str]:
    if old is None or not (old.recipe.get("holdout") or recipe.get("holdout")):
        return
    rule = recipe.get("holdout_by", "position")
    for name in (*_CHOOSE_SPLITS, *_CHANGE_KEYS.get(rule, ())):
        default = getattr(Options, name)
        if as_typed(old.recipe.get(name, default)) != as_typed(recipe.get(name, default)):
            yield f"{flag_of(name)} differs from the dataset that this run replaces, {_EFFECT}"
            return
    if rule == "position" and not _are_same(old.sources, sources):
        yield (
            f"The sources differ from those of the dataset that this run replaces, {_EFFECT} "
            "--holdout-by content prevents this."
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
            "and still has those rows and splits. Make it again with --overwrite."
        )
