"""How `inspect` and `verify` report faults."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from tokenbale._base.errors import DataError
from tokenbale._base.terminal import one_line
from tokenbale._storage import remote

_PLACE = re.compile(r"(.*?)(?:, (row|line) ([\d,]*\d)(?: .*|,.*)?)?", re.S)


def finding_facts(finding: DataError) -> dict[str, Any]:
    """A finding as a report holds it. `row` counts from 0 within the file, and `line` from 1."""
    match = _PLACE.fullmatch(finding.where)
    assert match
    place = {match[2]: int(match[3].replace(",", ""))} if match[2] else {}
    facts = {"file": remote.public(match[1]), "row": None, "line": None, **place}
    return {**facts, "problem": finding.problem, "cure": finding.cure}


def distinct(findings: Iterable[DataError]) -> list[DataError]:
    return list({(finding.where, finding.problem): finding for finding in findings}.values())


def finding_lines(findings: Iterable[DataError]) -> Iterator[str]:
    """A line for each finding. Consecutive findings with the same fix share one line for it."""
    for fix, alike in groupby(findings, lambda finding: finding.cure):
        yield from (f"{one_line(finding.where)}: {finding.problem.rstrip('.')}." for finding in alike)
        yield f"  {fix}"


def shortened(text: str, root: str) -> str:
    """`text` with the paths below `root` made relative to it."""
    return text.replace(root + "/", "") if root.strip("/") else text
