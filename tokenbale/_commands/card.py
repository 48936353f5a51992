"""`card`: write a dataset's card again from its data."""

import difflib
import os

from typing_extensions import Unpack

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.locations import Location
from tokenbale._commands.report import Report, verb
from tokenbale._execution.executors import Threads
from tokenbale._model.folder import CARD
from tokenbale._model.manifest import Manifest
from tokenbale._options.keywords import CardOptions
from tokenbale._options.options import Options
from tokenbale._publish.commits import Change, Sender, validate_card
from tokenbale._publish.describe import Description, describe
from tokenbale._publish.examining import CardHints
from tokenbale._publish.published import Published
from tokenbale._publish.repository import Repository, named_repository
from tokenbale._storage import remote, storage
from tokenbale.cards.details import CardDetails
from tokenbale.cards.render import card_files, obsolete_files


@verb
def card(dataset: Location, **options: Unpack[CardOptions]) -> Report:
    """Write the card of a folder again, and keep what people wrote in it. The folder may be anyone's, in any format.

    The card remembers what it is told, such as `title`, `license` and `tokenizer`. For `user/name` on the Hub, the
    report holds the new card, and `push` commits it. `check` changes nothing, and gives `ok` False with a `diff` if
    the card is out of date.

    >>> card("packed", check=True).ok
    True
    """
    parsed = Options.parse("card", options)
    location = os.fspath(dataset)
    if parsed.check and parsed.push:
        raise UsageError("--check changes nothing, and --push does. Leave out one of them.")
    repository = named_repository(location, parsed.revision)
    if repository is None and (parsed.push or parsed.revision):
        raise UsageError("--push and --revision are for a dataset on the Hub. Publish a folder with `tokenbale push`.")
    found = describe(repository.url if repository else location, _hints(parsed), Threads(parsed.workers))
    details = CardDetails(
        title=parsed.title,
        license=None if options.get("license") is None else parsed.license,
        language=None if options.get("language") is None else parsed.language,
        columns=_known_columns(dict(parsed.describe), found.manifest),
    )
    repo_id = repository.name if repository else None
    path = storage.join(found.root, CARD)
    files = card_files(found.card, found.manifest, path, details, repo_id=repo_id, findings=found.findings)
    changed = {name: data for name, data in files.items() if not _holds(storage.join(found.root, name), data)}
    change = Change(texts=changed, deletions=obsolete_files(found.card, files))

    new, diff = files[CARD].decode(), _diff(found.card or "", changed)
    facts = {"ok": not (parsed.check and diff), "changed": bool(diff), "diff": diff, "card": new}
    label = repo_id or remote.public(location)
    if not diff:
        return Report(facts, f"The card of {label} is up to date.")
    if parsed.check:
        return Report(facts, f"{diff}\nThe card of {label} is out of date. Run this command without --check.")
    if repository and not parsed.push:
        return Report(facts, new)
    if repository:
        _commit(repository, found, change)
    else:
        for name, data in changed.items():
            storage.write(storage.join(found.root, name), data)
        storage.remove([storage.join(found.root, name) for name in change.deletions], up_to=found.root)
    removed = " It now names no licence." if details.license == () else ""
    return Report(facts, f"Wrote the card of {label}.{removed}")


def _hints(options: Options) -> CardHints:
    return CardHints(
        column=options.column,
        input_dtype=options.input_dtype,
        input_format=options.input_format,
        tokenizer=options.tokenizer,
        tokenizer_regex=options.tokenizer_regex,
        census=options.census,
        eos=options.eos if "eos" in options.given else None,
    )


def _known_columns(descriptions: dict[str, str], manifest: Manifest) -> dict[str, str]:
    names = list(dict.fromkeys(name for config in manifest.configs for name in config.schema.names))
    for name, text in descriptions.items():
        if text and name not in names:
            raise UsageError(f"--describe: the dataset has no column {name!r}. Its columns are: {', '.join(names)}.")
    return descriptions


def _holds(path: str, data: bytes) -> bool:
    file = storage.stat(path)
    return file is not None and file.size == len(data) and storage.read(path).to_pybytes() == data


def _diff(old: str, changed: dict[str, bytes]) -> str:
    lines = [f"{path} is missing or out of date.\n" for path in changed if path != CARD]
    if CARD in changed:
        lines += difflib.unified_diff(
            old.splitlines(True), changed[CARD].decode().splitlines(True), CARD, f"{CARD} (new)"
        )
    return "".join(lines)


def _commit(repository: Repository, found: Description, change: Change) -> None:
    repository.require_token()
    validate_card(repository, change)

    def plan(there: Published) -> Change:
        if there.root == found.root:
            return Change(texts=change.texts, deletions=[path for path in change.deletions if path in there.files])
        if all(there.has_bytes(path, data) for path, data in change.texts.items()):
            return Change()  # our commit arrived, and its answer was lost
        raise DataError(repository.name, "someone committed to it while its card was made", "Run this command again.")

    Sender(repository, "Regenerate the card with tokenbale").send(plan, Published(found.root))
