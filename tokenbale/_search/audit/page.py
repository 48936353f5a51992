"""An audit as one HTML page that needs no network and no script. Every text from the corpus is escaped."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokenbale._base import terminal
from tokenbale._base.quantities import plural
from tokenbale._search.audit import findings
from tokenbale._search.audit.findings import KINDS, percent
from tokenbale._search.excerpts import where

Facts = Mapping[str, Any]

_MOST_BARS = 12

# The plots are HTML and not SVG, so that their labels keep a readable size on a phone.
_STYLE = """
:root { color-scheme: light dark; --text: #1c2330; --soft: #596273; --page: #fff; --panel: #f3f5f8; --line: #d9dee6;
  --bar: #2f6fde; --bad: #b42318; --warn: #9a5b00; --good: #17753c; }
@media (prefers-color-scheme: dark) { :root { --text: #e6e9ef; --soft: #a3acbc; --page: #14171d; --panel: #1f242d;
  --line: #353c49; --bar: #6ba0ff; --bad: #ff8a80; --warn: #f2b557; --good: #6fd398; } }
* { box-sizing: border-box; }
body { max-width: 62rem; margin: 0 auto; padding: 1.25rem 1rem 3rem; font: 1rem/1.5 system-ui, sans-serif;
  color: var(--text); background: var(--page); overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.25rem; margin: 2rem 0 .5rem; }
h3, figcaption { font-size: 1rem; font-weight: 600; margin: 0 0 .4rem; } h3 { margin-top: 1.75rem; }
p { margin: .35rem 0; } a { color: inherit; } .soft { color: var(--soft); font-size: .9rem; }
.verdict { margin: 1rem 0; padding: .8rem 1rem; border-left: .35rem solid; background: var(--panel);
  font-size: 1.2rem; font-weight: 600; }
.bad { color: var(--bad); } .warn { color: var(--warn); } .good { color: var(--good); }
.findings { list-style: none; margin: 0 0 .75rem; padding: 0; }
.findings li { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 1.5rem; padding: .5rem 0;
  border-bottom: 1px solid var(--line); }
.findings a { font-weight: 600; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 1.5rem 3rem; }
figure { margin: 0; }
.bars { display: grid; grid-template-columns: fit-content(40%) 1fr auto; gap: .25rem .6rem; align-items: center;
  font-size: .875rem; font-variant-numeric: tabular-nums; }
.bars span { white-space: pre-wrap; } .bars .value { text-align: right; white-space: nowrap; }
.bar { height: .9rem; border-radius: 2px; background: var(--bar); }
pre, code { font: .85rem/1.45 ui-monospace, monospace; } code { white-space: nowrap; }
pre { margin: .2rem 0 .9rem; padding: .6rem .75rem; max-height: 12rem; overflow-y: auto; white-space: pre-wrap;
  background: var(--panel); border-radius: 4px; }
"""


def render(facts: Facts) -> bytes:
    title = f"Audit of {_text(facts['name'])}"
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        *_verdict(facts),
        *_plots(facts),
        *_examples(facts),
        *_notes(facts),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines).encode(errors="replace")


def _text(value: object) -> str:
    return html.escape(terminal.escape(str(value)))


def _verdict(facts: Facts) -> Iterator[str]:
    names, tone = facts["findings"], "good"
    if names:
        tone = "bad" if KINDS[names[0]].is_leak else "warn"
    yield f'<p class="verdict {tone}">{_text(findings.verdict(facts))}</p>'
    yield '<ul class="findings">'
    for name in names:
        yield f'<li><a href="#{name}">{KINDS[name].title}</a><span>{findings.size_of(facts[name])}</span></li>'
    yield "</ul>"
    yield f"<p>{_text(findings.corpus_summary(facts))}</p>"
    if facts["queries"]:
        yield f"<p>{_text(findings.benchmark_summary(facts['queries']))}</p>"
    else:
        yield "<p>It was not compared with a benchmark.</p>"
    if facts["padding"]["tokens"]:
        yield f"<p>Padding takes {percent(facts['padding']['share'])} of the stored tokens.</p>"


def _plots(facts: Facts) -> Iterator[str]:
    yield '<h2>What the corpus holds</h2>\n<div class="plots">'
    lengths = [(_range(2, bits), count) for bits, count in enumerate(facts["document_lengths"])]
    while lengths and not lengths[0][1]:
        del lengths[0]
    yield from _bars("Documents by length in tokens", [(*bar, f"{bar[1]:,}") for bar in lengths])
    frequent = facts["frequent_tokens"][:_MOST_BARS]
    bars = [(findings.token_name(token), token["count"], percent(token["share"])) for token in frequent]
    yield from _bars("The most frequent tokens", bars)
    vocabulary = facts["vocabulary"]
    bars = [
        (f"{_range(10, digits)} times", count, f"{count:,}") for digits, count in enumerate(vocabulary["histogram"])
    ]
    remark = findings.vocabulary_summary(vocabulary)
    yield from _bars("Vocabulary entries by how often they occur", bars if vocabulary["size"] else bars[1:], remark)
    sources = [(source["name"], source["tokens"]) for source in facts["sources"]]
    if len(sources) > _MOST_BARS:
        rest = sources[_MOST_BARS - 1 :]
        sources[_MOST_BARS - 1 :] = [(f"{len(rest):,} other sources", sum(tokens for _, tokens in rest))]
    total = sum(tokens for _, tokens in sources) or 1
    yield from _bars("Tokens by source", [(name[:80], tokens, percent(tokens / total)) for name, tokens in sources])
    yield "</div>"


def _range(base: int, digits: int) -> str:
    """The numbers that have so many digits in this base."""
    if digits == 0:
        return "0"
    low, high = base ** (digits - 1), base**digits - 1
    return str(low) if low == high else f"{low:,}\N{EN DASH}{high:,}"


def _bars(title: str, bars: Sequence[tuple[str, int, str]], remark: str = "") -> Iterator[str]:
    """A bar chart. Each bar has a label, a size and the text of its value."""
    largest = max((size for _, size, _ in bars), default=0)
    yield f'<figure><figcaption>{title}</figcaption>\n<div class="bars">'
    for label, size, value in bars:
        width = f"max(2px, {size / largest:.1%})" if size else "0"
        yield f'<span>{_text(label)}</span><div class="bar" style="width: {width}"></div>'
        yield f'<span class="value">{value}</span>'
    yield f'</div>\n<p class="soft">{_text(remark)}</p></figure>' if remark else "</div></figure>"


def _examples(facts: Facts) -> Iterator[str]:
    if facts["findings"]:
        yield "<h2>Findings and examples</h2>"
    for name in facts["findings"]:
        kind, finding = KINDS[name], facts[name]
        yield f'<h3 id="{name}">{kind.title}</h3>'
        yield f"<p>{findings.size_of(finding)}. {kind.meaning}</p>\n<p>{_with_code(finding['fix'])}</p>"
        for item in finding["examples"]:
            caption = f"{where(item)}: {plural(item['tokens'], 'token')}. {findings.remark(item)}"
            yield f'<p class="soft">{_text(caption)}</p>'
            if item["text"]:
                yield f'<pre dir="auto">\n{_text(item["text"])}</pre>'  # a browser drops the first line feed


def _notes(facts: Facts) -> Iterator[str]:
    notes = list(facts["notes"])
    if facts["ignored"]:
        notes.append(f"Ignored {plural(len(facts['ignored']), 'file')}, such as {facts['ignored'][0]['path']}.")
    if notes:
        yield "<h2>Notes</h2>"
    for note in notes:
        yield f"<p>{_text(note)}</p>"


def _with_code(sentence: str) -> str:
    """One of our own sentences, with its commands and options set as code."""
    pattern = r"`([^`]+)`|(--[a-z-]+(?: [A-Z]{2,}| &quot;.*?&quot;)?)"
    return re.sub(pattern, lambda match: f"<code>{match[1] or match[2]}</code>", _text(sentence))
