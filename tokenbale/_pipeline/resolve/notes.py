"""What a run did that its user might not expect."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tokenbale._base.quantities import plural
from tokenbale._model.columns import SEQ_LENGTHS
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale._pipeline.scan.scan import Scan
from tokenbale.converters.base import Writer
from tokenbale.converters.shared.unify import on_lost_features


def on_reading(intake: Intake, scans: Sequence[Scan]) -> Iterator[str]:
    counts = {
        "with null or empty text became empty documents": sum(found.empty_texts for found in scans),
        "with null for their ids became empty": sum(piece.found.null_rows for found in scans for piece in found.pieces),
        "that were broken were skipped": sum(len(found.skipped) for found in scans),
    }
    yield from (f"Records {what}: {count:,}." for what, count in counts.items() if count)
    yield from (f"Only the start of {f.input.source.label} was read, and is counted." for f in scans if not f.is_whole)
    for source in (item.source for item in intake.inputs):
        if source.configs[1:] and not intake.options.input_config:
            yield f"Of {source.label}, only the config {source.configs[0]!r} was read. --input-config names another."
    for item in intake.inputs:
        if intake.verb == "pack" and item.is_traced:
            yield (
                f"{item.source.label} is packed already, and the record of its documents and their other columns is "
                "not carried over. To keep that, run `tokenbale unpack` first."
            )
    item = intake.inputs[0]
    if intake.verb == "unpack" and item.source.config and item.is_traced and (cut := item.source.config.lost_tokens):
        yield f"Packing dropped {plural(cut, 'token')}, so the documents that held them are cut short or missing."
    if intake.options.decode and intake.tokenizer and not intake.tokenizer.lossless:
        yield f"{intake.tokenizer.record.name} is lossy: the decoded text can differ from the original."


def on_columns(intake: Intake, stored: pa.Schema, schema: pa.Schema, writer: Writer, traces: bool) -> Iterator[str]:
    yield from on_lost_features((item.source.schema for item in intake.inputs), stored)
    if parked := ", ".join(name for name in schema.names if name not in writer.schema.names):
        yield f"{writer.name} files have no place for {parked}: kept in sidecars that tokenbale reads."
    others = ", ".join(name for name in stored.names if name not in (intake.column, SEQ_LENGTHS))
    if others and traces:
        yield f"Kept in sidecars for `unpack`, and published with the rows unless --drop-columns names them: {others}."
    elif others and intake.verb != "convert":
        yield f"The rows are cut anew, so these columns are left out: {others}."


def on_separators(intake: Intake) -> Iterator[str]:
    if intake.adds("eos"):
        for item in intake.inputs:
            if item.separators.eos not in (None, intake.separator("eos")):
                yield f"{item.source.label} keeps its own EOS, {item.separators.eos}, before the new one."
    elif intake.options.consumer in ("megatron", "fast-llm", "nanotron") and intake.recorded.eos is None:
        yield f"{intake.options.consumer} adds no separators, and none was added here. If they are missing, give --eos."
