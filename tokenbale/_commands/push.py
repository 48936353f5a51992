"""`push`: publish a dataset on the Hub."""

import os

from typing_extensions import Unpack

from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural, show_size
from tokenbale._commands.report import Report, verb
from tokenbale._execution.executors import Threads
from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale._model.manifest import Manifest
from tokenbale._options.keywords import PushOptions
from tokenbale._options.options import Options
from tokenbale._publish.commits import Change, Sender, validate_card
from tokenbale._publish.describe import describe
from tokenbale._publish.examining import CardHints
from tokenbale._publish.published import Published
from tokenbale._publish.push_plan import PushPlan
from tokenbale._publish.repository import Repository
from tokenbale.cards.metadata import loadable

_NAMED = 10


@verb
def push(dataset: Location, repo_id: str, **options: Unpack[PushOptions]) -> Report:
    """Publish a folder in any format on the Hugging Face Hub. Only what the Hub lacks is sent.

    Edits to the local card and to the Hub's are merged. If they conflict, `card="local"` or `card="hub"` chooses.

    >>> push("packed", "user/name", private=True).uploaded
    ['data/train-00000-of-00001-a3264bf1.parquet', 'README.md', 'tokenbale.json']
    """
    parsed = Options.parse("push", options)
    repository = Repository(repo_id.strip().removeprefix("hf://datasets/"), parsed.revision or "main")
    if not parsed.dry_run:
        repository.require_token()
    found = describe(os.fspath(dataset), CardHints(), Threads(parsed.workers))
    plan = PushPlan(found, repository, parsed.card)
    # A new branch will start from main.
    there = Published(repository.head_if_any() or Repository(repository.name, "main").head_if_any())
    change, commit = plan.change(there), None
    if not parsed.dry_run:
        validate_card(repository, change)
        repository.create(parsed.private)
        head = repository.head()
        message = f"Publish {', '.join(config.name for config in found.manifest.configs)} with tokenbale"
        sender = Sender(repository, message, found.root, parsed.workers)
        change, commit = sender.send(plan.change, there if there.root == head else Published(head))
        plan.remember()

    notes = [*change.notes, *_left_out_note(plan.left_out)]
    facts = {
        "repo_id": repository.name,
        "commit": commit,
        "uploaded": change.paths,
        "deleted": list(change.deletions),
        "left_out": plan.left_out,
        "bytes": change.size,
        "notes": notes,
        "dry_run": parsed.dry_run,
    }
    lines = [*_summary(change, repository, commit, dry_run=parsed.dry_run), *(f"Note: {note}" for note in notes)]
    if not parsed.dry_run:
        lines += _loading_lines(found.manifest, repository)
    return Report(facts, "\n".join(lines))


def _left_out_note(paths: list[str]) -> list[str]:
    if not paths:
        return []
    names = ", ".join(paths[:_NAMED])
    if len(paths) > _NAMED:
        names += f" and {len(paths) - _NAMED:,} more, which --json lists"
    return [f"Left out {plural(len(paths), 'file')}: {names}. To publish such a file, link to it from the card."]


def _summary(change: Change, repository: Repository, commit: str | None, *, dry_run: bool) -> list[str]:
    if not (change.paths or change.deletions):
        return [f"{repository.name} is up to date."]
    sent = f"{plural(len(change.paths), 'file')} ({show_size(change.size)}) to {repository.name}"
    deleted = plural(len(change.deletions), "file")
    if not dry_run:
        return [f"Sent {sent}, and deleted {deleted}. The last commit is {str(commit)[:12]}."]
    return [
        f"Would send {sent}, and delete {deleted}:",
        *(f"  + {path}" for path in change.paths),
        *(f"  - {path}" for path in change.deletions),
    ]


def _loading_lines(manifest: Manifest, repository: Repository) -> list[str]:
    branch = "" if repository.branch == "main" else f', revision="{repository.branch}"'
    lines, loads = ["Load it with:"], loadable(manifest)
    for config in manifest.configs:
        name = "" if config.name == DEFAULT_CONFIG else f', "{config.name}"'
        if config.name in loads:
            lines.append(f'  datasets.load_dataset("{repository.name}"{name}{branch})')
        else:
            lines.append(f'  tokenbale.load("{repository.url}"{name})')
    return lines
