"""The paths in a recipe: where they lead, and how they are published."""

import os

from tokenbale._base.errors import UsageError
from tokenbale._options.options import DEFINITIONS
from tokenbale._options.values import PATH
from tokenbale._recipes.entries import Entry
from tokenbale._sources.listing import WILDCARD
from tokenbale._storage import storage, urls

PATH_KEYS = {"path", *(name for name, definition in DEFINITIONS.items() if definition.kind is PATH)}
_MAY_BE_NAMES = ("tokenizer", "from_tokenizer", "chat_template", "census")  # such as a Hub id


def located(entry: Entry) -> str:
    """The path or name that an entry gives, in a form that does not depend on the current folder."""
    text = entry.text().strip().removeprefix("file://")
    if storage.is_remote(text):
        try:
            urls.check(text)
        except UsageError as error:
            raise entry.error(str(error)) from None
        return text
    path = storage.absolute(os.path.join(_folder(entry), os.path.expanduser(text)))
    if entry.key not in _MAY_BE_NAMES or os.path.exists(path) or text.startswith((".", "~")):
        return path
    if os.path.exists(text):
        raise entry.error(
            f"{text} is in the current folder, but paths are relative to the recipe. "
            f"Write {os.path.relpath(text, _folder(entry))}."
        )
    return text


def is_absolute(entry: Entry) -> bool:
    return os.path.isabs(os.path.expanduser(entry.text().strip().removeprefix("file://")))


def published(entry: Entry) -> str:
    """The entry's path without the folders of this machine."""
    text = entry.text().strip().removeprefix("file://")
    if not is_absolute(entry):
        return text
    path = storage.absolute(text)
    folder = _folder(entry)
    if path.startswith(f"{folder}/"):
        return storage.relative(path, folder)
    last_folder = urls.glob_root(path) if WILDCARD.search(path) and not os.path.exists(path) else path
    return storage.relative(path, storage.parent(last_folder)).lstrip("/") or "."


def _folder(entry: Entry) -> str:
    return storage.parent(storage.absolute(entry.file))
