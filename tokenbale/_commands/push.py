"""`push`: a dataset onto the Hub."""

import os

from typing_extensions import Unpack

from tokenbale._base.errors import DataError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.report import Report, verb
from tokenbale._execution.executors import Threads
from tokenbale._options.keywords import PushOptions
from tokenbale._options.options import Options
from tokenbale._publish.describe import describe
from tokenbale._publish.repository import Repository
from tokenbale._publish.upload import Push
from tokenbale.cards.metadata import loadable


@verb
def push(dataset: Location, repo_id: str, **options: Unpack[PushOptions]) -> Report:
    """Publish a folder in any format on the Hugging Face Hub, in one commit, sending only what is missing there.

    >>> push("packed", "user/name", private=True).uploaded
    ['data/train-00000-of-00001-a3264bf1.parquet', 'README.md', 'tokenbale.json']
    """
    parsed = Options.parse("push", options)
    repository = Repository(repo_id.strip().removeprefix("hf://datasets/"), parsed.revision or "main")
    if not parsed.dry_run:
        repository.require_token()
    job = Push(*describe(os.fspath(dataset), parsed, Threads(parsed.workers)), repository, parsed.workers)
    job.require_within_limits()
    change, commit = (job.change(_head_if_any(repository)), None) if parsed.dry_run else job.send(parsed.private)
    size = sum(file.size for file in change.files) + sum(map(len, change.texts.values()))
    facts = {
        "repo_id": repository.name,
        "commit": commit,
        "uploaded": change.paths,
        "deleted": change.deletions,
        "bytes": size,
    }
    what = f"{plural(len(change.paths), 'file')} ({show_size(size)}) to {repository.name}, and "
    if not (change.paths or change.deletions):
        lines = [f"{repository.name} is up to date."]
    elif parsed.dry_run:
        lines = [f"Would send {what}delete {len(change.deletions):,}:"]
        lines += [*(f"  + {path}" for path in change.paths), *(f"  - {path}" for path in change.deletions)]
    else:
        lines = [f"Sent {what}deleted {len(change.deletions):,}, in commit {str(commit)[:12]}."]
    branch = "" if repository.branch == "main" else f', revision="{repository.branch}"'
    for config in () if parsed.dry_run else job.manifest.configs:
        name = "" if config.name == "default" else f', "{config.name}"'
        loads = config.name in loadable(job.manifest)
        lines.append(
            f'datasets.load_dataset("{repository.name}"{name}{branch})'
            if loads
            else f'tokenbale.load("{repository.url}"{name})'
        )
    return Report(facts | {"dry_run": parsed.dry_run}, "\n".join(lines))


def _head_if_any(repository: Repository) -> str | None:
    try:
        return repository.head()
    except DataError as error:
        if "no such dataset" in error.problem or "no revision" in error.problem:
            return None
        raise
