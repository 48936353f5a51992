"""What must change in a folder or a repository to take one config out of it."""

from collections.abc import Collection
from dataclasses import replace

from tokenbale._base.errors import UsageError
from tokenbale._model.folder import CARD, MANIFEST
from tokenbale._model.manifest import Manifest
from tokenbale._publish.commits import Change
from tokenbale._publish.published import Published
from tokenbale._storage import storage
from tokenbale.cards.document import parse_card
from tokenbale.cards.markdown import word_list
from tokenbale.cards.render import card_files, obsolete_files, without_config


def require_removable(there: Published, name: str, label: str) -> None:
    """Refuse a config that does not exist, or whose files cannot be told from those of the others."""
    if name not in there.config_files:
        known = f"Its configs are: {', '.join(there.config_files)}." if there.config_files else "It lists none."
        raise UsageError(f"{label} has no config {name!r}. {known}")
    unlisted = [other for other, globs in there.patterns.items() if not globs]
    if unlisted and there.manifest.get(name) is None:
        raise UsageError(
            f"The card of {label} lists no files for the config {unlisted[0]!r}, so it is unclear which to delete. "
            "Run `tokenbale card` on it first."
        )


def removal(there: Published, name: str) -> Change:
    """The new card and manifest, and the files that only this config uses."""
    where = storage.join(there.root or "", CARD)
    manifest = replace(there.manifest, configs=tuple(item for item in there.manifest.configs if item.name != name))
    kept = {path for other, paths in there.config_files.items() if other != name for path in paths}
    old = [*there.config_files.get(name, ()), *there.leftovers]
    children = [item.name for item in manifest.configs if any(parent.config == name for parent in item.made_from)]
    notes = [
        f"The config {child} was made from {name}. Without {name}, it still loads, but its source is missing. "
        f"To remove it too, run `tokenbale remove` with --config {child}."
        for child in children
    ]
    notes += outdated_notes(there.manifest, apart_from=[name, *children])
    texts: dict[str, bytes] = {}
    if there.card is not None or manifest.configs:
        card = without_config(there.card or "", name, [item.name for item in manifest.configs], where)
        texts = card_files(card, manifest, where)
        old += obsolete_files(there.card, texts)
        if not manifest.configs and parse_card(card, where).sections:
            notes.append("The card has lost its overview. Run `tokenbale card` to write one for the other configs.")
    if manifest.configs:
        texts[MANIFEST] = manifest.dump()
    else:
        old.insert(0, MANIFEST)
    return Change(
        texts={path: data for path, data in texts.items() if not there.has_bytes(path, data)},
        deletions=[path for path in dict.fromkeys(old) if path in there.files and path not in kept],
        notes=notes,
    )


def outdated_notes(manifest: Manifest, apart_from: Collection[str] = ()) -> list[str]:
    """A warning for each config that was made from one that has since been replaced or removed."""
    return [
        f"The config {name} was made from a version of {word_list(parents)} that is no longer in the dataset. "
        "Make it again, or remove it too."
        for name, parents in manifest.outdated().items()
        if name not in apart_from
    ]
