"""`verify --against`: pair the configs of two datasets, and compare each pair."""

from collections.abc import Sequence
from dataclasses import replace

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._checks.reading.dataset import Dataset, DatasetHints
from tokenbale._checks.verify.compare import compare
from tokenbale._checks.verify.faults import CheckResult
from tokenbale._execution.executors import Executor
from tokenbale._sources.opening import open_source


def compare_configs(
    datasets: Sequence[Dataset], names: Sequence[str | None], location: str, options: ReadOptions, executor: Executor
) -> CheckResult:
    """Compare each config with the one of the same name at `location`.

    If our first config has no such partner, it is compared with the other dataset's default config.
    """
    result, split = CheckResult([], None, None), options.input_split
    options = replace(options, input_config=None, input_split=None)
    try:
        default = _open_other(location, options)
        for number, (dataset, name) in enumerate(zip(datasets, names, strict=True)):
            if name in default.source.configs[1:]:
                other = _open_other(location, replace(options, input_config=name))
            elif number == 0 or name in default.source.configs:
                other = default
            else:
                fix = "To compare one config, name it with --input-config."
                result.findings.append(DataError(default.source.root, f"it lacks the config {name!r}", fix))
                continue
            if split is not None and split in other.source.splits:
                other = replace(other, source=replace(other.source, splits={split: other.source.splits[split]}))
            result.findings += other.source.problems
            if dataset.source.problems or other.source.problems:
                result.notes.append("The rows were not compared, because files are missing or damaged.")
                continue
            findings, notes = compare(dataset, other, executor)
            result.findings += findings
            result.notes += notes
    except DataError as error:
        result.findings.append(error)
    return result


def _open_other(location: str, options: ReadOptions) -> Dataset:
    """Open the other dataset. If it lacks the column that `--column` names, its own token column is used."""
    try:
        other = Dataset(open_source(location, options), DatasetHints(column=options.column))
        _ = other.column  # raises UsageError if there is no such column
    except UsageError:
        if options.column is None:
            raise
        return _open_other(location, replace(options, column=None))
    return other
