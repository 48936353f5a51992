"""What becomes of the ids that `Intake.separator` finds: where they are added, split at and recorded."""

from collections.abc import Collection
from dataclasses import replace

from tokenbale._base.errors import UsageError
from tokenbale._model.manifest import Separators
from tokenbale._pipeline.planners import unpacking
from tokenbale._pipeline.planners.jobs import Packing
from tokenbale._pipeline.resolve.intake import Input, Intake

Pair = tuple[int | None, int | None]  # EOS and BOS


def bos_at(intake: Intake) -> str:
    return intake.options.bos_at if intake.options.strategy == "concat" else "document"


def _bos_separates(intake: Intake) -> bool:
    """Whether BOS is all that stands between documents, as SAELens has it."""
    return bos_at(intake) == "both" and not intake.adds("eos")


def _wanted(intake: Intake, role: str) -> int | None:
    return intake.separator(role) if intake.adds(role) else None


def to_count(intake: Intake, item: Input) -> Pair:
    """The scan counts the rows that do not end in the first id, and those that do not start with the second."""
    if not item.text and (intake.options.input_rows or item.source.rows_are) not in (None, "documents"):
        return None, None
    return _wanted(intake, "bos" if _bos_separates(intake) else "eos"), _wanted(intake, "bos")


def to_add(intake: Intake, kind: str | None, *, all_end: bool) -> Pair:
    """For each row of a source. `all_end` says that the scan counted none that lacks its last id."""
    if kind != "documents":
        return None, None
    needs_bos = bos_at(intake) != "row" and not (all_end and _bos_separates(intake))
    return _wanted(intake, "eos"), _wanted(intake, "bos") if needs_bos else None


def require_one_way(intake: Intake, all_end: Collection[bool]) -> None:
    """Documents that end in the one separator, beside others that start with it, would meet with two or none."""
    if _bos_separates(intake) and len(set(all_end)) > 1:
        token = intake.separator("bos")
        raise UsageError(
            f"The documents of some sources end in id {token}, and those of others do not. "
            f"Give the others that id first, with `tokenbale convert --eos {token}`."
        )


def row_bos(intake: Intake) -> int | None:
    return None if bos_at(intake) == "document" else intake.separator("bos")


def pad(intake: Intake) -> int | None:
    if intake.options.tail != "pad":
        return None
    for token in (intake.options.pad, intake.separator("eos"), intake.record.eos if intake.record else None):
        if token is not None:
            return token
    raise UsageError("Rows are padded with EOS, and none is known. Give --pad ID or --eos ID, or --tail keep.")


def to_split_at(intake: Intake) -> unpacking.Separator | None:
    """Where `unpack` cuts the rows of others. None where their `seq_lengths` say."""
    if intake.inputs[0].has_segments:
        return None
    eos, bos = intake.separator("eos"), intake.separator("bos")
    if bos is not None and (eos is None or "eos" not in intake.options.given):
        return unpacking.Separator(bos, ends=False)
    if eos is None:
        raise UsageError(f"{intake.label}: nothing says which id ends a document. Give --eos ID or --tokenizer.")
    return unpacking.Separator(eos, ends=True)


def to_record(intake: Intake, packing: Packing | None, has_documents: bool) -> Separators:
    known = intake.recorded
    if intake.verb == "unpack":
        return Separators() if intake.inputs[0].is_traced else Separators(eos=intake.separator("eos"))
    if intake.adds("eos") and (has_documents or "eos" in intake.options.given):
        known = replace(known, eos=intake.separator("eos"))
    if intake.adds("bos"):
        known = replace(known, bos=intake.separator("bos"), bos_at=bos_at(intake))  # type: ignore[arg-type]
    elif packing and known.bos_at != "document":
        known = replace(known, bos=known.bos if known.bos_at == "both" else None, bos_at="document")
    return replace(known, pad=packing.pad) if packing else known
