"""Folders that hold one corpus more than once: as versions, as stages of a pipeline, or beside a sample or a copy."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product

from tokenbale._base.errors import DataError
from tokenbale._storage import storage
from tokenbale.converters.shared.files.file_names import some

_BUILT_BY_DATASETS = re.compile(r"(.*/)?[0-9a-f]{16,}/[^/]*\.arrow")
# The folders of datatrove's own examples. Its files are named for their task, as `00000.jsonl.gz` is.
_STAGE = re.compile(r"((?:.*/)?(output|intermediate|deduped_output|final_output))/(?:.*/)?\d{5}\.[^/]*")
_COPY_MARK = re.compile(r"( ?\(\d+\)|( -)? copy( \d+)?)(?=\.[^/]*$)", re.I)


def refuse_several_versions(root: str, paths: Collection[str]) -> None:
    """Stop at a cache or a work folder that holds one dataset several times. `paths` are relative to `root`."""
    for what, folders in _versions(paths):
        if len(folders) > 1:
            problem = f"it holds {len(folders)} {what}: {some(sorted(folders))}"
            raise DataError(root, problem, "Give the folder of the one that you want.")


def _versions(paths: Collection[str]) -> Iterator[tuple[str, set[str]]]:
    if any(path.startswith(("blobs/", "refs/")) for path in paths):
        snapshots = {"/".join(path.split("/")[:2]) for path in paths if path.startswith("snapshots/")}
        yield "versions of a dataset in the Hub's cache", snapshots
    builds = defaultdict(set)
    for match in filter(None, map(_BUILT_BY_DATASETS.fullmatch, paths)):
        folder = storage.parent(match[0])
        if f"{folder}/dataset_info.json" in paths and f"{folder}/state.json" not in paths:
            builds[match[1]].add(folder)
    for folders in builds.values():
        yield "versions of a dataset in the cache of `datasets`", folders
    stages = {match[2]: match[1] for match in map(_STAGE.fullmatch, paths) if match}
    yield "stages of a datatrove pipeline, which repeat one another's documents", set(stages.values())
    merged = {storage.parent(path) for path in paths if re.fullmatch(r"000_(?!.*shuffled).*\.ds", storage.name(path))}
    unmerged = {storage.parent(path) for path in paths if path.endswith("shuffled.ds")}
    for before, after in product(unmerged, merged):
        if storage.parent(before) == storage.parent(after) and "merge" in storage.name(after):
            yield "stages of a datatrove pipeline, which repeat one another's tokens", {before, after}


def notes_on_repeats(paths: Collection[str]) -> Iterator[str]:
    """Name the data files whose names suggest that other files hold their rows too."""
    samples = {path for path in paths if path.lower().startswith(("sample/", "samples/"))}
    copies = {path for path in paths if _COPY_MARK.search(path) and _COPY_MARK.sub("", path) in paths}
    suspects = copies | samples if len(samples) < len(paths) else copies
    if suspects:
        yield (
            f"These files are read, although their names suggest a sample or a copy of the others: "
            f"{some(sorted(suspects))}. To leave them out, give a sub-folder or a glob as the source."
        )
