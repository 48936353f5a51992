"""The columns beside the ids. A run stops if it would hide a mask or labels, or put them out of step with the ids."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import plural
from tokenbale._model import columns
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._model.per_token import IGNORED, LABELS, PerToken, holds_numbers, meaning_of
from tokenbale._pipeline.condition import VERDICT
from tokenbale._pipeline.scan.results import Scan
from tokenbale._pipeline.spec import Role, RunSpec, SourceSpec


def of(source: SourceSpec, stored: pa.Schema) -> list[pa.Field]:
    """The per-document columns among those that a part of the source has."""
    return [
        field
        for field in stored
        if source.roles.get(field.name, Role.PER_DOCUMENT) in (Role.PER_DOCUMENT, Role.SEGMENTS)
        and field.name.casefold() not in source.unwanted
        and field.name != source.token_column
        and not (field.name == VERDICT and source.condition)
    ]


def require_carried(spec: RunSpec, others: Sequence[pa.Field]) -> None:
    """Refuse per-document columns that this run cannot write as they are."""
    for field in others:
        if field.name.startswith("__") and not field.name.endswith("__"):
            raise UsageError(f"tokenbale uses names like {field.name!r} itself. Add --drop-columns {field.name}.")
        if field.name in (spec.column, *(item.name for item in spec.per_token)):
            raise UsageError(
                f"The run writes a column {field.name!r}, and the source has another column with that name. "
                f"Add --drop-columns {field.name}."
            )
    if spec.column is None:
        return
    _require_steering_kept(spec, others)
    if spec.planner.packs:  # the other columns go to a sidecar
        return
    for field in others:
        if spec.decoder and field.name == "text":
            raise UsageError("--decode would replace the column 'text'. Add --drop-columns text.")
        if spec.output.trainer and field.name in spec.output.trainer.hides:
            problem = f"{spec.output.trainer.name} would read the column {field.name!r} instead of the ids"
            raise UsageError(f"{problem}. Add --drop-columns {field.name}.")


def _require_steering_kept(spec: RunSpec, others: Sequence[pa.Field]) -> None:
    names = [field.name for field in others if columns.steers_training(field)]
    if not spec.planner.keeps_rows:
        names = [name for name in names if name not in (SEQ_LENGTHS, *columns.OPTIONAL_MASKS)]
    why = "would no longer line up with the tokens"
    if names and not spec.changes_tokens:
        stored = spec.writer(pa.schema([(spec.column, pa.list_(pa.int32())), *others])).schema.names
        configs = [source.source.config for source in spec.sources]
        if all(config and SEQ_LENGTHS in config.sidecar_columns for config in configs):
            stored.append(SEQ_LENGTHS)  # it only goes from one sidecar to another
        names = [name for name in names if name not in stored]
        why = f"has no place in {spec.output.format} files"
    if not names:
        return
    fix = f"To go on without it, add --drop-columns {','.join(names)}."
    if spec.changes_tokens and not spec.tokenizes and not spec.planner.only_cuts and names[0] != SEQ_LENGTHS:
        fix = f"If it has one value for each token, add --fill {names[0]}=VALUE. {fix}"
    has_padding_mask = any(field.name in names and meaning_of(field) == "attention" for field in others)
    if has_padding_mask and not spec.changes_tokens and not any(item.rows_are == "packed" for item in spec.sources):
        fix = (
            "To remove the padding that an attention mask marks, add --eos ID. "
            f"To keep any padding as ordinary tokens, add --drop-columns {','.join(names)}."
        )
    raise UsageError(f"The column {names[0]!r} changes what a model learns, and it {why}. {fix}")


def travelling(spec: RunSpec, scans: Sequence[Scan], added: bool, notes: list[str]) -> tuple[PerToken, ...]:
    """The columns that travel with the tokens, now that the scan has seen their values.

    `added` says whether the run adds a separator to any row.
    """
    unlike = {name for scan in scans for piece in scan.pieces for name in piece.found.labels_unlike_ids}
    if added:
        notes += [
            f"The column {name!r} holds values other than its tokens' ids, as shifted labels or classes do. "
            f"So every added separator got the label {IGNORED}."
            for name in sorted(unlike)
        ]
    trainer = spec.output.trainer
    if trainer and LABELS in unlike and LABELS in trainer.masks:
        notes.append(
            f"{trainer.name} shifts the labels itself, so it expects each to be {IGNORED} or its own token's id. "
            "If yours are shifted already, shift them back before you train."
        )
    known = tuple(replace(item, are_ids=item.name not in unlike) for item in spec.per_token)
    return known + _found_per_token(spec, scans, added, notes)


def _found_per_token(spec: RunSpec, scans: Sequence[Scan], added: bool, notes: list[str]) -> tuple[PerToken, ...]:
    """Deal with the columns that turned out to have one value for each token. Returns those that can travel."""
    found = []
    for scan in scans:
        matching = [set(piece.found.alignment.matching) for piece in scan.pieces]
        faulty_rows = scan.nearly_per_token
        for name in (*scan.looks_per_token, *faulty_rows):
            has, drop = f"The column {name!r} has one value for each token", f"--drop-columns {name}"
            if name in faulty_rows:
                has += f" in all but {plural(faulty_rows[name], 'row')}"
            if scan.source.tokenizer:
                raise UsageError(f"{has}, and the new tokens would not line up with it. Add {drop}.")
            can_travel = all(
                holds_numbers(piece.stored.field(name).type)
                for piece, names in zip(scan.pieces, matching, strict=True)
                if name in names
            )
            if spec.planner.only_cuts and can_travel:
                found.append(PerToken(name, "other"))
            elif spec.planner.packs:
                fix = f"To pack it too, add --fill {name}=VALUE, which gives its value at separators and padding."
                notes.append(
                    f"{has}, and it is not in the packed rows. {fix if can_travel else 'Only numbers can be packed.'}"
                )
            elif spec.planner.keeps_rows and (added or any(piece.found.counts.padding for piece in scan.pieces)):
                fix = f"--fill {name}=VALUE, or {drop}" if can_travel else drop
                raise UsageError(f"{has}, and this run changes the rows' lengths. Add {fix}.")
    return tuple(found)


def per_token_field(column: PerToken, stored: pa.Schema | None) -> pa.Field:
    """A per-token column in a type that holds both its stored values and those that the run inserts."""
    kind = stored.field(column.name).type if stored is not None and column.name in stored.names else pa.null()
    if not holds_numbers(kind):
        usual = {"labels": pa.int32(), "positions": pa.int32(), "mask": pa.bool_(), "attention": pa.int8()}
        return pa.field(column.name, pa.large_list(usual.get(column.meaning, pa.int64())))
    values = kind.value_type
    if column.meaning in ("labels", "positions") and values not in (pa.int32(), pa.int64()):
        values = pa.int32() if values.bit_width < 32 else pa.int64()
    if column.meaning == "other" and not pa.types.is_floating(values):
        dtype = np.dtype(values.to_pandas_dtype())
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not (low <= column.fill <= high and column.fill == int(column.fill)):
            raise UsageError(f"--fill {column.name}={column.fill}: the column holds {values}, which has no such value.")
    return pa.field(column.name, pa.large_list(values))


def nearest(name: str, names: Sequence[str]) -> str:
    """A sentence that names the column that the user probably meant."""
    close = difflib.get_close_matches(name, names, 1, 0)
    return f"The nearest name is {close[0]!r}." if close else ""
