"""`card`: a dataset's card, made again from its data."""

import difflib
import os
import re

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._commands.report import Report, verb
from tokenbale._execution.executors import Threads
from tokenbale._model.manifest import CARD
from tokenbale._options.keywords import CardOptions
from tokenbale._options.options import Options
from tokenbale._publish.describe import describe
from tokenbale._storage import hub_files, remote, storage
from tokenbale.cards.render import read_card, update_card


@verb
def card(dataset: Location, **options: Unpack[CardOptions]) -> Report:
    """Write the card of a folder again, keeping what people wrote in it. The folder may be anyone's, in any format.

    For `user/name` on the Hub, the report holds the new card, and `push` commits it. `check` changes nothing, and
    gives `ok` False with a `diff` where the card is stale.

    >>> card("packed", check=True).ok
    True
    """
    parsed, location = Options.parse("card", options), os.fspath(dataset)
    hub = _on_the_hub(location, parsed)
    root, manifest = describe(str(hub) if hub else location, parsed, Threads(parsed.workers))
    path = storage.join(root, CARD)
    old = read_card(path)
    new = update_card(old, manifest, path, repo_id=hub.repo if hub else None)
    diff = "".join(difflib.unified_diff((old or "").splitlines(True), new.splitlines(True), CARD, f"{CARD} (new)"))
    facts = {"ok": not (parsed.check and diff), "changed": bool(diff), "diff": diff, "card": new}
    where = hub.repo if hub else remote.public(location)
    if not diff:
        return Report(facts, f"The card of {where} is up to date.")
    if parsed.check:
        return Report(facts, f"{diff}\nThe card of {where} is stale.")
    if hub and not parsed.push:
        return Report(facts, new)
    if hub:
        from tokenbale._publish.repository import Repository, addition

        repository = Repository(hub.repo, hub.revision or "main")
        repository.require_token()
        repository.commit(root, [addition(CARD, new.encode())], [], "Regenerate the card with tokenbale")
    else:
        storage.write(path, new.encode())
    return Report(facts, f"Wrote the card of {where}.")


def _on_the_hub(location: str, options: Options) -> hub_files.HubPath | None:
    if options.check and options.push:
        raise UsageError("--check changes nothing, and --push does. Leave out one of them.")
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", location, re.ASCII) and not os.path.exists(location)
    if not (is_name or location.startswith("hf://")):
        if options.push or options.revision:
            raise UsageError(
                "--push and --revision are for a dataset on the Hub. Publish a folder with `tokenbale push`."
            )
        return None
    place = hub_files.HubPath.parse(f"hf://datasets/{location}" if is_name else location)
    if place.path:
        raise UsageError(f"{location} is a path inside a dataset. Name the dataset as USER/NAME.")
    return hub_files.HubPath(place.repo, options.revision or place.revision, "")
