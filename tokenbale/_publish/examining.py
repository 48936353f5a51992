"""What `card` adds to a manifest's facts: the tokenizer and EOS that it is told, and an example row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tokenbale._base.errors import DataError, TokenbaleError, UsageError
from tokenbale._base.progress import log
from tokenbale._checks.reading.survey import readable_columns
from tokenbale._model.config import Config, Example, TokenizerRecord
from tokenbale._model.manifest import Manifest
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ragged
from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer, same_vocabulary
from tokenbale._tokenizers.tokenizer import Tokenizer
from tokenbale.cards.example import example_of
from tokenbale.cards.findings import Findings


@dataclass(frozen=True)
class CardHints:
    """What the user says of a dataset. None leaves it to the files, or to what the card was told before."""

    column: str | None = None
    input_dtype: str | None = None
    tokenizer: str | None = None
    census: str | None = None
    eos: int | str | None = None  # an id, "auto" for the tokenizer's, or "none"
    tokenizer_regex: str | None = None
    input_format: str | None = None

    def completed_by(self, earlier: Findings) -> "CardHints":
        """These hints, with what the card was told before about how to read the files."""
        return replace(
            self,
            column=self.column or earlier.column,
            input_dtype=self.input_dtype or earlier.input_dtype,
            input_format=self.input_format or earlier.input_format,
        )

    @cached_property
    def given_tokenizer(self) -> Tokenizer | None:
        if self.tokenizer is None or self.tokenizer == "auto":  # auto means the one that is recorded
            return None
        return find_tokenizer(self.tokenizer, self.census, self.tokenizer_regex)


def findings_for(
    manifest: Manifest,
    sources: Mapping[str, Source],
    hints: CardHints,
    earlier: Mapping[str, Findings],
    *,
    is_new_card: bool,
) -> dict[str, Findings]:
    """The findings for each config. `is_new_card` says that no card has looked for an example yet."""
    found = {}
    for config in manifest.configs:
        source, before = sources[config.name], earlier.get(config.name, Findings())
        findings = before.valid_for(config)
        if before.tokenizer and not (findings.tokenizer or config.tokenizer or hints.tokenizer):
            log.warning("Note: the data no longer fits the tokenizer %s, so the card drops it.", before.tokenizer.name)
        if not config.written_by:
            findings = replace(
                findings, column=hints.column, input_dtype=hints.input_dtype, input_format=hints.input_format
            )
        if config.column:
            findings = _with_tokenizer(findings, config, hints, source.root)
            findings = _with_eos(findings, config, hints, source.root)
        has_example = findings.example or config.example
        is_told_tokenizer = hints.tokenizer and config.column and not (config.example and config.example.text)
        if is_told_tokenizer or (not has_example and (is_new_card or not config.written_by)):
            example = _example(source, config, _decoder(source, config.tokenizer or findings.tokenizer, hints))
            findings = replace(findings, example=example, stamp=config.stamp)
        found[config.name] = findings
    return found


def _with_tokenizer(findings: Findings, config: Config, hints: CardHints, root: str) -> Findings:
    if hints.given_tokenizer is None:
        return findings
    record = hints.given_tokenizer.record
    if config.tokenizer:
        if not same_vocabulary(config.tokenizer, record):
            log.warning("Note: the config %s was made with %s, and keeps it.", config.name, config.tokenizer.name)
        return findings
    if (config.tally.largest_id or 0) > record.largest_id:
        problem = f"it holds id {config.tally.largest_id}, which is outside the vocabulary of {record.name}"
        raise DataError(root, problem, "Give the tokenizer that made the ids; `tokenbale identify` finds it.")
    return replace(findings, tokenizer=replace(record, special_text=""))


def _with_eos(findings: Findings, config: Config, hints: CardHints, root: str) -> Findings:
    if hints.eos is None:
        return findings
    record = config.tokenizer or findings.tokenizer
    eos = hints.eos if isinstance(hints.eos, int) else None
    if hints.eos == "auto":
        if record is None or record.eos is None:
            raise UsageError("--eos auto needs a tokenizer that names its EOS. Give --tokenizer, or the id itself.")
        eos = record.eos
    if config.separators.eos not in (None, eos):
        problem = f"the config {config.name!r} was written with EOS {config.separators.eos}"
        raise DataError(root, problem, "Leave out --eos.")
    if eos is not None and record and eos > record.largest_id:
        raise UsageError(f"--eos {eos} is outside the vocabulary of {record.name}, which ends at {record.largest_id}.")
    return replace(findings, eos=eos)


def _decoder(source: Source, record: TokenizerRecord | None, hints: CardHints) -> Callable[[list[int]], str] | None:
    """A function that decodes ids, or None if the tokenizer is unknown or out of reach."""
    if record is None:
        return None
    tokenizer = hints.given_tokenizer
    try:
        if source.tokenizer and not (tokenizer and same_vocabulary(tokenizer.record, record)):
            tokenizer = recorded_tokenizer(source, hints.census)
        elif tokenizer is None and record.revision:
            tokenizer = find_tokenizer(f"{record.name}@{record.revision}", None)
    except TokenbaleError as error:
        log.warning("Note: the tokenizer cannot be read (%s)", error)
        tokenizer = None
    if tokenizer is None:
        log.warning("Note: the card's example is not decoded. To decode it, run `tokenbale card` with --tokenizer.")
        return None
    decode = tokenizer.decode
    return lambda ids: str(decode(Ragged.from_lengths(np.array(ids), [len(ids)]), source.root)[0].as_py())


def _example(source: Source, config: Config, decode: Callable[[list[int]], str] | None) -> Example | None:
    """The first row of the training split, or else of the first split that has rows."""
    for split in sorted(source.splits, key=lambda name: name != "train"):
        for part in source.splits[split]:
            for table in part.batches(readable_columns(source)):
                if table.num_rows:
                    shown = [name for name in table.column_names if name not in config.sidecar_columns]
                    return example_of(table.select(shown), config.column, decode)
    return None
