"""Works out how the rows of a corpus hold its documents."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tokenbale._base import skips
from tokenbale._base.errors import UsageError
from tokenbale._chat.columns import conversation_columns
from tokenbale._model.columns import SEQ_LENGTHS, no_tokens, readable, text_column, token_column
from tokenbale._model.config import Separators
from tokenbale._model.padding import attended_bounds
from tokenbale._model.parts import Source, look_packed
from tokenbale._model.per_token import meaning_of
from tokenbale._model.ragged import is_integer_list, is_list
from tokenbale._options.options import Options
from tokenbale._tokenizers.tokenizer import Tokenizer

# What shows where a document ends. With "stream", separators do and the rows are joined.
Boundaries = Literal["rows", "origins", "seq_lengths", "separators", "stream"]

_ROWS_TO_JUDGE = 9


@dataclass(frozen=True)
class Layout:
    column: str
    holds_text: bool  # and no ids
    boundaries: Boundaries = "rows"
    encoder: Tokenizer | None = None  # for a column of text. Without one, its bytes stand in for ids.
    largest_id: int | None = None  # of the vocabulary
    eos: int | None = None
    bos: int | None = None
    has_row_bos: bool = False  # the packer put a BOS at the start of each row
    pad: int | None = None  # set where a run of this id at the end of any row is padding
    may_pad_with_eos: bool = False  # nothing records the padding of these packed rows
    mask_column: str | None = None  # an attention mask, whose zeros at either end of a row are padding
    name_columns: tuple[str, ...] = ()  # those that name a document and its source
    notes: tuple[str, ...] = ()


def layout_of(source: Source, options: Options) -> Layout:
    """The layout that the options, the manifest or the format states, or else the one that the first rows suggest."""
    schema, asked = source.schema, options.column
    column = source.config.column if source.config and asked is None else token_column(schema, asked, source.root)
    names = tuple(name for name in name_columns(list(readable(schema))) if not is_list(schema.field(name).type))
    if column is None:
        text = text_column(schema, asked, source.root)
        if text is None and conversation_columns(schema, asked):
            raise UsageError(
                f"{source.label} holds conversations. Tokenize them first with "
                "`tokenbale convert SRC -o tokens --tokenizer NAME`, and then use that folder."
            )
        if text is None:
            raise no_tokens(schema, source.root)
        return Layout(text, True, name_columns=tuple(name for name in names if name != text))
    recorded = source.config.separators if source.config else Separators()
    masks = [field.name for field in schema if field.name != column and meaning_of(field) == "attention"]
    layout = Layout(
        column,
        False,
        has_row_bos=recorded.bos is not None and recorded.bos_at != "document",
        pad=options.pad,
        mask_column=masks[0] if masks else None,
    )
    rows_are = "stream" if source.rows_are == "stream" else options.input_rows or source.rows_are
    has_lengths = SEQ_LENGTHS in schema.names and is_integer_list(schema.field(SEQ_LENGTHS).type)
    if rows_are is None and not (has_lengths or options.in_order):
        length = _common_length(source, layout)
        if length is None:
            rows_are = "documents"
        else:
            note = (
                f"The first rows have {length:,} tokens each, so the rows are treated as packed. "
                "If each row is one document, add --input-rows documents."
            )
            layout = replace(layout, notes=(note,))
    if rows_are == "documents":
        if options.in_order:
            raise UsageError(f"--in-order joins packed rows, and each row of {source.label} is a whole document.")
        return replace(layout, name_columns=names, has_row_bos=False)
    if has_lengths:
        return replace(layout, boundaries="seq_lengths", mask_column=None)
    if layout.pad is None and source.config and source.config.untracked_padding:
        layout = replace(layout, pad=recorded.pad)
    if rows_are == "stream":
        return replace(layout, boundaries="stream", pad=None)
    boundaries: Boundaries = "stream" if options.in_order else "separators"
    return replace(layout, boundaries=boundaries, may_pad_with_eos=recorded.pad is None)


def with_token_ids(layout: Layout, source: Source, options: Options, tokenizer: Tokenizer | None) -> Layout:
    """Add the separators and the largest id. The options come first, then the manifest, then the tokenizer."""
    if layout.holds_text:
        return layout
    recorded = source.config.separators if source.config else Separators()
    record = tokenizer.record if tokenizer else source.tokenizer
    return replace(
        layout,
        largest_id=record.largest_id if record else None,
        eos=_separator(options.eos, recorded.eos, record.eos if record else None),
        bos=_separator(options.bos if "bos" in options.given else "auto", recorded.bos, record.bos if record else None),
    )


def name_columns(names: list[str]) -> list[str]:
    """The columns named `id` and `source`, in any letter case."""
    return [name for name in names if name.casefold() in ("id", "source")]


def _separator(asked: int | str, *known: int | None) -> int | None:
    if asked == "auto":
        return next((token for token in known if token is not None), None)
    return asked if isinstance(asked, int) else None


def _common_length(source: Source, layout: Layout) -> int | None:
    """The length of the first rows, if they look packed. The last row of a file may be shorter."""
    column = layout.column
    columns = [column, layout.mask_column] if layout.mask_column else [column]
    lengths: list[int] = []
    for part in source.parts:
        with skips.collecting(), closing(table for table in part.batches(columns)) as tables:
            table = next(tables, None)
        if table is None or column not in table.column_names or not is_list(table[column].type):
            continue
        starts, stops = attended_bounds(table, column, layout.mask_column)
        found = stops - starts
        if len(found) > 1 and found[-1] < found[-2]:
            found = found[:-1]
        lengths += found[:_ROWS_TO_JUDGE].tolist() + np.unique(found[_ROWS_TO_JUDGE:]).tolist()
        if len(lengths) >= _ROWS_TO_JUDGE or len(set(lengths)) > 1:
            break
    return lengths[0] if lengths and look_packed(len(lengths), min(lengths), max(lengths)) else None
