"""Reads a recipe file, and refuses every mistake that the file alone can show."""

import graphlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenbale._options.options import DEFINITIONS, GROUP_OF, definitions_for
from tokenbale._options.values import PATH, SWITCH
from tokenbale._recipes import paths
from tokenbale._recipes.entries import Entry, nearest, read_entries
from tokenbale.cards.details import GENERATED_KEYS, HUB_KEYS, KNOWN_KEYS, CardDetails

VERBS = ("pack", "convert", "unpack")
READING = {name for name in GROUP_OF if GROUP_OF[name] == "Reading"} - {"in_order"}
TOKENIZING = {"tokenizer", "tokenizer_regex", "special_tokens", "from_tokenizer", "chat_template", "train_on"}
OF_ONE_SOURCE = READING | TOKENIZING | {"where"}

_OPTIONS = {name for verb in VERBS for name in definitions_for(verb)}
_NOT_IN_A_RECIPE = {
    "config": "A config's name is its key below `configs`.",
    "overwrite": "Give --overwrite to `tokenbale build`.",
    "dry_run": "Give --dry-run to `tokenbale build`.",
    "task": "Give --task to `tokenbale build`.",
}
_NEVER_DEFAULTS = ("weights", "dropped")  # they belong to one config's sources
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Values = dict[str, Any]  # by keyword; None switches a default off


@dataclass(frozen=True)
class SourceRecipe:
    path: str | None = None
    parent: str | None = None  # the config that it reads, if it has no path
    values: Values = field(default_factory=dict)


@dataclass(frozen=True)
class ConfigRecipe:
    name: str
    place: str  # the file and the line
    verb: str
    sources: tuple[SourceRecipe, ...]
    values: Values

    @property
    def parents(self) -> list[str]:
        return [source.parent for source in self.sources if source.parent]


@dataclass(frozen=True)
class Recipe:
    root: Entry
    card: CardDetails
    defaults: Values
    configs: dict[str, ConfigRecipe]  # as the file lists them
    order: tuple[str, ...]  # in which they are built


def read_recipe(path: str) -> Recipe:
    root = read_entries(path)
    parts = root.mapping(("card", "defaults", "configs"))
    card = _card(parts["card"]) if "card" in parts else CardDetails()
    defaults = parts["defaults"].mapping(_OPTIONS) if "defaults" in parts else {}
    for name in _NEVER_DEFAULTS:
        if name in defaults:
            raise defaults[name].error(f"{name} cannot be a default. Set it in a config.")
    entries = parts["configs"].mapping() if "configs" in parts else {}
    if not entries:
        raise parts.get("configs", root).error("the recipe declares no config. List at least one below `configs`.")
    _require_usable_names(entries)
    configs = {name: _config(entry, list(entries)) for name, entry in entries.items()}
    return Recipe(root, card, _values(defaults), configs, _order(configs, entries))


def _card(entry: Entry) -> CardDetails:
    for key, item in entry.mapping().items():
        if key in GENERATED_KEYS:
            raise item.error(f"tokenbale generates the card's key {key!r}, so a recipe cannot set it. Remove it here.")
    values = {}
    for key, item in entry.mapping(KNOWN_KEYS).items():
        if item.is_null:
            continue
        values[key] = item.copy() if key in HUB_KEYS else item.value()
        try:
            CardDetails.from_mapping({key: values[key]})
        except ValueError as error:
            raise item.error(f"{error}.") from None
    return CardDetails.from_mapping(values)


def _require_usable_names(entries: Mapping[str, Entry]) -> None:
    seen: dict[str, str] = {}
    for name, entry in entries.items():
        try:
            DEFINITIONS["config"].kind.parse(name)
        except ValueError as error:
            raise entry.error(f"{name!r} cannot name a config: {error}.") from None
        other = seen.setdefault(name.casefold(), name)
        if other != name:
            raise entry.error(f"{name!r} and {other!r} would share a folder on some systems. Rename one.")


def _config(entry: Entry, names: list[str]) -> ConfigRecipe:
    keys = entry.mapping({"run", "sources", "from", *_OPTIONS})
    if "run" not in keys:
        raise entry.error(f"the config {entry.key} needs `run: pack`, `run: convert` or `run: unpack`.")
    run = keys.pop("run")
    verb = run.text().strip().lower()
    if verb not in VERBS:
        raise run.error(f"run must be pack, convert or unpack. {nearest(verb, VERBS)}")
    if ("sources" in keys) == ("from" in keys):
        raise entry.error(
            f"the config {entry.key} needs either `sources` or `from`. "
            "To mix the two, list {from: NAME} among the sources."
        )
    listed = keys.pop("sources", None) or keys.pop("from")
    each = [_source_keys(item) for item in listed.items()]
    if not each:
        raise listed.error(f"{listed.key} lists nothing.")
    if verb == "unpack" and len(each) > 1:
        raise listed.error("unpack takes one source.")
    weights = _weights(listed, [own.pop("weight", None) for own in each], verb)
    if weights and "weights" in keys:
        raise keys["weights"].error("the sources have weights already. Leave out `weights`.")
    _require_of_verb(keys, verb)
    values = _values(keys) | ({"weights": weights} if weights else {})
    return ConfigRecipe(entry.key, entry.place, verb, tuple(_source(own, verb, names) for own in each), values)


def _source_keys(item: Entry) -> dict[str, Entry]:
    if not item.is_mapping:
        key = "from" if item.key == "from" else "path"
        return {key: Entry(item.file, item.line, key, item.node)}
    known = {"path", "from", "weight", *OF_ONE_SOURCE}
    for key, entry in item.mapping().items():
        if key in _OPTIONS - known - {"weights"}:
            raise entry.error(f"{key} applies to a whole config, and not to one source. Move it beside `run`.")
    keys = Entry(item.file, item.line, "a source", item.node).mapping(known)
    if ("path" in keys) == ("from" in keys):
        raise item.error("a source needs either `path` or `from`.")
    return keys


def _source(keys: dict[str, Entry], verb: str, names: list[str]) -> SourceRecipe:
    origin = keys.pop("path", None) or keys.pop("from")
    _require_of_verb(keys, verb)
    if origin.key == "path":
        return SourceRecipe(path=paths.located(origin), values=_values(keys))
    if origin.text() not in names:
        raise origin.error(f"the recipe has no config {origin.text()!r}. {nearest(origin.text(), names)}")
    if "input_config" in keys:
        raise keys["input_config"].error("`from` names the config to read. Leave out input_config.")
    return SourceRecipe(parent=origin.text(), values=_values(keys))


def _weights(listed: Entry, weights: list[Entry | None], verb: str) -> list[str]:
    given = [entry for entry in weights if entry]
    if given and "weights" not in definitions_for(verb):
        raise given[0].error(f"{verb} takes no weight.")
    if given and len(given) < len(weights):
        raise listed.error("only some of the sources have a weight. Give one to each, or to none.")
    for entry in given:
        try:
            (_,) = DEFINITIONS["weights"].kind.parse(entry.text())
        except ValueError:
            raise entry.error("weight must be one number above 0, such as 70 or 0.7.") from None
    if len({entry.text().endswith("%") for entry in given}) > 1:
        raise listed.error("only some of the weights end in %. Write them all in the same way.")
    return [entry.text() for entry in given]


def _require_of_verb(keys: Mapping[str, Entry], verb: str) -> None:
    for name, entry in keys.items():
        if name not in definitions_for(verb):
            others = " and ".join(other for other in VERBS if name in definitions_for(other))
            raise entry.error(f"{verb} has no option {name!r}. It is for {others}.")


def _values(keys: Mapping[str, Entry]) -> Values:
    return {name: _value(entry) for name, entry in keys.items()}


def _value(entry: Entry) -> Any:
    """An option's value, in a form that its keyword accepts."""
    if entry.key in _NOT_IN_A_RECIPE:
        raise entry.error(f"{entry.key} has no place in a recipe. {_NOT_IN_A_RECIPE[entry.key]}")
    if entry.is_blank:
        raise entry.error(f"{entry.key} has no value. To switch a default off, write null.")
    if entry.is_null:
        return None
    kind = DEFINITIONS[entry.key].kind
    if kind is PATH:
        return paths.located(entry)
    if kind is SWITCH:
        if entry.text().lower() not in _SWITCHES:
            raise entry.error(f"{entry.key} must be true or false.")
        return _SWITCHES[entry.text().lower()]
    if entry.is_mapping and "Mapping" in kind.annotation:
        value: Any = entry.value()
    elif isinstance(entry.value(), list) and "Sequence" in kind.annotation:
        value = [item.text() for item in entry.items()]
    else:
        value = entry.text()
    try:
        parsed = kind.parse(value)
    except ValueError as error:
        raise entry.error(f"{entry.key}: {error}.") from None
    if entry.key == "split_files" and any(os.path.isabs(item.partition("=")[2]) for item in parsed):
        raise entry.error("split_files is published with the data. Write its globs relative to the source's folder.")
    return value


def _order(configs: Mapping[str, ConfigRecipe], entries: Mapping[str, Entry]) -> tuple[str, ...]:
    """The file's order, except that a config waits for those that it is made from."""
    sorter = graphlib.TopologicalSorter({name: config.parents for name, config in configs.items()})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        raise entries[circle[0]].error(f"a config cannot be made from itself: {' -> '.join(circle)}.") from None
    order: list[str] = []
    ready: set[str] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        order.append(next(name for name in configs if name in ready))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return tuple(order)
