"""Which ids are EOS, BOS and padding, and which of them the run adds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokenbale._base.errors import NoEffect, UsageError
from tokenbale._model.config import Separators, TokenizerRecord
from tokenbale._options.options import Options
from tokenbale._pipeline.spec import SeparatorSpec, SourceSpec
from tokenbale.converters import trainers

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer


def asks_for_separator(options: Options) -> bool:
    return any(role in options.given and getattr(options, role) != "none" for role in ("eos", "bos"))


def with_trainers_bos(options: Options, sources: Sequence[SourceSpec], tokenizer: "Tokenizer | None") -> Options:
    """The options with the BOS that the tokenizer starts each text with, if the trainer of `--for` expects it."""
    if "bos" in options.given or not (options.consumer and trainers.get(options.consumer).needs_bos):
        return options
    leading_id = _leading_id(sources, tokenizer)
    return options if leading_id is None else replace(options, bos=leading_id)


def _leading_id(sources: Sequence[SourceSpec], tokenizer: "Tokenizer | None") -> int | None:
    """The id that the tokenizer normally starts each text with, if the run tokenizes text."""
    if tokenizer and any(source.tokenizer and source.gets_separators for source in sources):
        return tokenizer.leading_id
    return None


def separator_spec(
    verb: str,
    sources: Sequence[SourceSpec],
    options: Options,
    record: TokenizerRecord | None,
    tokenizer: "Tokenizer | None",
    notes: list[str],
) -> SeparatorSpec:
    takers = [source for source in sources if source.token_column and source.gets_separators]
    of_text = any(source.tokenizer for source in takers)
    if sources[0].token_column and not takers and asks_for_separator(options):
        raise NoEffect(
            "The chat template supplies the separators, so none is added. Leave out --eos and --bos.", ("eos", "bos")
        )
    leading_id = _leading_id(sources, tokenizer)

    def adds(role: str) -> bool:
        """A plain `convert` leaves ids as they are."""
        if verb == "unpack" or not takers or getattr(options, role) == "none":
            return False
        return verb == "pack" or of_text or role in options.given

    eos = _id("eos", options.eos, sources, record.eos if record else None, adds("eos"))
    bos = _id("bos", options.bos, sources, record.bos if record and record.bos is not None else leading_id, adds("bos"))
    if adds("bos") and bos is None:
        raise UsageError(
            f"--bos auto: the BOS id of {sources[0].label} is not known. Give --bos ID, or a --tokenizer that has one."
        )
    if tokenizer and leading_id is not None and "bos" not in options.given and not adds("bos"):
        flag = "auto" if tokenizer.record.bos in (None, leading_id) else leading_id
        notes.append(
            f"{tokenizer.record.name} normally starts each text with id {leading_id}, and none was added. To add it, "
            f"give --bos {flag}."
        )
    bos_at = options.bos_at if options.strategy == "concat" else "document"
    pad = _pad(options, eos, record) if verb == "pack" else None
    known = _agreed([source.recorded for source in sources])
    to_record = _to_record(verb, sources, known, eos, bos if adds("bos") else None, bos_at)
    if verb == "pack":
        to_record = replace(to_record, pad=pad)
    spec = SeparatorSpec(eos, bos, adds("eos"), adds("bos"), bos_at, pad, known, to_record, "eos" in options.given)
    notes += _notes(spec, takers, options)
    return spec


def _to_record(
    verb: str, sources: Sequence[SourceSpec], known: Separators, eos: int | None, added_bos: int | None, bos_at: str
) -> Separators:
    """The separators that the new manifest records. `known` are those that the sources' manifests agree on."""
    if verb == "unpack":
        return Separators() if sources[0].is_traced else Separators(eos=eos)
    if added_bos is not None:
        return replace(known, bos=added_bos, bos_at=bos_at)  # type: ignore[arg-type]
    if verb == "pack" and known.bos_at != "document":  # the new rows start at other tokens than the old ones
        return replace(known, bos=known.bos if known.bos_at == "both" else None, bos_at="document")
    return known


def _id(
    role: str, asked: int | str, sources: Sequence[SourceSpec], of_tokenizer: int | None, is_added: bool
) -> int | None:
    """The id of "eos" or "bos". It is None where the user wants none, or `auto` finds none."""
    if asked != "auto":
        return asked if isinstance(asked, int) else None
    known: set[int] = {getattr(source.recorded, role) for source in sources} - {None}
    if len(known) > 1 and is_added:
        raise UsageError(
            f"The sources have different {role.upper()} ids, {sorted(known)}. Choose one with --{role} ID."
        )
    return known.pop() if len(known) == 1 else of_tokenizer


def _pad(options: Options, eos: int | None, record: TokenizerRecord | None) -> int | None:
    if options.tail != "pad":
        return None
    for token in (options.pad, eos, record.eos if record else None):
        if token is not None:
            return token
    raise UsageError("Rows are padded with EOS, and none is known. Give --pad ID or --eos ID, or --tail keep.")


def _agreed(known: Sequence[Separators]) -> Separators:
    """The facts that all of these have in common."""
    shared = {key: value for key, value in vars(known[0]).items() if all(getattr(item, key) == value for item in known)}
    return Separators(**shared)


def _notes(spec: SeparatorSpec, sources: Sequence[SourceSpec], options: Options) -> Iterator[str]:
    if spec.adds_eos:
        for source in sources:
            if source.recorded.eos not in (None, spec.eos):
                yield f"{source.label} keeps its own EOS, {source.recorded.eos}, before the new one."
    elif sources and options.consumer and trainers.get(options.consumer).needs_eos and spec.of_sources.eos is None:
        yield f"{options.consumer} adds no separators, and none was added here. If they are missing, give --eos."
