"""Write the files that follow from the definitions of the options: python scripts/generate.py"""

import inspect
from itertools import groupby
from pathlib import Path

import tokenbale
from tokenbale._options.options import DEFINITIONS, GROUP_OF, definitions_for, flag_of, help_of
from tokenbale._options.verbs import VERBS

ROOT = Path(__file__).resolve().parents[1]
REFERENCE_OPENING = """\
# Reference

These two lines do the same:

```text
tokenbale pack corpus/ -o packed --eos 50256 --max-tokens 10B --for trl
tokenbale.pack("corpus/", "packed", eos=50256, max_tokens="10B", consumer="trl")
```

In Python, each [option](#options) is a keyword with underscores. The one exception is `--for`, which is `consumer=`.
You can type a count as `10B`, `500M` or `1_000`, and a size as `64MB` or `1GiB`. `None` leaves an option at its
default, so write `eos="none"` for no EOS.

A command prints its result on stdout, and with `--json` it prints one JSON object. A function returns a `Report`, which
has [the same keys](reports.md) as items and as attributes. `str(report)` is the text that the command prints.

The functions raise `DataError`, `UsageError` and `Unfinished`, which all derive from `TokenbaleError`. Each has its
[exit code](guarantees.md#exit-codes).
"""
KEYWORDS_OPENING = '''\
"""The keywords of each public function, for editors and type checkers. scripts/generate.py writes this file."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from tokenbale._base.locations import Data, Location
'''


def keywords():
    lines = [KEYWORDS_OPENING]
    for verb in VERBS:
        lines.append(f"\nclass {verb.title().replace('_', '')}Options(TypedDict, total=False):")
        lines += [f"    {name}: {item.kind.annotation} | None" for name, item in definitions_for(verb).items()]
        lines.append("")
    return "\n".join(lines)


def cell(text):
    """Text for a cell of a Markdown table, where a bar would end the cell."""
    return text.replace("|", "\\|")


def verb_lines(verb):
    function = getattr(tokenbale, verb.name)
    arguments = [
        item.name if item.default is item.empty else f"{item.name}={item.default!r}"
        for item in inspect.signature(function).parameters.values()
        if item.name not in definitions_for(verb.name)
    ]
    usage = [f"tokenbale.{verb.name}({', '.join(arguments)}, **options)"]
    if verb.arguments:
        usage.insert(0, f"tokenbale {verb.name} {verb.arguments.replace('-o', '-o DEST')}")
    description = inspect.getdoc(function).partition("\n\n>>>")[0]
    lines = [f"## {verb.name}", "", "```text", *usage, "```", "", description, ""]
    if verb.help:
        lines += [f"| Option | Its meaning for `{verb.name}` |", "|---|---|"]
        lines += [f"| `{flag_of(name)}` | {cell(meaning)} |" for name, meaning in verb.help.items()]
        lines.append("")
    return lines


def option_lines():
    yield from ("## Options", "")
    for group, names in groupby(DEFINITIONS, GROUP_OF.get):
        yield from (f"### {group}", "", "| Option | Meaning | Verbs |", "|---|---|---|")
        for name in names:
            flag = cell(f"{flag_of(name)} {DEFINITIONS[name].metavar or ''}".strip())
            verbs = [verb for verb in VERBS if name in definitions_for(verb)]
            yield f"| `{flag}` | {cell(help_of(name))} | {', '.join(verbs)} |"
        yield ""


def reference():
    return "\n".join(
        [REFERENCE_OPENING, *(line for verb in VERBS.values() for line in verb_lines(verb)), *option_lines()]
    )


# The keywords come first, because the functions that the reference describes import them.
GENERATED = {ROOT / "tokenbale" / "_options" / "keywords.py": keywords, ROOT / "docs" / "reference.md": reference}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        path.write_text(make(), encoding="utf-8")
