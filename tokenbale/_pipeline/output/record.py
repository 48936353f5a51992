"""From the plan and the jobs' receipts to the manifest's record of a config."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tokenbale._base.errors import DataError
from tokenbale._model.config import Config, Example, Parent, Split, encode_schema
from tokenbale._model.parts import Source
from tokenbale._model.ragged import Ragged
from tokenbale._model.tally import added_histograms, total_if_known
from tokenbale._model.training_counts import TrainingCounts
from tokenbale._pipeline import inputs
from tokenbale._pipeline.output.appending import appended
from tokenbale._pipeline.output.staging import Staging
from tokenbale._pipeline.output.write import Written
from tokenbale._pipeline.plan import Plan
from tokenbale._pipeline.spec import RunSpec
from tokenbale._storage import storage
from tokenbale._version import VERSION


def read_in_full(spec: RunSpec, plan: Plan) -> dict[int, Source]:
    """The sources whose files were read to their end, by position. The manifest records a hash of each such file."""
    return {
        number: item.source
        for number, item in enumerate(spec.sources)
        if plan.sources[number].is_whole and item.location and item.source.files
    }


def written_config(
    spec: RunSpec, plan: Plan, results: Mapping[str, Sequence[Written]], contents: inputs.Contents, staging: Staging
) -> Config:
    """The record of what this run wrote. It stages the sidecars that no job has written."""
    every = [result for items in results.values() for result in items]
    ledger = plan.ledger([result.added for result in every], [result.dropped for result in every])
    record = spec.tokenizer_record
    stored = set(plan.writer.schema.names)
    if record and spec.tokenizer and record.revision is None and not spec.earlier:
        record = replace(
            record, file=staging.add(staging.sidecar_path("copy", record.hash, ".tokenizer"), spec.tokenizer.data)
        )
    sources = list(plan.sources)
    input_files = []
    for number, source in read_in_full(spec, plan).items():
        sources[number] = replace(sources[number], digest=inputs.digest_of(source, contents))
        training = inputs.training_paths(source)
        for file in inputs.data_files(source):
            root = _root_of(source, file, staging)
            input_files.append(inputs.input_file(file, root, contents[file], in_train=file.path in training))
    for item in spec.sources:
        input_files += inputs.object_inputs(item.source)
    config = Config(
        name=staging.destination.config,
        format=spec.output.format,
        arrow_schema=encode_schema(plan.schema),
        column=spec.column,
        splits=_splits(spec, plan, results, staging),
        sidecar_columns=tuple(name for name in plan.schema.names if name not in stored),
        rows_are=plan.rows_are,
        separators=plan.separators,
        tokenizer=record,
        sources=tuple(sources),
        ledger=ledger,
        recipe=spec.recipe,
        command=spec.command,
        notes=plan.notes,
        written_by=f"tokenbale {VERSION}",
        made_from=_parents(spec, staging),
        library_versions=spec.library_versions,
        text=plan.text,
        chat=spec.chat_record,
        trained_tokens=total_if_known([result.trained for result in every if result.shards]),
        document_lengths=added_histograms(*(result.document_lengths for result in every)),
        inputs=tuple(input_files),
        hashes=tuple(
            staging.add_sidecar("documents", storage.read(file.path).to_pybytes(), ".hashes") for file in plan.hashes
        ),
        benchmark_digest=spec.benchmark_digest,
        example=_decoded(spec, next((result.example for result in every if result.example), None)),
    )
    if config.tally.tokens != ledger.written:
        problem = f"the ledger gives {ledger.written:,} tokens, and the files hold {config.tally.tokens:,}"
        raise DataError(
            staging.destination.folder, problem, "Nothing was published. Please report this as a fault in tokenbale."
        )
    config = spec.planner.describe(config, staging.add_sidecar)
    return _with_masked_padding(config, [result.padding for result in every if result.shards])


def _with_masked_padding(config: Config, counts: Sequence[int | None]) -> Config:
    """The config with the padding that an attention mask marks, unless tokenbale added the padding itself."""
    padding = total_if_known(counts)
    if padding is None or config.separators.pad is not None:
        return config
    return replace(config, padding_tokens=padding)


def whole_config(
    spec: RunSpec, plan: Plan, written: Config, results: Mapping[str, Sequence[Written]], staging: Staging
) -> Config:
    """The config as it is published: joined to the one that it appends to, and with its index files."""
    config = appended(spec.earlier.config, written) if spec.earlier else written
    notes = [*config.notes, *plan.writer.caveats(config)]
    indexes = plan.writer.indexes(config)
    trainer = spec.output.trainer
    if trainer:
        is_default = staging.destination.manifest.with_config(config).configs[0].name == config.name
        counts = TrainingCounts.total(result.training for items in results.values() for result in items)
        notes += trainer.warnings(config, counts, is_default_config=is_default)
        indexes |= trainer.files(config)
    return replace(config, notes=tuple(notes), indexes=tuple(staging.add(path, data) for path, data in indexes.items()))


def _splits(spec: RunSpec, plan: Plan, results: Mapping[str, Sequence[Written]], staging: Staging) -> dict[str, Split]:
    before = spec.earlier.config.splits if spec.earlier else {}
    is_alone = list(before | plan.splits) == ["train"]
    splits = {}
    for name, items in results.items():
        split = staging.split(plan.writer, name, items, before.get(name, Split(())), is_alone)
        if split.shards:
            splits[name] = replace(split, tail_padding=plan.splits[name].tail_padding)
    return splits


def _root_of(source: Source, file: storage.File, staging: Staging) -> str:
    """The outermost folder whose name is recorded with a file. The destination's name is not, as copies have others."""
    is_parent = source.root == staging.destination.folder
    return storage.parent(file.path) if is_parent else source.root


def _parents(spec: RunSpec, staging: Staging) -> tuple[Parent, ...]:
    """The configs of the same folder that the run read."""
    destination = staging.destination
    folder = storage.resolve(staging.destination.folder)
    sources = (source.source for source in spec.sources if source.location)
    names = [source.config.name for source in sources if source.config and storage.resolve(source.root) == folder]
    return tuple(Parent(config.name, config.stamp) for config in destination.manifest.configs if config.name in names)


def _decoded(spec: RunSpec, example: Example | None) -> Example | None:
    if example is None or not example.ids:
        return example
    if spec.tokenizer:
        ids = Ragged.from_lengths(np.array(example.ids), [len(example.ids)])
        try:
            return replace(example, text=spec.tokenizer.decode(ids, "the first row")[0].as_py())
        except DataError:
            return example  # such as a separator in a gap of the vocabulary
    # The tokenizer is only recorded, and is not fetched for this. A source's example may have the same ids.
    configs = (source.source.config for source in spec.sources)
    for config in configs:
        if config and config.example and config.example.ids == example.ids:
            return replace(example, text=config.example.text)
    return example
