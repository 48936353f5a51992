"""Notes on what the scan found that the user might not expect."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._chat.counts import chat_notes
from tokenbale._model.columns import SEQ_LENGTHS, holds_tool_structs
from tokenbale._model.corpus import Corpus
from tokenbale._model.parts import RowsAre
from tokenbale._model.per_token import loss_masks
from tokenbale._pipeline.planners.base import SplitPlan
from tokenbale._pipeline.planners.packing import is_traced
from tokenbale._pipeline.scan.other_columns import nearest
from tokenbale._pipeline.scan.results import Scan
from tokenbale._pipeline.spec import Role, RunSpec
from tokenbale._sources import origins
from tokenbale.converters.base import Writer
from tokenbale.converters.shared.tables.unify import on_lost_features

_MANY_UNKNOWN = 0.001  # of the tokens


def on_reading(spec: RunSpec, scans: Sequence[Scan]) -> Iterator[str]:
    empty = sum(scan.text.empty_texts for scan in scans)
    if empty:
        yield f"The text is null or empty in {plural(empty, 'record')}. Each became an empty document."
    nulls = sum(piece.found.null_rows for scan in scans for piece in scan.pieces)
    if nulls:
        yield f"The ids are null in {plural(nulls, 'row')}. Each became an empty row."
    skipped = sum(not skip.left_out for scan in scans for skip in scan.skipped)
    if skipped:
        yield f"Skipped {plural(skipped, 'broken record')}."
    for scan in scans:
        if not scan.is_whole:
            yield f"Only the start of {scan.source.label} was needed. Its counts are those of the part that was read."
        yield from _on_text(scan)
        yield from _on_tool_calls(scan)
    yield from _on_copied_masks(spec, scans)
    yield from _on_names_to_drop(scans)


def on_joined_rows(spec: RunSpec, scan: Scan, kind: RowsAre | None) -> Iterator[str]:
    """Say so if the run forgets where the documents inside a source's rows start."""
    source, count = scan.source, sum(piece.found.joined_rows for piece in scan.pieces)
    if not count:
        return
    found = f"{source.label} has {plural(count, 'row')} with several documents"
    if not source.named(Role.SEGMENTS):
        if spec.planner.packs or (spec.planner.keeps_rows and kind == "documents"):
            yield (
                f"{found}, as its position_ids show. The positions were computed anew, without those boundaries. "
                "To keep them, use a plain `convert`, or split the rows with `tokenbale unpack --eos ID`."
            )
    elif spec.planner.packs and (kind == "documents" or not source.is_traced):
        yield (
            f"{found}, as its seq_lengths show. The new rows do not record those boundaries. "
            "To keep them, run `tokenbale unpack` first."
        )


def _on_tool_calls(scan: Scan) -> Iterator[str]:
    """A chat template prints tool calls as JSON, so what a struct does to them changes the tokens."""
    source = scan.source
    used = (*source.named(Role.CONVERSATION), *(field.name for piece in scan.pieces for field in piece.stored))
    schemas = [source.source.schema, *(piece.stored for piece in scan.pieces if source.source.parsed)]
    names = [field.name for schema in schemas for field in schema if holds_tool_structs(field.type)]
    names = [name for name in dict.fromkeys(names) if name in used]
    if not names:
        return
    effect = "A struct gives all calls the same keys in the same order, and can turn 1 into 1.0."
    if source.chat:
        yield (
            f"{source.label} stores tools or their calls as structs, in {_listed(names)}. {effect} "
            "So the rendered text can differ from the original. If you have the original JSON, read that instead."
        )
    elif source.source.parsed:
        yield (
            f"The tools or their calls in {_listed(names)} of {source.label} became structs. {effect} "
            "To train on them exactly as they were written, give --tokenizer and read the original JSON."
        )


def on_short_additions(spec: RunSpec, splits: Mapping[str, SplitPlan]) -> Iterator[str]:
    """An addition's files are never read again, so tokens that fill no row are lost for good."""
    for name, split in splits.items():
        if spec.earlier and split.rows == 0 and split.dropped.get("tail"):
            yield (
                f"The split {name!r} got only {plural(split.dropped['tail'], 'new token')}, too few for one row, so "
                "all of that was dropped. The files count as added, and will not be read again. To keep every token, "
                "make the dataset again from all its files, with --overwrite and --tail pad or --tail keep."
            )


def _on_copied_masks(spec: RunSpec, scans: Sequence[Scan]) -> Iterator[str]:
    """Notes on labels that are missing or do not fit their rows. A plain `convert` copies such rows as they are."""
    if spec.column is None or spec.changes_tokens:
        return
    copied = [set(loss_masks(scan.source.source.schema)) & set(scan.source.named(Role.PER_DOCUMENT)) for scan in scans]
    for name in sorted(set().union(*copied)):
        for scan, own in zip(scans, copied, strict=True):
            if name not in own:
                yield (
                    f"{scan.source.label} has no column {name!r}, so its rows hold null there. "
                    "To give every row labels, use `pack`, or add --for trl."
                )
            elif name in scan.alignment.differing:
                yield (
                    f"The column {name!r} of {scan.source.label} does not have one value for each token. "
                    "It was copied as it is. `tokenbale verify` names the rows."
                )


def _on_text(scan: Scan) -> Iterator[str]:
    source, counts = scan.source, scan.text
    if source.tokenizer is None:
        return
    if counts.unknown_tokens > _MANY_UNKNOWN * counts.tokens:
        yield (
            f"{counts.unknown_tokens / counts.tokens:.1%} of the tokens of {source.label} are the unknown token, so "
            f"that text is lost. {source.tokenizer.record.name} may not suit it; `tokenbale compare` tries others."
        )
    if counts.special_strings:
        commonest = max(counts.special_strings, key=counts.special_strings.__getitem__)
        count = sum(counts.special_strings.values())
        held = f"{source.label} holds {count:,} special-token strings, such as {commonest}. Each"
        if count == 1:
            held = f"{source.label} holds the special-token string {commonest}. It"
        if source.tokenizer.special_tokens == "ids":
            yield f"{held} became its special token's id, as --special-tokens ids asks."
        elif source.tokenizer.specials.in_model:
            yield (
                f"{held} was encoded as plain text. However, this tokenizer's ordinary vocabulary also holds special "
                "tokens. So such a string may still have become its special token's id. "
                "To get that id every time, add --special-tokens ids."
            )
        else:
            yield f"{held} was encoded as plain text. To get the special token's id instead, add --special-tokens ids."
    if source.chat:
        yield from chat_notes(counts.chat, source.tokenizer.special_tokens)
        schemas = [source.source.schema, *(piece.stored for piece in scan.pieces)]
        if source.chat.prints_documents and any("documents" in schema.names for schema in schemas):
            yield (
                f"The chat template can print documents, but it did not get the column 'documents' of {source.label}. "
                'To print them, move them into a column chat_template_kwargs, as {"documents": [...]}.'
            )


def _on_names_to_drop(scans: Sequence[Scan]) -> Iterator[str]:
    """Notes on misspelt names in `--drop-columns`. Only the scan sees every column of a text file."""
    if not any(scan.source.source.parsed for scan in scans):
        return
    names = []
    for scan in scans:
        names += [
            *scan.source.roles,
            *scan.text.columns,
            *(field.name for field in origins.fields_of(scan.source.source)),
        ]
    known = {name.casefold() for name in names}
    for name in sorted({name for scan in scans for name in scan.source.unwanted} - known):
        yield f"--drop-columns names {name!r}, but no row has such a column. {nearest(name, names)}"


def on_columns(spec: RunSpec, stored: pa.Schema, working: Corpus, schema: pa.Schema, writer: Writer) -> Iterator[str]:
    yield from on_lost_features((source.source.schema for source in spec.sources), stored)
    written = set(writer.schema.names)
    beside = [name for name in schema.names if name not in written]
    if beside and spec.output.is_stored:
        yield f"{writer.name} files have no place for {_listed(beside)}. Only tokenbale can read that, from sidecars/."
    along = {spec.column, SEQ_LENGTHS, *(item.name for item in working.per_token)}
    others = [name for name in stored.names if name not in along]
    if not others or spec.planner.keeps_rows:
        return
    if not is_traced(working):
        yield f"The rows were cut anew, so {_listed(others)} had to be left out."
    elif spec.output.is_stored:
        was, it = ("was", "it") if len(others) == 1 else ("were", "them")
        listed = _listed(others).replace("the", "The", 1)
        yield (
            f"{listed} {was} saved in sidecars/, so that `unpack` can restore {it}. "
            f"`push` uploads {it} too. To leave {it} out, add --drop-columns {','.join(others)}."
        )


def _listed(names: Sequence[str]) -> str:
    return f"the column{'s' if len(names) > 1 else ''} {', '.join(map(repr, names))}"
