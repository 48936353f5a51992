"""Options for how a run is carried out. They do not change what it writes."""

import re
from dataclasses import dataclass
from typing import Any

from tokenbale._options.definition import option
from tokenbale._options.values import COUNT, NUMBER, PATH, TEXT, Kind, parse_items


def _parse_task(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", "/".join(parse_items(value)).replace(" ", ""))
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("expected I/N with I from 0 to N-1, such as 0/8")
    return int(match[1]), int(match[2])


_TASK = Kind(_parse_task, "str | Sequence[int]")


@dataclass(frozen=True)
class Running:
    workers: int | None = option(None, "how many tasks run at once (default: one for each core)", COUNT, "N")
    work_dir: str | None = option(
        None,
        "a folder for scratch files, which keeps tokenized text for later runs "
        "(default: .tokenbale in the destination)",
        PATH,
        "FOLDER",
    )
    ray: str | None = option(None, "run the tasks on this Ray cluster; local starts one", TEXT, "ADDRESS")
    task: tuple[int, int] | None = option(
        None,
        "run as job I of an array of N jobs, counting from 0; it exits with 3 until the dataset is complete",
        _TASK,
        "I/N",
    )
    limit: int | None = option(None, "the most hits to show, or the most Hub models to take", NUMBER, "N")
    dry_run: bool = option(False, "print what would happen, and write nothing")
