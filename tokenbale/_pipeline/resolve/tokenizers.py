"""The tokenizers of a run. Their module is imported only when one is needed, since that takes a while."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokenbale._base.errors import UsageError
from tokenbale._model.config import Separators, TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve import defaults
from tokenbale._pipeline.resolve.request import Opened
from tokenbale._pipeline.spec import SourceSpec

if TYPE_CHECKING:
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer


def named_for_each(opened: Sequence[Opened], dataset: Source | None) -> list["Tokenizer | None"]:
    """For each source, the tokenizer that `--tokenizer` names. An append takes the dataset's."""
    found: dict[object, Tokenizer | None] = {}
    named = []
    recording = [source for source in (dataset, *(item.source for item in opened)) if source and source.tokenizer]
    for item in opened:
        options = item.options
        if dataset and dataset.config and options.tokenizer is None and "tokenizer" in dataset.config.recipe:
            options = replace(options, tokenizer="auto")
        defaults.require_companions(options)
        key = (options.tokenizer, options.tokenizer_regex)
        if key not in found:
            found[key] = _named(options, next(iter(recording), item.source))
        named.append(found[key])
    return named


def of_output(
    sources: Sequence[SourceSpec],
    named: Sequence["Tokenizer | None"],
    options: Options,
    dataset: Source | None,
    notes: list[str],
) -> tuple[TokenizerRecord | None, "Tokenizer | None"]:
    """The record of the tokenizer that all the output's ids belong to, and that tokenizer if the run needs it."""
    used = [source.tokenizer or tokenizer for source, tokenizer in zip(sources, named, strict=True)]
    found = [
        (source.label, own.record if own else source.source.tokenizer)
        for source, own in zip(sources, used, strict=True)
    ]
    known = [(label, record) for label, record in found if record]
    if dataset and dataset.tokenizer:
        known.insert(0, (dataset.label, dataset.tokenizer))
    record = common_record(known) if known else None
    tokenizer = next((item for item in used if item and item.record is record), next(filter(None, used), None))
    if record and tokenizer is None and dataset is None and len(known) < len(sources):
        notes.append("Only some sources record their tokenizer, so none was recorded. Name it with --tokenizer.")
        record = None
    if record and not any(source.tokenizer for source in sources):
        # Only a source's manifest can say how its text was read.
        record = replace(record, special_text=getattr(sources[0].source.tokenizer, "special_text", ""))
    if tokenizer is None and record and (record.file or options.decode or options.decontaminate):
        from tokenbale._tokenizers.finding import recorded_tokenizer

        holders = filter(None, (dataset, *(source.source for source in sources)))
        tokenizer = recorded_tokenizer(
            next(item for item in holders if item.tokenizer and item.tokenizer.hash == record.hash), options.census
        )
    if options.decode and tokenizer is None:
        raise UsageError(f"--decode: {sources[0].label} does not record its tokenizer. Give it with --tokenizer.")
    if record:
        record = replace(record, file=None)
    return record, tokenizer


def _named(options: Options, source: Source) -> "Tokenizer | None":
    """The tokenizer that `--tokenizer` names for this source."""
    if options.tokenizer is None:
        return None
    from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer

    if options.tokenizer != "auto":
        load_for = options.special_tokens if "text" in source.schema.names else None  # the usual sign of text
        return find_tokenizer(options.tokenizer, options.census, options.tokenizer_regex, load_for=load_for)
    recorded = recorded_tokenizer(source, options.census)
    if recorded is None:
        raise UsageError(f"--tokenizer auto: {source.label} does not record its tokenizer. Give its name or path.")
    return recorded


def common_record(records: Sequence[tuple[str, TokenizerRecord]]) -> TokenizerRecord:
    """One record for sources, given by label, whose ids must all mean the same."""
    widest = max((record for _, record in records), key=lambda record: record.largest_id)
    if widest is records[0][1]:
        records = records[1:]
    for label, record in records:
        from tokenbale._tokenizers.finding import require_same_vocabulary

        require_same_vocabulary(widest, record, label)
    return widest


def is_other_vocabulary(source: Source, tokenizer: "Tokenizer") -> bool:
    from tokenbale._tokenizers.finding import same_vocabulary

    return source.tokenizer is not None and not same_vocabulary(source.tokenizer, tokenizer.record)


def old_decoder(source: Source, options: Options, notes: list[str]) -> "Decoder":
    """The decoder of a source whose ids are to be tokenized anew."""
    from tokenbale._tokenizers.finding import find_for_decoding, recorded_tokenizer, require_same_vocabulary

    if options.from_tokenizer in (None, "auto"):
        old = recorded_tokenizer(source, options.census)
    else:
        old = find_for_decoding(str(options.from_tokenizer), options.census)
    if old is None:
        raise UsageError(f"{source.label} does not record its tokenizer. Name it with --from-tokenizer.")
    if source.tokenizer:
        require_same_vocabulary(source.tokenizer, old.record, source.label)
    notes.append(f"{source.label} was decoded with {old.record.name} and tokenized again.")
    if not old.lossless:
        notes.append(f"{old.record.name} is lossy, so the new ids can differ from those of the original text.")
    known = source.config.separators if source.config else Separators()
    decoder = decoder_of(old, known)
    if source.config and source.config.chat:  # its BOS and EOS mark turns, and no new ones take their place
        return replace(decoder, firsts=(), lasts=())
    pad_token = old.companions.settings("tokenizer_config.json").get("pad_token") if old.companions else None
    pad_token = pad_token.get("content") if isinstance(pad_token, dict) else pad_token
    pads = {known.pad, old.special_strings.get(str(pad_token)), *decoder.lasts}
    decoder = replace(decoder, pads=tuple(sorted(pad for pad in pads if pad is not None)))
    return decoder if decoder.lasts else _with_likely_separators(decoder, notes)


def output_decoder(
    tokenizer: "Tokenizer", sources: Sequence[Source], known: Separators, is_restored: bool
) -> "Decoder":
    """The decoder of `--decode`. `is_restored` says that the run has already removed the separators that were added."""
    decoder = decoder_of(tokenizer, known)
    configs = [source.config for source in sources if source.config]
    if any(config.chat for config in configs):  # a template's BOS and EOS mark turns, so they are part of the text
        return replace(decoder, firsts=(), lasts=())
    if not any(config.text and config.text.special_tokens == "ids" for config in configs):
        return decoder
    # The text itself may have held these tokens.
    added = [] if is_restored else [config.separators for config in configs]
    return replace(
        decoder,
        firsts=decoder.firsts if any(item.bos is not None for item in added) else (),
        lasts=decoder.lasts if any(item.eos is not None for item in added) else (),
    )


def decoder_of(tokenizer: "Tokenizer", known: Separators) -> "Decoder":
    from tokenbale._pipeline.planners.decoding import Decoder

    bos = tokenizer.record.bos if known.bos is None else known.bos
    eos = tokenizer.record.eos if known.eos is None else known.eos
    return Decoder(tokenizer, () if bos is None else (bos,), () if eos is None else (eos,))


def _with_likely_separators(decoder: "Decoder", notes: list[str]) -> "Decoder":
    firsts, lasts = decoder.tokenizer.likely_separators
    if not lasts:
        return decoder
    firsts = decoder.firsts or firsts
    notes.append(
        f"The files of {decoder.tokenizer.record.name} do not name its EOS. So a special id at the start of a document "
        f"({_some(firsts)}) or at its end ({_some(lasts)}) was taken for a separator, and left out of the text."
    )
    return replace(decoder, firsts=firsts, lasts=lasts)


def _some(ids: Sequence[int]) -> str:
    shown = ", ".join(map(str, ids[:8])) or "none"
    return f"{shown}, ..." if len(ids) > 8 else shown
