"""One record for a config and what `--append` added to it. The old shards keep their names and their receipts."""

from collections import Counter
from dataclasses import replace

from tokenbale._base.errors import UsageError
from tokenbale._model.config import Addition, Config, Ledger, Origins, Padding, Split, TextRecord
from tokenbale._model.tally import added_histograms


def appended(old: Config, new: Config) -> Config:
    if new.splits:
        _require_same_kind(old, new)
    assert old.ledger and new.ledger
    names = {parent.config for parent in new.made_from}
    addition = Addition(tuple(source.name for source in new.sources), new.tally.rows, new.tally.tokens)
    return replace(
        old,
        splits={
            name: _split(old.splits.get(name, Split(())), new.splits.get(name, Split(())))
            for name in old.splits | new.splits
        },
        arrow_schema=(new if new.splits else old).arrow_schema,  # a column of nulls may have got its type
        packed_from=old.packed_from + new.packed_from,
        lost_tokens=old.lost_tokens + new.lost_tokens,
        untracked_padding=old.untracked_padding or new.untracked_padding,
        sources=old.sources + new.sources,
        ledger=_ledger(old.ledger, new.ledger),
        notes=new.notes,
        made_from=(*(parent for parent in old.made_from if parent.config not in names), *new.made_from),
        text=_text(old, new),
        trained_tokens=_sum(old.trained_tokens, new.trained_tokens if new.splits else 0),
        padding_tokens=_sum(old.padding_tokens, new.padding_tokens),
        document_lengths=added_histograms(old.document_lengths, new.document_lengths) if old.document_lengths else (),
        additions=(*old.additions, addition),
        inputs=old.inputs + new.inputs,
        hashes=old.hashes + new.hashes,
    )


def _require_same_kind(old: Config, new: Config) -> None:
    fix = "Write them to another config."
    if old.rows_are != new.rows_are or bool(old.origins_files) != bool(new.origins_files):
        problem = "only one of the dataset and the new rows was made from whole documents"
        fix = "If the new source's rows were taken for the wrong kind, give --input-rows. Otherwise use another config."
    elif old.row_length != new.row_length or old.sidecar_columns != new.sidecar_columns:
        problem = "the new rows have another length or other columns than the dataset's"
    elif _differ(old.separators.eos, new.separators.eos) or _differ(old.separators.bos, new.separators.bos):
        problem = "the new rows have other separators than the dataset's"
    else:
        return
    raise UsageError(f"--append: {problem}. Nothing was changed. {fix}")


def _differ(old: int | None, new: int | None) -> bool:
    return old is not None and new is not None and old != new


def _split(old: Split, new: Split) -> Split:
    rows, tokens = old.tally.rows, old.tally.tokens
    padding = [Padding(row, count) for row, count in old.padded_rows.items()]
    padding += [Padding(rows + row, count) for row, count in new.padded_rows.items()]
    origins = tuple(Origins(item.file, tokens + item.start, tokens + item.stop) for item in new.origins)
    return Split.with_padding(old.shards + new.shards, old.origins + origins, padding)


def _ledger(old: Ledger, new: Ledger) -> Ledger:
    return Ledger(
        old.read + new.read,
        old.added + new.added,
        old.dropped + new.dropped,
        old.written + new.written,
        dict(Counter(old.added_by) + Counter(new.added_by)),
        dict(Counter(old.dropped_by) + Counter(new.dropped_by)),
        dict(Counter(old.dropped_documents) + Counter(new.dropped_documents)),
    )


def _text(old: Config, new: Config) -> TextRecord | None:
    if old.text is None or new.text is None:
        return old.text
    return replace(
        old.text,
        tokens=old.text.tokens + new.text.tokens,
        unknown_tokens=old.text.unknown_tokens + new.text.unknown_tokens,
        special_strings=old.text.special_strings + new.text.special_strings,
    )


def _sum(old: int | None, new: int | None) -> int | None:
    return None if old is None or new is None else old + new
