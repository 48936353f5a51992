"""`--append`: the options that made a dataset, and the source files that it does not have yet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._model.config import Config
from tokenbale._model.parts import Source
from tokenbale._options.options import GROUP_OF, Options, definitions_for, flag_of
from tokenbale._pipeline import inputs
from tokenbale._pipeline.resolve.recipe import CUT, INCIDENTAL, NAMES_A_FILE, as_typed, public_name
from tokenbale._pipeline.resolve.separators import asks_for_separator
from tokenbale._pipeline.spec import Earlier, RunSpec, SourceSpec
from tokenbale._sources import origins
from tokenbale._storage import storage
from tokenbale.converters import formats

# Each addition may be read in its own way. The tokenizer and the template are compared by content, further on.
_FREE = {
    "tokenizer",
    "tokenizer_regex",
    "from_tokenizer",
    "chat_template",
    "config",
    *(name for name in GROUP_OF if GROUP_OF[name] == "Reading"),
}


class NothingNew(Exception):
    """Every file of the sources has been added before."""

    def __init__(self, sources: Sequence[Source], notes: Sequence[str]) -> None:
        self.sources, self.notes = sources, notes


def require_appendable(options: Options) -> None:
    if options.overwrite:
        raise UsageError("--append keeps the dataset, and --overwrite replaces it. Give only one.")
    if formats.writer(options.to).has_one_shard:
        raise UsageError(
            f"--append: {options.to} has one file for each split, so no file can be added. "
            "Write the dataset from all the sources each time, with --overwrite."
        )
    for name in ("weights", "max_tokens"):
        if getattr(options, name):
            raise UsageError(
                f"A dataset that is made with {flag_of(name)} cannot be appended to, because new documents would "
                "change which of the old ones are taken. Make it again from all the sources."
            )


def recorded_options(verb: str, options: Options, config: Config) -> Options:
    """The options that made the config, after a check that the user gave no others."""
    made_by = config.command[1] if config.command else "another tool"
    if made_by != verb:
        raise UsageError(f"--append: the dataset was made by `{made_by}`, so `{verb}` cannot add to it.")
    known = definitions_for(verb)
    values = {name: _as_given(value) for name, value in config.recipe.items() if name in known}
    values.setdefault("to", config.format)
    recorded = Options.parse(
        verb,
        {
            name: value
            for name, value in values.items()
            if name not in ("tokenizer", "tokenizer_regex", "chat_template", "from_tokenizer")
        },
    )
    require_appendable(recorded)
    for name in sorted(options.given - INCIDENTAL - _FREE):
        new, old = getattr(options, name), getattr(recorded, name)
        if name in NAMES_A_FILE:
            new = public_name(new)
        if name in ("eos", "bos") and isinstance(new, int) and old == "auto":
            old = getattr(config.separators, name)
        if new != old:
            was = f"with {flag_of(name)} {as_typed(old)}".removesuffix(" True") if old else f"without {flag_of(name)}"
            raise UsageError(
                f"--append: the dataset was made {was}, and every addition must be made the same way. "
                f"Leave out {flag_of(name)}."
            )
    if recorded.decontaminate and not options.decontaminate:
        raise UsageError(
            f"--append: the dataset was made with --decontaminate {recorded.decontaminate}. Give that file again."
        )
    if not options.split_files and any(f"={CUT}" in entry for entry in recorded.split_files):
        raise UsageError(
            f"--append: the dataset was made with --split-files {as_typed(recorded.split_files)}, and it does not "
            "record absolute paths. Give --split-files again."
        )
    merged = recorded.updated(options)
    merged = _with_separators(verb, merged, config)
    return replace(merged, drop_columns=tuple(dict.fromkeys(recorded.drop_columns + options.drop_columns)))


def _with_separators(verb: str, options: Options, config: Config) -> Options:
    """The options with the dataset's EOS and BOS, which new documents get whatever their own sources record."""
    if config.chat:
        return options  # its template supplies them
    for name in ("eos", "bos"):
        token, asked = getattr(config.separators, name), getattr(options, name)
        if token is None:
            continue
        if verb == "pack" and asked == "auto":
            options = replace(options, **{name: token})
        elif verb == "convert" and config.rows_are == "documents" and (asked == "auto" or name not in options.given):
            options = options.updated(Options.parse(verb, {name: token}))
    return options


def _as_given(value: Any) -> Any:
    """A value of the manifest's recipe in a form that its option accepts."""
    if isinstance(value, list):
        return ["=".join(map(str, item)) if isinstance(item, list) else item for item in value]
    return value


def earlier_of(folder: str, config: Config) -> tuple[Earlier, Source]:
    """The config to append to. Its files are checked by their sizes, and its shards are not read."""
    source = Source(config.format, folder, config.schema, {}, (), config=config, label=storage.name(folder))
    sizes = {file.path: file.size for file in storage.walk(folder)}
    for file in config.files:
        path = storage.join(folder, file.path)
        if sizes.get(path) != file.size:
            raise DataError(path, "this file of the dataset is missing or has changed", "Restore it before you append.")
    if config.row_length and config.recipe.get("strategy"):  # `pack` keeps the documents' columns in sidecars
        others = list(origins.fields_of(source))
    else:
        made = {config.column, "text"} if config.recipe.get("decode") else {config.column}
        others = [field for field in config.schema if field.name not in made]
    held_out = {name for name, _ in config.recipe.get("holdout", ())}
    return Earlier(config, folder, tuple(others), tuple(name for name in config.splits if name not in held_out)), source


def new_parts(sources: Sequence[Source], earlier: Earlier, workers: int | None, notes: list[str]) -> list[Source]:
    """The sources without the files that were added before. A source that has no other file gets no split."""
    config = earlier.config
    known = inputs.already_added(sources, config, earlier.root, workers, notes)
    if known:
        notes.append(f"Skipped {plural(len(known), 'file')} that the dataset already has.")
    blank = inputs.only_blank(sources, known)
    if blank:
        notes.append(f"Skipped {plural(len(blank), 'empty file')}, such as {storage.name(min(blank))}.")
    rest = [_without(source, known | blank) for source in sources]
    for number, source in enumerate(sources):
        if any(item in config.inputs for item in inputs.object_inputs(source)):
            notes.append("Skipped a Python object whose rows the dataset already has.")
            rest[number] = replace(source, splits={})
    if not any(source.parts for source in rest):
        raise NothingNew(sources, notes)
    if not _lists_its_first_files(config):
        notes.append(
            "The dataset does not list the files that it was first made from, so they cannot be recognised. "
            "If the sources hold any of them, those are added a second time. Files that --append adds are recognised."
        )
    for source in rest:
        for name in source.splits:
            if name not in config.splits and list(config.splits) == ["train"]:
                raise UsageError(
                    f"--append: {source.label} has a split {name!r}, and the dataset has only 'train'. "
                    f"To leave {name!r} out, add --input-split train. To include it, make the dataset again."
                )
    return rest


def _lists_its_first_files(config: Config) -> bool:
    names = {item.name for item in config.inputs}  # a Python object is listed under its own name
    return all(source.digest or source.name in names for source in config.sources[:1])


def _without(source: Source, paths: set[str]) -> Source:
    if not any(file.path in paths for file in source.files):
        return source
    splits = {
        name: tuple(filter(None, (part.without(paths) for part in parts))) for name, parts in source.splits.items()
    }
    splits = {name: parts for name, parts in splits.items() if parts}
    config = source.config
    if config and splits:
        shards = {
            name: tuple(
                shard
                for shard in config.splits[name].shards
                if storage.join(source.root, shard.files[0].path) not in paths
            )
            for name in splits
        }
        config = config.narrowed({name: replace(config.splits[name], shards=own) for name, own in shards.items()})
    return replace(
        source, splits=splits, files=tuple(file for file in source.files if file.path not in paths), config=config
    )


def require_room_for_conversations(sources: Sequence[SourceSpec], options: Options, config: Config) -> None:
    """Refuse to add only conversations to a dataset whose documents each get a separator."""
    if not config.chat and all(source.chat for source in sources) and asks_for_separator(options):
        raise UsageError(
            "--append: the new documents are conversations, and the dataset was not made from conversations. "
            "Write them to another config, or make the dataset again from all the sources."
        )


def require_alike(spec: RunSpec, config: Config) -> None:
    """Refuse an addition whose ids or masks would mean something else than the dataset's."""
    if spec.chat_record and config.chat and spec.chat_record != config.chat:
        raise UsageError(
            "--append: the dataset was made with another chat template. Give that one with --chat-template."
        )
    if config.benchmark_digest not in (None, spec.benchmark_digest):
        raise UsageError(
            "--append: the texts of --decontaminate have changed since the dataset was made, and its old documents "
            "were not checked against the new ones. Give the old file, or make the dataset again with --overwrite."
        )
    for source in spec.sources:
        if "from_tokenizer" in config.recipe and not (source.tokenizer or source.source.tokenizer):
            raise UsageError(
                f"--append: the dataset was made with --from-tokenizer {config.recipe['from_tokenizer']}, and "
                f"{source.label} does not record its tokenizer. Give --from-tokenizer again."
            )
    if (spec.column is None) != (config.column is None):
        raise UsageError("--append: either the dataset or the sources hold token ids, and the other does not.")
