"""What a config's name and the options select from a source: its rows as stored, or a plan over them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.progress import log
from tokenbale._model import columns, records
from tokenbale._model.parts import ALL_COLUMNS, Part, Source
from tokenbale._options.options import GROUP_OF, Options
from tokenbale._pipeline.output.record import notes_of
from tokenbale._pipeline.plan import check_early, make_plan
from tokenbale._pipeline.planners.jobs import Job
from tokenbale._pipeline.resolve import rules
from tokenbale._pipeline.resolve.intake import take_in
from tokenbale._pipeline.run import run_id, stages_in
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale._version import VERSION
from tokenbale.converters.shared.unify import conform

DOCUMENTS = "documents"
_PACKED = re.compile(r"packed-([1-9][0-9]{0,8})")
_PACKING = {"length", "strategy", "tail", "pad", "bos_at"}
_AS_STORED = {name for name, group in GROUP_OF.items() if group in ("Reading", "Running")}


class Shard(Protocol):
    def tables(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class _PartShard:
    part: Part
    schema: pa.Schema
    parsed_less: tuple[str, ...] | None  # for parsed text, the columns to drop

    def tables(self) -> Iterator[pa.Table]:
        for table in self.part.batches(self.schema.names if self.parsed_less is None else ALL_COLUMNS):
            if new := set(table.column_names) - {*self.schema.names, *(self.parsed_less or ())}:
                cure = f"Load it without streaming, or leave it out with drop_columns={min(new)!r}."
                raise DataError(self.part.where, f"it has a column {min(new)!r} that the first rows lack", cure)
            yield conform(table, self.schema, self.part.where)


@dataclass(frozen=True)
class _JobShard:
    job: Job
    schema: pa.Schema

    def tables(self) -> Iterator[pa.Table]:
        return (conform(output.rows, self.schema, "the packed rows") for output in self.job.outputs())


@dataclass(frozen=True)
class View:
    sources: tuple[Source, ...]
    options: Options
    verb: str | None  # None where the rows are served as they are stored
    names: tuple[str, ...]  # of the source's configs

    @staticmethod
    def of(locations: Sequence[str], name: str | None, options: Options) -> "View":
        if not locations:
            raise UsageError("Give at least one source.")
        sources = [open_source(location, options.reading) for location in locations]
        first, packs = sources[0], bool(options.given & _PACKING)
        names = tuple(dict.fromkeys([*first.configs, DOCUMENTS, "packed-1024", *first.groups]))
        if name in first.configs and not options.input_config:
            options = replace(options, input_config=name)
            sources = [open_source(location, options.reading) for location in locations]
        elif name in first.groups and len(sources) == 1:
            sources = [replace(first, splits={"train": first.groups[name]})]
        elif match := _PACKED.fullmatch(name or ""):
            if "length" in options.given and options.length != int(match[1]):
                raise UsageError(f"The config {name} has rows of {match[1]} tokens. Leave out length={options.length}.")
            options, packs = replace(options, length=int(match[1])), True
        elif name not in (None, DOCUMENTS):
            raise UsageError(
                f"{first.label} has no config {name!r}. It has {', '.join(names)}, and packed-N for any N."
            )
        elif name == DOCUMENTS and packs:
            raise UsageError(f"The config {DOCUMENTS} is not packed. Name packed-N, or leave out the packing options.")
        for source in sources:
            source.require_sound()
        is_plain = options.given <= _AS_STORED and len(sources) == 1
        return View(tuple(sources), options, "pack" if packs else None if is_plain else "convert", names)

    @property
    def fingerprint(self) -> str:
        """It changes with the files, the options, the tokenizer and the code, so a cache never serves stale rows."""
        planned = self.verb and run_id(take_in(self.verb, self.sources, self.options))
        given = [(name, getattr(self.options, name)) for name in sorted(self.options.given - {"workers", "work_dir"})]
        return records.fingerprint(VERSION, [(item.files, item.splits) for item in self.sources], given, planned)

    def shards(self, cache: str, *, streaming: bool) -> tuple[pa.Schema, dict[str, list[Shard]]]:
        source = self.sources[0]
        if self.verb or (source.parsed and not streaming):  # only a whole pass finds every column of parsed text
            return self._planned(self.verb or "convert", cache)
        dropped = [
            columns.named(source.schema, name, source.label) for name in self.options.drop_columns if not source.parsed
        ]
        dropped = dropped or list(self.options.drop_columns)
        schema = pa.schema(field for field in source.schema if field.name not in dropped)
        for field in schema:
            columns.require_readable(field, source.root)
        for note in source.notes:
            log.warning("%s", note)
        less = tuple(dropped) if source.parsed else None
        return schema, {
            name: [_PartShard(part, schema, less) for part in parts] for name, parts in source.splits.items()
        }

    def _planned(self, verb: str, cache: str) -> tuple[pa.Schema, dict[str, list[Shard]]]:
        intake = take_in(verb, self.sources, rules.settled(verb, self.options, len(self.sources)))
        check_early(intake)
        with stages_in(storage.absolute(self.options.work_dir or cache), self.fingerprint, self.options) as stages:
            plan = make_plan(intake, stages, job_size=1)
        for note in (*notes_of(intake, plan), *(f"Skipped {skip.where}: {skip.problem}." for skip in plan.skipped)):
            log.warning("%s", note)
        return plan.schema, {
            name: [_JobShard(job, plan.schema) for job in item.jobs] for name, item in plan.layouts.items()
        }
