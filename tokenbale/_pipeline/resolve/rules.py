"""A consumer's defaults, and the options that contradict each other. All of it is settled before any file is read."""

from collections.abc import Iterable
from dataclasses import replace

from tokenbale._base.errors import UsageError
from tokenbale._options.options import Options, flag_of
from tokenbale._storage import remote
from tokenbale.converters import formats
from tokenbale.converters.base import WriteOptions
from tokenbale.converters.trainers import CONSUMERS


def settled(verb: str, options: Options, sources: int) -> Options:
    options = _for_consumer(verb, options)
    if options.strategy == "best-fit" and options.tail == "drop" and "tail" not in options.given:
        options = replace(options, tail="pad")
    given, writer = options.given, formats.writer(options.to)
    contradictions = {
        "Give at least one source.": not sources,
        f"--weights has {len(options.weights)} numbers, and there are {sources} sources. Give one for each.": (
            options.weights and len(options.weights) != sources
        ),
        "--strategy single cuts and drops documents, which would undo --weights. Pack each source alone, then mix "
        "the rows with `tokenbale convert --weights`.": options.weights and options.strategy == "single",
        "--repeat needs --max-tokens, to know where to stop.": options.repeat and not options.max_tokens,
        "--seed decides --shuffle, --holdout and best-fit's row order. Give one of those, or leave it out.": (
            options.seed and not (options.shuffle or options.holdout or options.strategy == "best-fit")
        ),
        "--strategy best-fit drops nothing. Give --tail pad or --tail keep.": (
            options.strategy == "best-fit" and options.tail == "drop"
        ),
        "--strategy best-fit puts BOS before documents only. Leave out --bos-at.": (
            options.strategy == "best-fit" and options.bos_at != "document" and "bos_at" in given
        ),
        "--bos-at needs a BOS. Give --bos auto or --bos ID.": "bos_at" in given
        and options.bos_at != "document"
        and options.bos == "none",
        "--bos-at row needs a --length of 2 or more.": options.bos_at != "document" and options.length < 2,
        "--pad is for rows that are padded. Give --tail pad, or leave it out.": "pad" in given
        and options.tail != "pad",
        "--length: a row may have up to 134,217,728 tokens.": options.length > 1 << 27,
        "--from-tokenizer needs --tokenizer, the one to encode with.": options.from_tokenizer and not options.tokenizer,
        "--decode and --from-tokenizer do not go together. Retokenize first, then decode.": (
            options.decode and options.from_tokenizer
        ),
        "--task and --ray are two ways to share out the work. Give one.": options.task and options.ray,
        "--dry-run plans in one process. Leave out --task.": options.task and options.dry_run,
        f"--dtype {options.dtype}: {options.to} holds {', '.join(writer.dtypes)}.": (
            options.dtype and options.dtype not in writer.dtypes
        ),
    }
    if reason := next((reason for reason, holds in contradictions.items() if holds), None):
        raise UsageError(reason)
    writer.check_options(WriteOptions(options.compression, options.hashes, options.shard_size))
    return options


def require_writable_names(configs: Iterable[str], location: str) -> None:
    """Each config of a source keeps its name in a copy."""
    for name in configs:
        try:
            Options.parse("convert", {"config": name})
        except UsageError:
            cure = "Take the configs one at a time, with --input-config."
            raise UsageError(f"{remote.public(location)}: its config {name!r} cannot name a folder. {cure}") from None


def _for_consumer(verb: str, options: Options) -> Options:
    if options.consumer is None:
        return options
    consumer = CONSUMERS[options.consumer]
    defaults = {"to": consumer.formats[0], **consumer.defaults, **(consumer.pack_defaults if verb == "pack" else {})}
    if "strategy" in options.given:
        defaults.pop("tail", None)
    options = replace(options, **{name: value for name, value in defaults.items() if name not in options.given})
    allowed = {
        "to": consumer.formats,
        "dtype": consumer.dtypes,
        "compression": () if consumer.compressed else ("none",),
    }
    if options.consumer == "trl" and options.strategy == "best-fit":
        allowed["tail"] = ("keep",)
    for name, values in allowed.items():
        if values and (value := getattr(options, name)) not in (None, *values):
            raise UsageError(f"--for {options.consumer} cannot read {flag_of(name)} {value}. Leave out one of them.")
    return options
