"""Defaults that follow from other options or from the data, and options that contradict each other."""

from collections.abc import Iterable
from dataclasses import replace

from tokenbale._base.errors import NoEffect, UsageError
from tokenbale._base.quantities import plural
from tokenbale._options.options import Options, flag_of
from tokenbale._storage import remote
from tokenbale.converters import formats, trainers
from tokenbale.converters.base import WriteOptions

_LONGEST_ROW = 1 << 27
# An option, and another one without which it would do nothing.
_NEEDS = {
    "from_tokenizer": "tokenizer",
    "tokenizer_regex": "tokenizer",
    "special_tokens": "tokenizer",
    "chat_template": "tokenizer",
    "train_on": "tokenizer",
    "holdout_by": "holdout",
    "repeat": "max_tokens",
    "overlap": "decontaminate",
    "query_column": "decontaminate",
    "query_config": "decontaminate",
    "query_split": "decontaminate",
}


def for_trainer(verb: str, options: Options) -> Options:
    """The options with what `--for` implies."""
    if options.consumer is None:
        return options
    trainer = trainers.get(options.consumer)
    given = options.given
    if options.strategy == trainer.pack_defaults.get("strategy"):
        given -= {"strategy"}  # spelling out the trainer's own strategy changes nothing
    options = replace(options, **trainer.option_defaults(given, packs=verb == "pack"))
    for name, allowed in trainer.allowed_values(options.strategy).items():
        value = getattr(options, name)
        if value is None or value in allowed:
            continue
        if name in options.given:
            raise UsageError(
                f"{options.consumer} cannot read data that is written with {flag_of(name)} {value}. "
                f"Give {flag_of(name)} {' or '.join(allowed)}, or leave out --for."
            )
        options = replace(options, **{name: allowed[0]})  # type: ignore[arg-type]
    return options


def for_data(verb: str, options: Options, has_conversations: bool) -> Options:
    """The options with the strategy and the tail that suit the data."""
    if verb == "pack" and has_conversations and "strategy" not in options.given:
        options = replace(options, strategy="best-fit")
    drops_nothing = options.strategy == "best-fit" or (options.strategy == "single" and has_conversations)
    if not drops_nothing or options.tail != "drop" or "tail" in options.given:
        return options
    # Trainers that take `labels` and `seq_lengths`, such as TRL, need lengths that add up to the whole row.
    if options.consumer:
        takes_any_length = trainers.get(options.consumer).pack_defaults.get("tail") == "keep"
    else:
        takes_any_length = not formats.writer(options.to).needs_tokens
    return replace(options, tail="keep" if has_conversations and takes_any_length and options.pad is None else "pad")


def require_companions(options: Options) -> None:
    for name, needed in _NEEDS.items():
        if name in options.given and getattr(options, name) != getattr(Options, name) and not getattr(options, needed):
            raise NoEffect(f"{flag_of(name)} needs {flag_of(needed)}. Add that, or leave out {flag_of(name)}.", (name,))


def require_consistent(options: Options, sources: int) -> None:
    _require_consistent_order(options, sources)
    _require_consistent_packing(options)
    if options.decode and options.from_tokenizer:
        raise UsageError("--decode and --from-tokenizer do not go together. Retokenize first, then decode.")
    if options.task and options.ray:
        raise UsageError("--task and --ray are two ways to share out the work. Give only one.")
    if options.task and options.dry_run:
        raise UsageError("--dry-run plans in one process. Leave out --task.")
    writer = formats.writer(options.to)
    if options.dtype and options.dtype not in writer.dtypes:
        raise UsageError(f"--dtype {options.dtype}: {options.to} holds {', '.join(writer.dtypes)}.")
    writer.check_options(WriteOptions(options.compression, options.hashes, options.shard_size))


def _require_consistent_order(options: Options, sources: int) -> None:
    if options.weights and len(options.weights) != sources:
        raise UsageError(
            f"--weights has {plural(len(options.weights), 'number')} for {plural(sources, 'source')}. "
            "Give one for each."
        )
    if options.weights and options.strategy == "single":
        raise UsageError(
            "--strategy single cuts and drops documents, which would undo --weights. "
            "Pack each source alone, then mix the rows with `tokenbale convert --weights`."
        )
    if options.seed and not uses_seed(options):
        raise NoEffect(
            "--seed is used by --shuffle, --holdout and --strategy best-fit. Give one of those, or leave it out.",
            ("seed",),
        )
    if options.reshuffle and not (options.shuffle and options.repeat):
        raise NoEffect("--reshuffle needs both --shuffle and --repeat.", ("reshuffle",))


def uses_seed(options: Options) -> bool:
    return bool(options.shuffle or options.holdout or options.strategy == "best-fit")


def _require_consistent_packing(options: Options) -> None:
    moves_bos = "bos_at" in options.given and options.bos_at != "document"
    if options.strategy == "best-fit" and options.tail == "drop":
        raise NoEffect("--strategy best-fit drops nothing. Give --tail pad or --tail keep.", ("tail",))
    if options.strategy == "best-fit" and moves_bos:
        raise NoEffect("--strategy best-fit puts BOS before documents only. Leave out --bos-at.", ("bos_at",))
    if moves_bos and options.bos == "none":
        raise NoEffect("--bos-at needs a BOS. Give --bos auto or --bos ID.", ("bos_at",))
    if options.bos_at != "document" and options.length < 2:
        raise UsageError("--bos-at row needs a --length of 2 or more.")
    if "pad" in options.given and options.tail != "pad":
        raise NoEffect("--pad is for rows that are padded. Give --tail pad, or leave it out.", ("pad",))
    if options.length > _LONGEST_ROW:
        raise UsageError(f"--length: a row may have up to {_LONGEST_ROW:,} tokens.")
    if options.strategy == "single" and options.too_long == "split":
        raise UsageError(
            "--strategy single puts each document in one row, so it cannot split one. Give --strategy best-fit."
        )


def require_writable_names(configs: Iterable[str], location: str) -> None:
    """Each config of a source keeps its name in a copy, so that name must suit a folder."""
    for name in configs:
        try:
            Options.parse("convert", {"config": name})
        except UsageError:
            fix = "Take the configs one at a time, with --input-config."
            raise UsageError(f"{remote.public(location)}: its config {name!r} cannot name a folder. {fix}") from None
