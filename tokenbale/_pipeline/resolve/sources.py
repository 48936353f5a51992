"""What a run reads from one source: token ids, text or conversations."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from tokenbale._base import skips
from tokenbale._base.errors import NoEffect, UsageError
from tokenbale._chat.columns import (
    SYSTEM,
    as_json_messages,
    conversation_columns,
    may_hold_json_messages,
    starts_with_json_messages,
)
from tokenbale._model import columns
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.config import ChatRecord
from tokenbale._model.parts import ALL_COLUMNS, Source
from tokenbale._model.per_token import LABELS, flat_values, holds_numbers, meaning_of
from tokenbale._model.ragged import Ragged, is_list
from tokenbale._model.tables import has_nulls
from tokenbale._model.token_rows import token_rows
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve import tokenizers
from tokenbale._pipeline.resolve.request import Opened
from tokenbale._pipeline.resolve.separators import asks_for_separator
from tokenbale._pipeline.scan.other_columns import nearest
from tokenbale._pipeline.spec import Role, SourceSpec
from tokenbale._sources import origins

if TYPE_CHECKING:
    from tokenbale._tokenizers.tokenizer import Tokenizer

_ID_WORDS = re.compile(r"token|^\s*(input_)?ids\s*$", re.I)
_FEW_IDS = 256  # real text has larger ids than this, unless its tokenizer works on bytes


def source_spec(
    verb: str, opened: Opened, tokenizer: "Tokenizer | None", earlier_chat: ChatRecord | None, notes: list[str]
) -> SourceSpec:
    """The source with a role for its ids or text. `roles.py` gives the other columns theirs.

    `earlier_chat` says how the dataset that the run appends to rendered its conversations.
    """
    source, options = opened.source, opened.options
    unwanted = frozenset(options.unwanted)
    roles = {
        name: Role.DROPPED if name.casefold() in unwanted and name != options.column else Role.PER_DOCUMENT
        for name in source.schema.names
    }
    schema = pa.schema(field for field in source.schema if roles[field.name] is not Role.DROPPED)
    spec = SourceSpec(source, roles, opened.location, unwanted, options.on_error == "skip")
    recorded = source.config.column if source.config and not options.column else None
    ours = recorded if recorded in schema.names else None
    if tokenizer and not (ours or options.from_tokenizer or options.decode or verb == "unpack"):
        tokenized = _tokenized(
            spec, schema, options, tokenizer.with_special_tokens(options.special_tokens), earlier_chat, notes
        )
        if tokenized:
            return tokenized
    is_table = source.config is not None and source.config.column is None and not options.column
    ids = ours or (None if is_table else columns.token_column(schema, options.column, source.label))
    if ids is None:
        return spec
    roles[ids] = Role.IDS
    if not (ours or options.column or _ID_WORDS.search(ids)):
        notes.append(_on_guessed_column(spec, schema, tokenizer))
    kind = schema.field(ids).type
    if options.input_dtype and is_list(kind) and str(kind.value_type) != options.input_dtype:
        notes.append(
            f"--input-dtype {options.input_dtype} was not used for {source.label}, because its files show how to "
            "read the ids. To choose the type that is written, give --dtype."
        )
    if roles.get(SEQ_LENGTHS) is Role.PER_DOCUMENT:
        roles[SEQ_LENGTHS] = Role.SEGMENTS
    # A chat template has ended these documents in its own way.
    is_chat = source.config is not None and source.config.chat is not None
    spec = replace(spec, gets_separators=not is_chat or asks_for_separator(options))
    if tokenizer is None or not (options.from_tokenizer or tokenizers.is_other_vocabulary(source, tokenizer)):
        return spec
    if source.tokenizer and (options.decode or verb == "unpack"):
        tokenizers.common_record([(source.label, source.tokenizer), (source.label, tokenizer.record)])
    decoder = tokenizers.old_decoder(source, options, notes)
    return replace(spec, tokenizer=tokenizer.with_special_tokens(options.special_tokens), decoder=decoder)


def _on_guessed_column(spec: SourceSpec, schema: pa.Schema, tokenizer: "Tokenizer | None") -> str:
    """The note for ids that are taken from the only list of integers. Scores or tags beside a text are refused."""
    has_strings = any("string" in str(field.type) for field in schema)
    if tokenizer and has_strings and tokenizer.record.largest_id > 4 * _FEW_IDS:
        rows = first_rows(spec) if spec.source.parts else None
        if rows is not None and rows.values.max(initial=0) < _FEW_IDS:
            raise UsageError(
                f"{spec.label}: no column is clearly token ids or text. The numbers in {spec.ids!r} are too small to "
                f"be ids of {tokenizer.record.name}. Give --column one of: {', '.join(schema.names)}."
            )
    return (
        f"The column {spec.ids!r} of {spec.label} was read as token ids, because it is the only list of integers. "
        "--column names another."
    )


def _tokenized(
    spec: SourceSpec,
    schema: pa.Schema,
    options: Options,
    tokenizer: "Tokenizer",
    earlier_chat: ChatRecord | None,
    notes: list[str],
) -> SourceSpec | None:
    """The spec of a source of text or conversations, or None if it has neither."""
    schema = _with_json_messages(spec, schema, options.column)
    conversation = conversation_columns(schema, options.column)
    text = columns.text_column(schema, options.column, spec.label)
    if conversation and text in conversation and columns.mark(schema.field(text), columns.JSON_TEXT):
        text = None  # messages of varying shape arrive as JSON text
    old_ids = [name for name in schema.names if name.casefold() in columns.TOKEN_NAMES[:3] and name != text]
    if text:
        if conversation and text not in conversation:
            notes.append(
                f"{spec.label} was read as text, from the column {text!r}. To train only on the assistant's turns "
                f"in its conversations, add --column {conversation[0]}."
            )
        roles = {text: Role.TEXT}
    elif conversation and (options.column or not old_ids):
        from tokenbale._chat.encoder import make_encoder

        spec = replace(
            spec,
            chat=make_encoder(tokenizer, options.chat_template, options.train_on, options.special_tokens, earlier_chat),
            gets_separators=False,
        )
        roles = dict.fromkeys(conversation, Role.CONVERSATION)
        notes += _on_conversations(spec, schema, conversation, options)
        old_ids += [name for name in schema.names if name == LABELS or (name == "attention_mask" and old_ids)]
    else:
        if conversation:
            notes.append(
                f"{spec.label} was read as token ids, from the column {old_ids[0]!r}. To tokenize its conversations "
                f"again, add --column {conversation[0]}."
            )
        return None
    for name in old_ids:
        notes.append(f"The column {next(iter(roles))!r} was tokenized, and the result replaces the column {name!r}.")
    others = {name: role for name, role in spec.roles.items() if name not in roles}
    return replace(
        spec, roles=roles | others | dict.fromkeys(old_ids, Role.DROPPED), tokenizer=tokenizer, rows_are="documents"
    )


def _on_conversations(
    spec: SourceSpec, schema: pa.Schema, conversation: Sequence[str], options: Options
) -> Iterator[str]:
    """Notes about likely mistakes in how a source's conversations are read."""
    if SYSTEM in schema.names and SYSTEM not in conversation:
        yield (
            f"The column {SYSTEM!r} is not part of the conversations. To use it, make it the first message of "
            "each, with the role 'system'."
        )
    is_rated = "label" in schema.names and schema.field("label").type == pa.bool_()
    if is_rated and "label" not in (options.where or ""):
        yield (
            f"The column 'label' of {spec.label} was not used. If it marks the good answers, as in KTO data, "
            "then the bad ones are trained too. To leave those out, add --where label."
        )
    missing = spec.chat.missing_markers() if spec.chat and options.chat_template else []
    if missing:
        yield (
            f"The tokenizer has no token for the chat template's {', '.join(missing[:3])}, so such a marker becomes "
            "several ordinary tokens. Check that the template was made for this model."
        )


def _with_json_messages(spec: SourceSpec, schema: pa.Schema, asked_column: str | None) -> pa.Schema:
    """The schema with a mark on each column of strings that holds messages as JSON text, as a CSV file would."""
    for position, field in enumerate(schema):
        if may_hold_json_messages(field, asked_column):
            table = _first_batch(spec, field.name)
            if table and field.name in table.column_names and starts_with_json_messages(table[field.name]):
                schema = schema.set(position, as_json_messages(field))
    return schema


def _first_batch(spec: SourceSpec, column: str) -> pa.Table | None:
    names = ALL_COLUMNS if spec.source.parsed else [column]
    with skips.collecting(), closing(table for table in spec.source.parts[0].batches(names)) as tables:
        return next(tables, None)


def require_known_columns(names: Sequence[str], sources: Sequence[Source]) -> None:
    """Refuse a name in `--drop-columns` that no source has. Only the scan can tell that of a text file."""
    if not names or any(source.parsed for source in sources):
        return
    known = list(
        dict.fromkeys(field.name for source in sources for field in (*source.schema, *origins.fields_of(source)))
    )
    folded = {name.casefold() for name in known}
    for name in names:
        if name.casefold() not in folded:
            raise NoEffect(
                f"--drop-columns {name}: there is no such column. "
                f"{nearest(name, known)} The columns are: {', '.join(known)}.",
                ("drop_columns",),
                name,
            )


def require_tokens(spec: SourceSpec, options: Options) -> None:
    if spec.token_column:
        return
    if options.tokenizer and columns.text_column(spec.source.schema, options.column, spec.label):
        raise UsageError(f"{spec.label} holds text, and `unpack`, --decode and --from-tokenizer need token ids.")
    if conversation_columns(spec.source.schema, None) and not options.tokenizer:
        raise UsageError(f"{spec.label} holds conversations. Give --tokenizer, with the model that you will fine-tune.")
    raise columns.no_tokens(spec.source.schema, spec.label)


def first_rows(spec: SourceSpec) -> Ragged | None:
    """The source's first batch of ids, as evidence for a message."""
    table = _first_batch(spec, spec.ids or "")
    if not table or columns.mark(table.field(spec.ids), columns.JSON_TEXT):
        return None
    return token_rows(table, spec.ids, spec.source.parts[0].locate)


def dropped_padding_mask(spec: SourceSpec) -> str | None:
    """The attention mask that `--drop-columns` names, if it marks padding in the source's first batch."""
    if not spec.ids or not spec.source.parts or spec.named(Role.SEGMENTS):
        return None
    for field in spec.source.schema:
        if field.name.casefold() in spec.unwanted and meaning_of(field) == "attention":
            table = _first_batch(spec, field.name)
            if not table or field.name not in table.column_names or not holds_numbers(table.field(field.name).type):
                continue
            if not has_nulls(table[field.name]) and not flat_values(table[field.name]).all():
                return str(field.name)
    return None
