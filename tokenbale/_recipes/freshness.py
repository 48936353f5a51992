"""Whether a config in a folder is what its recipe would make now. Content decides, so a fresh clone gives the same."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

from tokenbale._base.errors import DataError
from tokenbale._execution.executors import Threads
from tokenbale._model.config import Built, BuiltSource, Config
from tokenbale._model.manifest import Manifest
from tokenbale._model.parts import Source
from tokenbale._pipeline import inputs
from tokenbale._pipeline.resolve import appending
from tokenbale._pipeline.resolve.recipe import BY_CONTENT, INCIDENTAL, as_typed, without_defaults
from tokenbale._pipeline.run import destination_of
from tokenbale._recipes.recipe import OF_ONE_SOURCE
from tokenbale._recipes.requests import Resolved
from tokenbale._storage import storage

NEW = "it is not in the folder yet"

_MAY_CHANGE = frozenset({"drop_columns", "on_error"})  # a new file can call for these, and old rows stay as they are
_MAY_BE_GONE = "so it may hold rows whose sources are gone"


@dataclass(frozen=True)
class Verdict:
    action: Literal["keep", "write", "append"]
    reason: str = ""
    protected: str = ""  # why writing needs --overwrite, if it does


def verdict_on(found: Resolved, folder: str) -> Verdict:
    manifest = destination_of(found.request, folder).manifest
    old = manifest.get(found.request.options.config or "")
    if old is None:
        return Verdict("write", NEW)
    if not is_as_built(old):
        return Verdict("write", *protection_of(old))
    if found.request.options.append:
        return _on_growing(found, old, manifest, folder)
    reason = _changed_options(found, old) or _missing_file(old, folder) or _changed_source(found, old, manifest, folder)
    if reason and old.additions and len(found.request.parents) < len(found.spec.sources):
        return Verdict("write", reason, f"It was appended to, {_MAY_BE_GONE}")
    return Verdict("write", reason) if reason else Verdict("keep")


def is_as_built(config: Config) -> bool:
    return config.built is not None and config.built.stamp == config.stamp


def protection_of(config: Config) -> tuple[str, str]:
    """How a config differs from one that `build` made, and what replacing it would lose."""
    if config.built is None:
        return "another command made it", "That command's work would be lost"
    return "another command changed it after it was built", "That change would be lost"


def with_record(config: Config, found: Resolved, manifest: Manifest) -> Config:
    """The config that a run has just made, with what the next `build` will compare."""
    sources = []
    for at, item in enumerate(found.spec.sources):
        state = None
        if at in found.request.parents:
            state = _parent_state(item.label, manifest, may_grow=found.request.options.append)
        elif not found.request.options.append:
            state = _listing_state(item.source) if config.sources[at].digest is None else _layout_state(item.source)
        growing = _source_options(found, at, without=_MAY_CHANGE) if found.request.options.append else None
        sources.append(BuiltSource(_source_options(found, at), state, growing))
    first_stamp = config.built.first_stamp if config.built and config.additions else config.stamp
    return replace(config, built=Built(_config_options(found), tuple(sources), config.stamp, first_stamp))


def _hash(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:20]


def _shaping(values: dict[str, Any]) -> dict[str, Any]:
    """The options that shape the output, other than those that are compared by content."""
    return without_defaults({name: value for name, value in values.items() if name not in INCIDENTAL | BY_CONTENT})


def _config_options(found: Resolved) -> str:
    spec = found.spec
    record = found.spec.tokenizer_record
    values = {name: value for name, value in _shaping(spec.recipe).items() if name not in OF_ONE_SOURCE}
    tokenizer = (record.hash, record.eos, record.bos) if record else None
    return _hash(found.request.verb, values, tokenizer, spec.benchmark_digest)


def _source_options(found: Resolved, at: int, without: frozenset[str] = frozenset()) -> str:
    options = found.request.options.updated(found.request.source_options[at])
    item = found.spec.sources[at]
    values = _shaping({name: getattr(options, name) for name in (options.given & OF_ONE_SOURCE) - without})
    return _hash(values, *item.encoders)


def _growing_options(found: Resolved, at: int, old: Config) -> str:
    """The hash to compare with `BuiltSource.growing`. A config that has only `train` may gain `input_split: train`."""
    assert old.built
    hashed = _source_options(found, at, _MAY_CHANGE)
    is_recorded = any(source.growing == hashed for source in old.built.sources)
    split = found.request.options.updated(found.request.source_options[at]).input_split
    if not is_recorded and split == "train" and list(old.splits) == ["train"]:
        return _source_options(found, at, _MAY_CHANGE | {"input_split"})
    return hashed


def _parent_state(name: str, manifest: Manifest, *, may_grow: bool = False) -> str:
    """A hash of a parent config. With `may_grow`, it stays the same while rows are only appended."""
    parent = manifest.get(name)
    assert parent and parent.built
    if may_grow:
        return _hash(parent.built.options, parent.built.first_stamp)
    return _hash(parent.built, [file.sha256 for file in parent.files])


def _listing_state(source: Source) -> str:
    """Stands in for the digest of a source of which only the start is read. Hashing would read all of it."""
    files = sorted((storage.relative(file.path, source.root), file.size, file.version) for file in source.files)
    return _hash(files, _layout_state(source))


def _layout_state(source: Source) -> str:
    """A hash of what a card can change while the files stay the same: their splits and order, and their licence."""
    splits = [(entry.path, entry.split) for entry in source.inventory if entry.role == "data"]
    return _hash(splits, source.license, source.language)


def _changed_options(found: Resolved, old: Config, *, may_read_anew: bool = False) -> str:
    """With `may_read_anew`, the options of `_MAY_CHANGE` do not count."""
    assert old.built
    numbers = range(len(found.spec.sources))
    sources = [_growing_options(found, at, old) if may_read_anew else _source_options(found, at) for at in numbers]
    before = [source.growing if may_read_anew else source.options for source in old.built.sources]
    # A config that grows may gain sources.
    same_sources = Counter(before) <= Counter(sources) if found.request.options.append else before == sources
    if same_sources and old.built.options == _config_options(found):
        return ""
    if len(before) != len(sources):
        return "its list of sources changed"
    new_hash, old_hash = (record.hash if record else None for record in (found.spec.tokenizer_record, old.tokenizer))
    if new_hash != old_hash:
        return "its tokenizer changed"
    new = found.spec.recipe
    names = [name for name in old.recipe | new if as_typed(old.recipe.get(name)) != as_typed(new.get(name))]
    if names:
        return f"its options changed ({', '.join(names)})"
    return "its options changed, or a file that one of them names"


def _missing_file(old: Config, folder: str) -> str:
    sizes = {storage.relative(file.path, folder): file.size for file in storage.walk(folder)}
    for file in old.files:
        if sizes.get(file.path) != file.size:
            return f"its file {file.path} is missing or has another size"
    return ""


def _changed_source(found: Resolved, old: Config, manifest: Manifest, folder: str) -> str:
    assert old.built
    if old.additions:
        return "it was appended to, and the recipe no longer says `append: true`"
    memo = inputs.read_memo(folder, old.name)
    for at, (item, record, built) in enumerate(zip(found.spec.sources, old.sources, old.built.sources, strict=True)):
        source = item.source
        if at in found.request.parents:
            was_growing = built.state == _parent_state(item.label, manifest, may_grow=True)
            if was_growing and old.name not in manifest.outdated():
                continue
            if built.state != _parent_state(item.label, manifest):
                return f"it was made from an earlier version of {item.label}"
        elif record.digest is None:
            if built.state != _listing_state(source):
                return f"the files of {item.label} have other names, splits, sizes or times of change"
        else:
            contents = inputs.contents_of([source], source.files, memo, Threads(found.spec.execution.workers))
            if record.digest != inputs.digest_of(source, contents):
                return f"the source {item.label} changed"
            if built.state not in (None, _layout_state(source)):
                return f"the files of {item.label} have other splits, another order, or another licence or language"
    return ""


def _columns_change(found: Resolved, old: Config, folder: str) -> bool:
    """Whether `drop_columns` now names a column that the config has, or no longer names one that it lacks."""
    dropped = {name for own in found.request.source_options for name in found.request.options.updated(own).drop_columns}
    present = {field.name for field in appending.earlier_of(folder, old)[0].columns}
    return bool(dropped & present or set(old.recipe.get("drop_columns", ())) - dropped)


def _on_growing(found: Resolved, old: Config, manifest: Manifest, folder: str) -> Verdict:
    """The verdict on a config with `append: true`. Its older sources may be gone, so it is never replaced unasked."""
    assert old.built
    protected = f"It has `append: true`, {_MAY_BE_GONE}"
    reason = _missing_file(old, folder)
    if not reason and (_changed_options(found, old, may_read_anew=True) or _columns_change(found, old, folder)):
        reason = _changed_options(found, old)
    if reason:
        return Verdict("write", reason, protected)
    states = {source.state for source in old.built.sources}
    for name in found.request.parents.values():
        was_read = any(parent.config == name for parent in old.made_from)
        if was_read and states.isdisjoint(
            {_parent_state(name, manifest), _parent_state(name, manifest, may_grow=True)}
        ):
            return Verdict("write", f"it was made from an earlier version of {name}", protected)
    sources = [item.source for item in found.spec.sources]
    try:
        added = inputs.already_added(sources, old, folder, found.spec.execution.workers)
    except DataError as error:
        return Verdict("write", f"{error.where} has changed, or moved out of train, since it was added", protected)
    added |= inputs.only_blank(sources, added)
    if all(file.path in added for source in sources for file in inputs.data_files(source)):
        return Verdict("keep")
    return Verdict("append", "its sources have new files")
