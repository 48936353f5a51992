"""The tokenizers of a run. Their module is imported only when one is needed, since that takes a while."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokenbale._base.errors import UsageError
from tokenbale._model.manifest import Separators, TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._options.options import Options

if TYPE_CHECKING:
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer


def named(options: Options, source: Source) -> "Tokenizer | None":
    """The tokenizer that `--tokenizer` names for this source."""
    if options.tokenizer is None:
        return None
    from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer

    if options.tokenizer != "auto":
        return find_tokenizer(options.tokenizer, options.census, options.tokenizer_regex)
    recorded = recorded_tokenizer(source, options.census)
    if recorded is None:
        raise UsageError(f"--tokenizer auto: {source.label} does not record its tokenizer. Give its name or path.")
    return recorded


def common_record(records: Sequence[tuple[str, TokenizerRecord]]) -> TokenizerRecord:
    """One record for sources, given by label, whose ids must all mean the same."""
    widest = max((record for _, record in records), key=lambda record: record.largest_id)
    for label, record in records[1:] if widest is records[0][1] else records:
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
    pad_token = old.companions.settings("tokenizer_config.json").get("pad_token") if old.companions else None
    pad_token = pad_token.get("content") if isinstance(pad_token, dict) else pad_token
    pads = {known.pad, old.special_strings.get(str(pad_token)), *decoder.lasts}
    decoder = replace(decoder, pads=tuple(sorted(pad for pad in pads if pad is not None)))
    return decoder if decoder.lasts else _with_likely_separators(decoder, notes)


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
