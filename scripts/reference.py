"""Write docs/reference.md from the options and the verbs' docstrings: python scripts/reference.py"""

import inspect
from itertools import groupby
from pathlib import Path

import tokenbale
from tokenbale._core.options import SPECS, flag_of, help_of
from tokenbale.cli import _VERBS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
OPENING = """\
# Reference

Each verb is a command and a function of `tokenbale`. A flag is a keyword with underscores, except that `--for` is
`consumer=`. Counts may be typed as `10B`, `500M` or `1_000`, and sizes as `64MB` or `1GiB`.
`None` leaves an option at its default, so "no EOS" is `eos="none"`.

A command prints its result on stdout, with `--json` as one object, and progress on stderr if that is a terminal. A
function returns a `Report`: a mapping of that object's [keys](reports.md), which are also attributes, and whose `str`
is the summary. Errors are `DataError`, `UsageError` and `Unfinished`, all of them a `TokenbaleError`; see the
[exit codes](guarantees.md#exit-codes). [Hugging Face](hub.md) describes `tokenbale.builders`.
"""


def verb_lines(name):
    function = getattr(tokenbale, name)
    parameters = inspect.signature(function).parameters.values()
    own = [
        item.name if item.default is item.empty else f"{item.name}={item.default}"
        for item in parameters
        if item.name not in SPECS
    ]
    command = [f"tokenbale {name} {_VERBS[name].arguments.replace('-o', '-o DEST')}"] if name in _VERBS else []
    usage = ["```text", *command, f"tokenbale.{name}({', '.join(own)}, **options)", "```"]
    return [f"## {name}", "", *usage, "", inspect.getdoc(function).partition("\n\n>>>")[0], ""]


def option_lines():
    yield from ("## Options", "")
    for group, specs in groupby(SPECS.items(), lambda item: item[1].group):
        yield from (f"### {group}", "", "| Option | Meaning | Verbs |", "|---|---|---|")
        for name, spec in specs:
            flag = f"{flag_of(name)} {spec.metavar or ''}".strip().replace("|", "\\|")
            yield f"| `{flag}` | {help_of(name)} | {', '.join(spec.verbs)} |"
        yield ""


def page():
    return "\n".join([OPENING, *(line for name in (*_VERBS, "load") for line in verb_lines(name)), *option_lines()])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
