"""What a recipe puts beside the data: the card's details, the published copy of the recipe, and the configs' order."""

from dataclasses import replace

import yaml

from tokenbale._base.errors import UsageError
from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale._model.folder import CARD, MANIFEST
from tokenbale._model.manifest import Manifest
from tokenbale._options.options import GROUP_OF
from tokenbale._recipes import paths
from tokenbale._recipes.entries import Entry, list_node, mapping_node, text_node
from tokenbale._recipes.recipe import Recipe
from tokenbale._storage import remote, storage
from tokenbale.cards.details import RECIPE_FILE, CardDetails, read_details
from tokenbale.cards.document import parse_card, read_card
from tokenbale.cards.render import card_files, obsolete_files

_OPENING = "# `tokenbale build` made this dataset from this recipe. Paths are relative to where the recipe was kept.\n"
_OF_THIS_MACHINE = {name for name in GROUP_OF if GROUP_OF[name] == "Running"}


def card_details(recipe: Recipe, folder: str) -> CardDetails:
    """The recipe's `card:`. It also removes what an earlier recipe put in the card, and this one no longer has."""
    path = storage.join(folder, CARD)
    earlier = read_details(parse_card(read_card(path) or "", path).header)
    return replace(recipe.card.replacing(earlier.recipe_keys or ()), recipe_file=RECIPE_FILE)


def recipe_files(recipe: Recipe, folder: str) -> dict[str, bytes]:
    """The copy of the recipe to publish, by its path. There is none if the recipe itself lies at that path."""
    if _is_in_place(recipe, folder):
        return {}
    text = yaml.serialize(_public(recipe.root), Dumper=yaml.SafeDumper, width=120, allow_unicode=True)
    return {RECIPE_FILE: (_OPENING + text).encode()}


def _is_in_place(recipe: Recipe, folder: str) -> bool:
    return storage.resolve(storage.absolute(recipe.root.file)) == storage.resolve(storage.join(folder, RECIPE_FILE))


def _public(root: Entry) -> yaml.Node:
    """The recipe without its comments, its absolute paths and the options that belong to one machine."""
    parts = {}
    for name, part in root.mapping().items():
        if name == "configs":
            parts[name] = mapping_node({key: _public_keys(entry) for key, entry in part.mapping().items()})
        else:
            parts[name] = _public_keys(part) if name == "defaults" else part.copy()
    return mapping_node(parts)


def _public_keys(owner: Entry) -> yaml.Node:
    keys = {}
    for name, entry in owner.mapping().items():
        if name in ("sources", "from") and not isinstance(entry.node, yaml.ScalarNode):
            keys[name] = list_node([_public_value(item) for item in entry.items()])
        elif name not in _OF_THIS_MACHINE:
            keys[name] = _public_value(entry)
    return mapping_node(keys)


def _public_value(entry: Entry) -> yaml.Node:
    if entry.key in ("sources", "from") and entry.is_mapping:
        return _public_keys(entry)
    if entry.key in {"sources", *paths.PATH_KEYS} and not entry.is_null:
        return text_node(paths.published(entry))
    return entry.copy()


def require_publishable(recipe: Recipe, folder: str, *, overwrite: bool) -> None:
    """Refuse to replace a recipe that a person put in the folder, or to publish one that holds private paths."""
    path = storage.join(folder, RECIPE_FILE)
    if _is_in_place(recipe, folder):
        private = next((entry for entry in _path_entries(recipe.root) if paths.is_absolute(entry)), None)
        if private:
            raise private.error(
                "this path is absolute, and a recipe inside the dataset is published as it is. "
                "Make the path relative, or keep the recipe outside the dataset."
            )
    elif not overwrite and storage.stat(path) and not _content(path).startswith(_OPENING[:20].encode()):
        raise UsageError(
            f"{remote.public(path)} is another recipe, and `build` would put a copy of this one there. "
            "Move it away, or replace it with --overwrite."
        )


def _path_entries(root: Entry) -> list[Entry]:
    parts = root.mapping()
    owners = [*parts["configs"].mapping().values(), *([parts["defaults"]] if "defaults" in parts else [])]
    found = []
    while owners:
        for name, entry in owners.pop().mapping().items():
            if name in ("sources", "from"):
                owners += [item for item in entry.items() if item.is_mapping]
                found += [item for item in entry.items() if not item.is_mapping]
            elif name in paths.PATH_KEYS and not entry.is_null:
                found.append(entry)
    return found


def _content(path: str) -> bytes:
    return bytes(storage.read(path).to_pybytes()) if storage.stat(path) else b""


def outdated_texts(recipe: Recipe, folder: str, manifest: Manifest) -> tuple[dict[str, bytes], list[str]]:
    """The new content of each file beside the data that is out of date, and the plots to delete."""
    path = storage.join(folder, CARD)
    card = read_card(path)
    ordered = _in_order(recipe, manifest)
    files = recipe_files(recipe, folder) | card_files(card, ordered, path, card_details(recipe, folder))
    changed = {name: data for name, data in files.items() if _content(storage.join(folder, name)) != data}
    if ordered != manifest:
        changed[MANIFEST] = ordered.dump()
    return changed, obsolete_files(card, files)


def _in_order(recipe: Recipe, manifest: Manifest) -> Manifest:
    """The manifest with the recipe's configs in the recipe's order. The other configs keep their places."""
    names = [name for name in recipe.configs if name != DEFAULT_CONFIG]
    ours = filter(None, map(manifest.get, names))
    return replace(manifest, configs=tuple(next(ours) if item.name in names else item for item in manifest.configs))
