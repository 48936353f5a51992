"""Results as Markdown, and as the figures in docs/benchmarks.md."""

import os
import platform
import re
import subprocess
from pathlib import Path

from chart import draw
from environments import ROOT, ensure

PAGE = ROOT / "docs" / "benchmarks.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
OLD_RELEASE = "0.1.0"
LIBRARIES = ("numpy", "pyarrow", "zstandard", "tokenizers", "datasets")


def describe_machine():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    code = f"from importlib.metadata import version; print(*(f'{{n}} {{version(n)}}' for n in {LIBRARIES}), sep=', ')"
    versions = subprocess.check_output([ensure("test"), "-c", code], text=True).strip()
    processor = model[1] if model else platform.machine()
    return f"two cores of {processor}, {memory:.0f} GiB; Python {platform.python_version()}, {versions}"


def markdown(results):
    lines = ["| Target | Wanted | Measured | |", "|---|---|--:|---|"]
    for target in (target for result in results for target in result["targets"]):
        verdict = "met" if target["met"] else "**missed**"
        lines.append(f"| {target['what']} | {target['wanted']} | {target['measured']} | {verdict} |")
    lines += ["", "| Job | Command | Wall s | Range | CPU s | Peak MB |", "|---|---|--:|--:|--:|--:|"]
    for group in (group for result in results for group in result["groups"]):
        for number, run in enumerate(group["runs"]):
            each = run["each_wall_seconds"]
            spread = f"{min(each):.1f}-{max(each):.1f} in {len(each)}" if len(each) > 1 else "one run"
            figures = f"{run['wall_seconds']:.1f} | {spread} | {run['cpu_seconds']:.1f} | {run['peak_bytes'] / 1e6:.0f}"
            lines.append(f"| {'' if number else group['title']} | `{run['label']}` | {figures} |")
    machines = sorted({result["machine"] for result in results})
    return "\n".join([*lines, "", *(f"Measured on {machine}." for machine in machines), ""])


def _beside_peers(result):
    """The result without its comparisons with an old release, since the manual describes only today's product."""
    groups = [
        {**group, "runs": [run for run in group["runs"] if OLD_RELEASE not in run["label"]]}
        for group in result["groups"]
    ]
    targets = [target for target in result["targets"] if OLD_RELEASE not in target["what"]]
    return {**result, "groups": groups, "targets": targets}


def publish(results):
    results = [_beside_peers(result) for result in results]
    PAGE.with_suffix(".svg").write_text(draw(results), encoding="utf-8")
    figures = f"![Wall seconds of tokenbale beside each baseline](benchmarks.svg)\n\n{markdown(results)}"
    PAGE.write_text(FIGURES.sub(lambda _: figures, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
