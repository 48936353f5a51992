"""From a config of a recipe to the request for its run. This is where the defaults are applied."""

from dataclasses import dataclass, replace

from tokenbale._base.errors import NoEffect
from tokenbale._options.options import GROUP_OF, Options, definitions_for
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.resolve.run_spec import resolve
from tokenbale._pipeline.spec import RunSpec
from tokenbale._recipes.recipe import OF_ONE_SOURCE, READING, TOKENIZING, ConfigRecipe, Recipe, SourceRecipe, Values

# These work on the data once. A second holdout would move more documents, and a second tokenizer would undo the first.
_ONCE = {*TOKENIZING, "holdout", "max_tokens", *(name for name in GROUP_OF if GROUP_OF[name] == "Filtering")}


@dataclass(frozen=True)
class Resolved:
    request: Request
    spec: RunSpec  # of a run that makes the config anew
    notes: tuple[str, ...]


def resolved(recipe: Recipe, name: str, folder: str, running: Options) -> Resolved:
    """The config's request, without the defaults that turn out to mean nothing for it. Its parents must exist."""
    notes: list[str] = []
    while True:
        request = request_for(recipe, name, folder, running)
        try:
            return Resolved(request, resolve(request), tuple(notes))
        except NoEffect as error:
            fewer = _without(recipe.defaults, error)
            recipe = replace(recipe, defaults=fewer)
            if request_for(recipe, name, folder, running) == request:
                raise
            if error.item:
                notes.append(f"The default {error.options[0]} names {error.item!r}, which the sources do not have.")


def _without(defaults: Values, error: NoEffect) -> Values:
    rest = {name: value for name, value in defaults.items() if name not in error.options}
    if error.item and defaults.get(error.options[0]):
        name = error.options[0]
        items = getattr(Options.parse("pack", {name: defaults[name]}), name)
        if name == "fill":
            rest[name] = {column: value for column, value in items if column != error.item} or None
        else:
            rest[name] = [item for item in items if item != error.item] or None
    return rest


def request_for(recipe: Recipe, name: str, folder: str, running: Options) -> Request:
    """`running` holds the options of the `build` command that every run gets."""
    config = recipe.configs[name]
    each = [_source_values(recipe, config, source) for source in config.sources]
    shared = {key: value for key, value in each[0].items() if all(own.get(key) == value for own in each)}
    options = Options.parse(config.verb, _config_values(recipe, config) | shared | {"config": name})
    return Request(
        config.verb,
        [source.path or folder for source in config.sources],
        options.updated(running),
        [Options.parse(config.verb, {key: own[key] for key in own.keys() - shared.keys()}) for own in each],
        {at: source.parent for at, source in enumerate(config.sources) if source.parent},
    )


def _defaults(recipe: Recipe, config: ConfigRecipe) -> Values:
    return {name: value for name, value in recipe.defaults.items() if name in definitions_for(config.verb)}


def _config_values(recipe: Recipe, config: ConfigRecipe) -> Values:
    done = set.intersection(*(_done_to(recipe, source) for source in config.sources))
    values = {name: value for name, value in _defaults(recipe, config).items() if name not in done} | config.values
    return {name: value for name, value in values.items() if name not in OF_ONE_SOURCE}


def _source_values(recipe: Recipe, config: ConfigRecipe, source: SourceRecipe) -> Values:
    skipped = READING | _done_to(recipe, source) if source.parent else set()
    values = {name: value for name, value in _defaults(recipe, config).items() if name not in skipped}
    values |= config.values | source.values
    if source.parent:
        values["input_config"] = source.parent
    return {name: value for name, value in values.items() if name in OF_ONE_SOURCE}


def _done_to(recipe: Recipe, source: SourceRecipe) -> set[str]:
    """Those options of `_ONCE` that the source's rows have been through."""
    if source.parent is None:
        return set()
    done = set[str]()
    waiting = [source.parent]
    seen = set[str]()
    while waiting:
        config = recipe.configs[waiting.pop()]
        if config.name in seen:
            continue
        seen.add(config.name)
        waiting += config.parents
        for own in config.sources:
            values = _defaults(recipe, config) | config.values | own.values
            done |= {name for name, value in values.items() if value and name in _ONCE}
    return done | TOKENIZING if "tokenizer" in done else done
