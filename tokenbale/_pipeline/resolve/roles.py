"""Which columns travel with the tokens, and in which form the output says what is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from tokenbale._base.errors import NoEffect, UsageError
from tokenbale._model.columns import SPANS
from tokenbale._model.config import Config
from tokenbale._model.per_token import (
    LABELS,
    LOSS,
    Meaning,
    PerToken,
    holds_labels,
    holds_numbers,
    loss_masks,
    meaning_of,
    says_what_is_trained,
)
from tokenbale._options.options import Options
from tokenbale._pipeline.scan.masks import is_mask
from tokenbale._pipeline.scan.other_columns import nearest
from tokenbale._pipeline.spec import Role, SourceSpec
from tokenbale.converters import formats, trainers


def assign(
    verb: str,
    sources: Sequence[SourceSpec],
    options: Options,
    changes_tokens: bool,
    earlier: Config | None,
    notes: list[str],
) -> tuple[list[SourceSpec], tuple[PerToken, ...]]:
    """The sources with a role for every column, and the per-token columns of the output.

    `earlier` is the config that the run appends to.
    """
    masks = [_mask_columns(source, options) for source in sources]
    merged = _merged_mask(sources, masks, options, changes_tokens) if any(masks) else None
    if earlier and not merged and (changes_tokens or options.consumer or formats.writer(options.to).takes_mask):
        merged = _mask_of_earlier(earlier, masks)
    fills = _fills(sources, options, earlier)
    only_ids = formats.writer(options.to).needs_tokens
    per_token = {}
    if merged:
        per_token[merged] = PerToken(merged, "labels" if holds_labels(merged) else "mask")
    specs = []
    for source, own_masks in zip(sources, masks, strict=True):
        roles = dict(source.roles)
        padding_mask = None
        strips = verb == "pack" or (verb == "unpack" and not source.is_traced)
        for name, meaning in _meanings(source, own_masks, fills).items():
            if merged and name in own_masks:
                roles[name] = Role.MASK
                continue
            if not changes_tokens:
                continue
            if meaning == "attention" and (verb != "unpack" or strips):
                padding_mask = name
            if meaning in ("attention", "positions") and (only_ids or source.tokenizer):
                roles[name] = Role.PADDING if name == padding_mask else Role.DROPPED
                note = f"The column {name!r} was left out. A trainer can compute it from the rows."
                if meaning == "positions":
                    note += " If it marked several documents inside a row, those boundaries are lost."
                notes.append(note)
            else:
                roles[name] = Role.PER_TOKEN
                per_token[name] = PerToken(name, meaning, fills.get(name, 0))
        if source.chat and not own_masks:
            roles[LABELS] = Role.DROPPED
        specs.append(replace(source, roles=roles, strips_padding=strips, padding_mask=padding_mask))
    if earlier and changes_tokens:  # the new documents get the columns that they lack, as they would in a mix
        for field in earlier.schema:
            kind = "other" if field.name in fills else meaning_of(field)
            if kind and not says_what_is_trained(kind) and field.name != earlier.column:
                per_token.setdefault(field.name, PerToken(field.name, kind, fills.get(field.name, 0)))
    if merged:
        notes += [
            f"The column {name!r} was rewritten as {merged!r}." for own in masks for name in own if name != merged
        ]
    if any(says_what_is_trained(item.meaning) for item in per_token.values()):
        notes += [
            f"{source.label} has no labels, so all its tokens are trained."
            for source, own in zip(sources, masks, strict=True)
            if not own
        ]
    return specs, tuple(per_token.values())


def _kept_fields(source: SourceSpec) -> list[pa.Field]:
    return [field for field in source.source.schema if source.roles[field.name] is Role.PER_DOCUMENT]


def _meanings(source: SourceSpec, masks: Sequence[str], fills: Mapping[str, float]) -> dict[str, Meaning]:
    """The source's columns that are known to have one value for each token."""
    if source.chat:
        return dict.fromkeys(masks, "labels")
    if not source.ids:
        return {}
    found: dict[str, Meaning] = {}
    for field in _kept_fields(source):
        meaning = "other" if field.name in fills else meaning_of(field)
        if field.name in masks:
            found[field.name] = meaning or "mask"
        elif meaning and (not source.decoder or meaning in ("attention", "positions")):
            found[field.name] = meaning
    return found


def _mask_columns(source: SourceSpec, options: Options) -> tuple[str, ...]:
    """The columns that say which of the source's tokens are trained."""
    if source.chat:
        is_needless = options.train_on == "all" and _why_ignored(options) is not None
        return () if LABELS in source.unwanted or is_needless else (LABELS,)
    if source.ids is None or source.decoder:
        return ()
    return tuple(field.name for field in _kept_fields(source) if is_mask(field))


def _why_ignored(options: Options) -> str | None:
    """Why the output's trainer would not see a mask, or None if it would."""
    writer = formats.writer(options.to)
    if options.consumer and not trainers.get(options.consumer).masks:
        return f"{options.consumer} would ignore it"
    if writer.needs_tokens and not writer.takes_mask:
        return f"it has no place in {options.to} files"
    return None


def _merged_mask(
    sources: Sequence[SourceSpec], masks: Sequence[tuple[str, ...]], options: Options, changes_tokens: bool
) -> str | None:
    """The one column that the sources' masks must be rewritten as, or None if they can stay as they are."""
    names = list(dict.fromkeys(name for own in masks for name in own))
    why = _why_ignored(options)
    if why:
        raise UsageError(
            f"The column {names[0]!r} says which tokens are trained, and {why}. Choose another format or trainer. "
            f"To train on every token instead, add --drop-columns {','.join(names)}."
        )
    if formats.writer(options.to).takes_mask:
        kinds = {
            source.source.schema.field(LOSS).type.value_type
            for source, own in zip(sources, masks, strict=True)
            if LOSS in own
        }
        return None if set(masks) == {(LOSS,)} and kinds == {pa.bool_()} else LOSS
    if options.consumer and not set(names) <= set(trainers.get(options.consumer).masks):
        return trainers.get(options.consumer).masks[0]
    if len(set(masks)) > 1 and (changes_tokens or options.consumer):
        return LABELS if LABELS in names else LOSS
    return LOSS if SPANS in names and changes_tokens else None


def _mask_of_earlier(earlier: Config, masks: Sequence[tuple[str, ...]]) -> str | None:
    """The dataset's one mask or column of labels, if the new documents lack it and it can be made for them."""
    names = loss_masks(earlier.schema)
    if len(names) != 1 or set(masks) == {tuple(names)}:
        return None
    may_be_shifted = holds_labels(names[0]) and not earlier.chat
    return None if may_be_shifted else names[0]


def _fills(sources: Sequence[SourceSpec], options: Options, earlier: Config | None) -> dict[str, float]:
    fields = {
        field.name: field for source in sources if source.ids and not source.decoder for field in _kept_fields(source)
    }
    for name, _ in options.fill:
        if name not in fields and earlier and name in earlier.schema.names:
            continue
        if name not in fields:
            problem = f"--fill {name}: no source has such a column beside its token ids."
            raise NoEffect(f"{problem} {nearest(name, list(fields))}".strip(), ("fill",), name)
        if meaning_of(fields[name]):
            raise UsageError(
                f"--fill {name}: tokenbale knows the right value for this column. Leave out --fill {name}."
            )
        if not holds_numbers(fields[name].type):
            raise UsageError(
                f"--fill {name}: the column holds {fields[name].type}, and only lists of numbers can be packed."
            )
    return dict(options.fill)
