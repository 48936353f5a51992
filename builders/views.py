"""What a config's name and the options select from a source: its rows as stored, or a plan over them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenbale._base.errors import UsageError
from tokenbale._base.progress import log
from tokenbale._model import columns, records
from tokenbale._model.parts import Source
from tokenbale._options.options import GROUP_OF, Options
from tokenbale._options.verbs.writing import PACKING
from tokenbale._pipeline.in_memory import plan_to_read
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.resolve.run_spec import resolve
from tokenbale._pipeline.resolve.sources import require_known_columns
from tokenbale._pipeline.scan.other_columns import nearest
from tokenbale._pipeline.spec import RunSpec
from tokenbale._sources.ignored import ignored_facts, ignored_lines
from tokenbale._sources.opening import open_sources
from tokenbale._storage import hub_files
from tokenbale._version import VERSION
from tokenbale.builders.shards import PlannedShard, Shard, StoredShard
from tokenbale.converters.shared.tables.unify import with_mixed_ids_as_text, without_maps

DOCUMENTS = "documents"
_PACKED = re.compile(r"packed-([1-9][0-9]{0,8})")
# With only these options, the rows are served as they are stored.
_AS_STORED = {"revision", *(name for name, group in GROUP_OF.items() if group in ("Reading", "Running"))}

Splits = dict[str, list[Shard]]


@dataclass(frozen=True)
class View:
    name: str
    names: tuple[str, ...]  # of all the source's configs
    sources: tuple[Source, ...]
    options: Options
    spec: RunSpec | None  # None where the rows are served as they are stored

    @staticmethod
    def of(given: Sequence[str | Source], name: str | None, options: Options) -> "View":
        if not given:
            raise UsageError("Give at least one source.")
        sources = _opened(given, options)
        first = sources[0]
        packs = bool(options.given & set(PACKING.split()))
        names = tuple(dict.fromkeys([*first.configs, DOCUMENTS, "packed-1024", *first.groups]))
        packed = _PACKED.fullmatch(name or "")
        if name in first.configs and not options.input_config:
            options = replace(options, input_config=name)
            sources = _opened(given, options)
        elif name in first.groups and len(sources) == 1:
            sources = [replace(first, splits={"train": first.groups[name]})]
        elif packed:
            if "length" in options.given and options.length != int(packed[1]):
                raise UsageError(
                    f"The config {name} has rows of {packed[1]} tokens. Leave out length={options.length}."
                )
            options = replace(options, length=int(packed[1]))
            packs = True
        elif name not in (None, DOCUMENTS):
            raise UsageError(
                f"{first.label} has no config {name!r}. It has {', '.join(names)}, and packed-N for any N."
            )
        elif name == DOCUMENTS and packs:
            raise UsageError(f"The config {DOCUMENTS} is not packed. Name packed-N, or leave out the packing options.")
        for source in sources:
            source.require_sound()
        spec = None
        if packs or len(sources) > 1 or not options.given <= _AS_STORED:
            spec = resolve(Request("pack" if packs else "convert", sources, options), is_stored=False)
        name = name or (f"packed-{options.length}" if packs else DOCUMENTS)
        return View(name, names, tuple(sources), options, spec)

    @property
    def fingerprint(self) -> str:
        """The key of the `datasets` cache. It changes with the files, the options, the tokenizer and the release."""
        given = [(name, getattr(self.options, name)) for name in sorted(self.options.given - {"workers", "work_dir"})]
        files = [(item.files, item.splits) for item in self.sources]
        return records.fingerprint(VERSION, files, given, self.spec.identity if self.spec else None)

    def shards(self, cache: str, *, streaming: bool) -> tuple[pa.Schema, Splits]:
        for line in ignored_lines(ignored_facts(entry for source in self.sources for entry in source.ignored)):
            log.warning("%s", line)
        if self.spec:
            return _planned(self.spec, cache)
        source = self.sources[0]
        needs_whole_pass = source.parsed and not streaming  # only that finds every column of a text file
        if needs_whole_pass or self.options.given & {"column", "input_rows"}:
            spec = resolve(Request("convert", self.sources, self.options), is_stored=False)  # refuses wrong options
            if needs_whole_pass:
                return _planned(spec, cache)
        return self._as_stored(source)

    def _as_stored(self, source: Source) -> tuple[pa.Schema, Splits]:
        require_known_columns(self.options.drop_columns, [source])
        unwanted = frozenset(self.options.unwanted)
        kept = [field for field in source.schema if field.name.casefold() not in unwanted]
        if not kept:
            raise UsageError("drop_columns leaves no column to load.")
        for field in kept:
            columns.require_readable(field, source.root)
        for note in source.notes:
            log.warning("%s", note)
        if source.parsed:
            for name in sorted(unwanted - {name.casefold() for name in source.schema.names}):
                advice = nearest(name, source.schema.names)
                log.warning("drop_columns names %r, but the first rows have no such column. %s", name, advice)
        schema = _loadable(with_mixed_ids_as_text(pa.schema(kept)))
        splits: Splits = {
            name: [StoredShard(part, schema, source.parsed, unwanted) for part in parts]
            for name, parts in source.splits.items()
        }
        return schema, splits


def _opened(given: Sequence[str | Source], options: Options) -> list[Source]:
    locations = [item for item in given if isinstance(item, str)]
    if options.revision and not locations:
        raise UsageError("revision is for a dataset on the Hub, and the source is a Python object. Leave it out.")
    if options.revision:
        locations = [hub_files.at_revision(location, options.revision) for location in locations]
    opened = iter(open_sources(locations, options.reading))
    return [next(opened) if isinstance(item, str) else item for item in given]


def _planned(spec: RunSpec, cache: str) -> tuple[pa.Schema, Splits]:
    plan = plan_to_read(spec, cache)
    schema = _loadable(plan.schema)
    return schema, {name: [PlannedShard(job, schema) for job in split.jobs] for name, split in plan.splits.items()}


def _loadable(schema: pa.Schema) -> pa.Schema:
    """`datasets` has no type for a map."""
    return pa.schema(field.with_type(without_maps(field.type)) for field in schema)
