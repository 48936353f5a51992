"""`resolve`: the one function that turns a verb, its options and its sources into a `RunSpec`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokenbale._base.errors import NoEffect, UsageError
from tokenbale._base.quantities import plural
from tokenbale._model import columns
from tokenbale._model.config import ChatRecord, Config
from tokenbale._model.parts import TOKENS
from tokenbale._model.per_token import says_what_is_trained
from tokenbale._options.groups.filtering import FILTERS
from tokenbale._options.options import Options, flag_of
from tokenbale._pipeline import condition
from tokenbale._pipeline.planners.unpacking import ByOrigins
from tokenbale._pipeline.resolve import appending, defaults, roles, tokenizers
from tokenbale._pipeline.resolve.output import output_spec, require_fitting
from tokenbale._pipeline.resolve.planner import planner_for
from tokenbale._pipeline.resolve.recipe import command_of, recipe_of, settings_of
from tokenbale._pipeline.resolve.request import Opened, Request, notes_on_shared_files
from tokenbale._pipeline.resolve.row_kinds import with_row_kind
from tokenbale._pipeline.resolve.separators import separator_spec, with_trainers_bos
from tokenbale._pipeline.resolve.sources import (
    dropped_padding_mask,
    first_rows,
    require_known_columns,
    require_tokens,
    source_spec,
)
from tokenbale._pipeline.resolve.steps import steps_for, token_budget
from tokenbale._pipeline.scan import other_columns
from tokenbale._pipeline.spec import Earlier, Execution, RunSpec, SourceSpec
from tokenbale._storage import storage
from tokenbale.converters import formats, trainers

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

_SHAPE_TOKENS = {"dtype", "eos", "bos", "fill"}  # these choose no rows, so a recipe's default may be left out
# --where is the only filter that also works on a table without tokens.
_NEED_TOKENS = {"weights", "max_tokens", "decode", *_SHAPE_TOKENS, *FILTERS} - {"where"}


def resolve(request: Request, *, appends_to: tuple[str, Config] | None = None, is_stored: bool = True) -> RunSpec:
    """Make every decision of a run, and refuse what cannot work. It reads indexes, and at most a few rows.

    `appends_to` is a folder and the config in it that the run adds to. `is_stored` is False where no file is written.
    """
    verb = request.verb
    options = request.options
    notes = list[str]()
    earlier, dataset = appending.earlier_of(*appends_to) if appends_to else (None, None)
    if options.append:
        appending.require_appendable(options if earlier else defaults.for_trainer(verb, options))
    if earlier:
        options = appending.recorded_options(verb, options, earlier.config)
    options = defaults.for_trainer(verb, options)
    opened = _open(request, options, earlier, notes)

    named = tokenizers.named_for_each(opened, dataset)
    earlier_config = earlier.config if earlier else None
    earlier_chat = earlier.config.chat if earlier else None
    sources = [
        source_spec(verb, item, tokenizer, earlier_chat, notes) for item, tokenizer in zip(opened, named, strict=True)
    ]
    each_options = [item.options for item in opened]
    chat = _chat_record(sources, request, earlier_chat)
    if earlier:
        appending.require_room_for_conversations(sources, options, earlier.config)
    options = defaults.for_data(verb, options, chat is not None)
    defaults.require_consistent(options, len(sources))
    column = _token_column(verb, sources, options, each_options, earlier)
    record, tokenizer = tokenizers.of_output(sources, named, options, dataset, notes)

    options = with_trainers_bos(options, sources, tokenizer)
    separators = separator_spec(verb, sources, options, record, tokenizer, notes)
    tokenizes = any(source.tokenizer for source in sources)
    changes_tokens = verb != "convert" or tokenizes or separators.adds_eos or separators.adds_bos
    sources, per_token = roles.assign(verb, sources, options, changes_tokens, earlier_config, notes)
    sources = [
        with_row_kind(verb, source, replace(options, input_rows=own.input_rows, where=own.where), separators, record)
        for source, own in zip(_with_conditions(sources, each_options, notes), each_options, strict=True)
    ]
    if options.special_tokens != Options.special_tokens and not tokenizes and not earlier:
        raise NoEffect(
            "--special-tokens is for text, and the sources hold token ids already. Leave it out.", ("special_tokens",)
        )
    masks = [item.name for item in per_token if says_what_is_trained(item.meaning)]
    steps = steps_for(verb, sources, options, separators, tokenizer, earlier, masks=masks)
    decoder = None
    if options.decode and tokenizer:
        known, is_restored = (
            replace(separators.of_sources, eos=separators.eos),
            verb == "unpack" and sources[0].is_traced,
        )
        decoder = tokenizers.output_decoder(tokenizer, [source.source for source in sources], known, is_restored)
    recipe = recipe_of(verb, options, sources, record)
    spec = RunSpec(
        sources=tuple(sources),
        column=column,
        per_token=per_token,
        tokenizer=tokenizer,
        tokenizer_record=record,
        chat_record=chat,
        separators=separators,
        steps=steps,
        planner=planner_for(verb, sources, options, separators, earlier, has_steps=bool(steps)),
        decoder=decoder,
        output=output_spec(options, record, earlier_config, new_rows=verb == "pack" or tokenizes, is_stored=is_stored),
        execution=_execution(options),
        token_budget=token_budget(options, steps),
        recipe=recipe,
        command=command_of(verb, options, sources, recipe),
        notes=(),
        earlier=earlier,
    )
    _require_possible(spec)
    notes += _notes(spec, each_options, named)
    return replace(spec, notes=tuple(notes), settings=settings_of(request, spec))


def _open(request: Request, options: Options, earlier: Earlier | None, notes: list[str]) -> list[Opened]:
    """Open the sources. An append leaves out the files that the dataset already has."""
    opened = request.open(options)
    notes += notes_on_shared_files(opened)
    require_known_columns(request.options.drop_columns, [item.source for item in opened])
    for own, item in zip(request.source_options, opened, strict=False):
        require_known_columns(own.drop_columns, [item.source])
    if earlier:
        rest = appending.new_parts([item.source for item in opened], earlier, options.workers, notes)
        opened = [replace(item, source=source) for source, item in zip(rest, opened, strict=True) if source.parts]
    return opened


def _execution(options: Options) -> Execution:
    work_dir = storage.absolute(options.work_dir) if options.work_dir else None
    return Execution(options.workers, options.ray, options.task, work_dir)


def _chat_record(sources: Sequence[SourceSpec], request: Request, earlier_chat: ChatRecord | None) -> ChatRecord | None:
    rendered = [source.chat.record for source in sources if source.chat]
    for name in ("chat_template", "train_on"):
        is_given = any(name in item.given for item in (request.options, *request.source_options))
        if is_given and not rendered and not earlier_chat:
            raise NoEffect(
                f"{flag_of(name)} is for conversations, and none were read. If a column holds some, "
                "name it with --column.",
                (name,),
            )
    configs = [source.source.config for source in sources if not source.tokenizer]
    return next(iter([*rendered, *(config.chat for config in configs if config and config.chat)]), None)


def _token_column(
    verb: str, sources: Sequence[SourceSpec], options: Options, each_options: Sequence[Options], earlier: Earlier | None
) -> str | None:
    """The name of the output's token column, or None for a table without one."""
    is_table = verb == "convert" and not (
        formats.writer(options.to).needs_tokens or options.tokenizer or options.consumer
    )
    if is_table and not any(source.token_column for source in sources):
        _require_no_token_options(sources[0], options, each_options[0])
        return None
    for source, own in zip(sources, each_options, strict=True):
        require_tokens(source, own)
    if earlier and earlier.config.column:
        return earlier.config.column
    column = TOKENS if verb == "pack" else sources[0].token_column
    wanted = trainers.get(options.consumer).columns if options.consumer else ()
    return wanted[0] if wanted and column not in wanted else column


def _require_no_token_options(source: SourceSpec, options: Options, own: Options) -> None:
    """Refuse the options that need ids, for a table that has none."""
    names = sorted(options.given & _NEED_TOKENS)
    flags = [flag_of(name) for name in names]
    if options.holdout_by == "content":
        flags.append("--holdout-by content")
    if not flags:
        return
    try:
        require_tokens(source, own)
    except UsageError as error:
        message = f"{flags[0]} needs token ids. {error}"
        raise NoEffect(message, tuple(name for name in names if name in _SHAPE_TOKENS)) from None


def _with_conditions(
    sources: Sequence[SourceSpec], each_options: Sequence[Options], notes: list[str]
) -> list[SourceSpec]:
    specs = list(sources)
    for text in dict.fromkeys(filter(None, (options.where for options in each_options))):
        numbers = [at for at, options in enumerate(each_options) if options.where == text]
        parsed = condition.parse(text, [sources[at].source for at in numbers], has_tokens=bool(sources[0].token_column))
        for at, item in zip(numbers, parsed, strict=True):
            specs[at] = replace(sources[at], condition=item)
            if item.counts_tokens and condition.NUM_TOKENS in sources[at].roles:
                notes.append(
                    f"In --where, num_tokens is the count of this run, and not the column of {sources[at].label}."
                )
    return specs


def _require_possible(spec: RunSpec) -> None:
    """Refuse what the sources' schemas already rule out."""
    require_fitting(spec.separators, spec.output.limit)
    for source in spec.sources:
        others = other_columns.of(source, source.source.schema)
        if not source.source.parsed:
            for other in others:
                columns.require_readable(other, source.source.parts[0].where)
        other_columns.require_carried(spec, others)
    if isinstance(spec.planner, ByOrigins):
        other_columns.require_carried(spec, spec.planner.others)
    if spec.earlier:
        appending.require_alike(spec, spec.earlier.config)


def _notes(spec: RunSpec, each_options: Sequence[Options], named: Sequence["Tokenizer | None"]) -> Iterator[str]:
    for source, options, tokenizer in zip(spec.sources, each_options, named, strict=True):
        opened = source.source
        yield from opened.notes
        yield from tokenizer.warnings if tokenizer else ()
        if len(opened.configs) > 1 and not options.input_config:
            yield f"Only the config {opened.configs[0]!r} of {source.label} was read. --input-config names another."
        if spec.planner.packs and source.is_traced:
            yield (
                f"{source.label} is packed already, so the record of its documents and their other columns was not "
                "carried over. To keep that, run `tokenbale unpack` first."
            )
        if isinstance(spec.planner, ByOrigins) and opened.config and opened.config.lost_tokens:
            yield (
                f"Packing dropped {plural(opened.config.lost_tokens, 'token')}, "
                "so the documents that held them are cut short or missing."
            )
        padding_mask = dropped_padding_mask(source)
        if padding_mask:
            yield (
                f"The column {padding_mask!r} marks padding in {source.label}, and --drop-columns names it. So the "
                "padding was kept, as ordinary tokens. To remove the padding, keep the column, and use `pack` or "
                "`convert --eos ID`."
            )
        if tokenizer and not (source.tokenizer or opened.tokenizer):
            from tokenbale._tokenizers.foreign_ids import foreign_ids_warning

            rows = first_rows(source)
            given = [item for item in (options.eos, options.bos, options.pad) if isinstance(item, int)]
            warning = foreign_ids_warning(tokenizer, rows, separators=given) if rows else None
            if warning:
                yield warning
    if spec.decoder and not spec.decoder.tokenizer.lossless:
        yield f"{spec.decoder.tokenizer.record.name} is lossy, so the decoded text can differ from the original."
