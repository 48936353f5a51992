"""`audit`: read a corpus once, and report what would hurt a training run."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from tokenbale._base import terminal
from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Data
from tokenbale._commands.report import Report, verb
from tokenbale._execution.starting import executor_for
from tokenbale._model.overlap import RunIndex
from tokenbale._model.parts import Source
from tokenbale._options.keywords import AuditOptions
from tokenbale._options.options import Options
from tokenbale._search.audit import findings, page
from tokenbale._search.audit.counting import Audit
from tokenbale._search.audit.facts import finding_facts, query_facts, source_facts, token_facts
from tokenbale._search.audit.findings import KINDS
from tokenbale._search.audit.run import run_audit
from tokenbale._search.audit.training import TRAINING, training_splits
from tokenbale._search.excerpts import where
from tokenbale._search.opening import open_corpus
from tokenbale._search.reading.layout import Layout
from tokenbale._search.reading.plan import Plan, plan_reading
from tokenbale._sources.ignored import ignored_facts, ignored_lines
from tokenbale._storage import storage
from tokenbale._tokenizers.queries import Queries
from tokenbale._tokenizers.tokenizer import Tokenizer

_SHOWN_TOKENS = 8
_SHOWN_CHARACTERS = 110


@verb
def audit(source: Data, **options: Unpack[AuditOptions]) -> Report:
    """Report what would hurt a training run: duplicates, leaks into held-out splits, repetition and more.

    `findings` names the kinds that occur. Each kind is a key, with its count of `documents`, examples, and the
    option that removes it. With `strict`, `ok` is False if training data overlaps a held-out split or `queries`.

    >>> audit("packed").duplicates["documents"]
    0
    """
    parsed = Options.parse("audit", options)
    _check_destinations(parsed)
    opened = open_corpus(source, parsed, needs_tokenizer=False)
    corpus, queries, tokenizer = opened.source, opened.queries, opened.tokenizer
    layout = replace(opened.layout, encoder=tokenizer)
    if layout.holds_text and tokenizer is None:
        raise UsageError(f"{corpus.label} holds text, and an audit looks at tokens. Add --tokenizer.")
    training = training_splits(corpus.splits)
    if parsed.strict and not queries and len(training) == len(corpus.splits) > 1:
        raise UsageError(
            f"--strict compares training data with held-out data, and the splits of {corpus.label} do not say which "
            f"is which: {', '.join(training)}. Name them with --split-files, or audit one with --input-split."
        )
    questions = Audit(
        speller=opened.speller,
        unknown_id=tokenizer.unknown_id if tokenizer else None,
        expects_eos=_expects_eos(corpus, layout),
        benchmark=_benchmark(queries, parsed.overlap, tokenizer) if queries else None,
        training_splits=training,
    )
    with executor_for(parsed.workers, parsed.ray) as executor:
        plan = plan_reading(corpus, layout, executor)
        tallies = run_audit(plan, questions, executor, parsed.work_dir)
    facts: dict[str, Any] = {
        "name": corpus.label,
        "splits": list(corpus.splits),
        "tokenizer": tokenizer.record.name if tokenizer else None,
        "rows": tallies.counts.rows,
        "tokens": tallies.counts.tokens,
        "documents": tallies.documents,
        "text_tokens": tallies.text_tokens,
        **finding_facts(tallies, plan, queries, parsed),
        "queries": query_facts(tallies, queries, questions.benchmark) if queries and questions.benchmark else None,
        "document_lengths": tallies.lengths.tolist(),
        **token_facts(tallies.frequencies, tokenizer),
        "sources": source_facts(tallies, plan),
        "html": parsed.html,
        "ignored": ignored_facts(corpus.ignored),
        "notes": [*opened.notes, *plan.notes, *_unchecked(plan, tokenizer, parsed)],
    }
    facts["ok"] = not (parsed.strict and any(KINDS[name].is_leak for name in facts["findings"]))
    if parsed.html:
        storage.write(storage.absolute(parsed.html), page.render(facts))
    return Report(facts, "\n".join(_summary(facts)))


def _check_destinations(options: Options) -> None:
    """Refuse before the work what would fail or do harm after it."""
    if options.work_dir and storage.is_remote(options.work_dir):
        raise UsageError("An audit keeps its scratch files on this machine. Give --work-dir a local folder.")
    if options.html is None:
        return
    path = storage.absolute(options.html)
    if os.path.isdir(path) or str(options.html).endswith("/"):
        raise UsageError(f"--html {options.html}: this is a folder. Name a file, such as audit.html.")
    if not path.lower().endswith((".html", ".htm")) and storage.stat(path):
        raise UsageError(f"--html {options.html}: this file exists and is not a web page. Name another.")


def _expects_eos(source: Source, layout: Layout) -> bool:
    """Whether a document that does not end in EOS is at fault. A chat template or BOS alone may divide them too."""
    if layout.eos is None:
        return False
    if source.config is None:
        return True
    recorded = source.config.separators
    return not (source.config.chat or (recorded.eos is None and recorded.bos is not None))


def _benchmark(queries: Queries, overlap: int, tokenizer: Tokenizer | None) -> RunIndex:
    index = queries.index(overlap, tokenizer)
    if index.too_short == len(queries):
        raise UsageError(
            f"Every text in {queries.label} has fewer than {overlap} tokens, so none could match. "
            f"They are from its column {queries.column!r}. Choose another with --query-column, or lower --overlap. "
            "`tokenbale search --queries` looks for whole texts of any length."
        )
    return index


def _unchecked(plan: Plan, tokenizer: Tokenizer | None, options: Options) -> Iterator[str]:
    """Notes on what this audit could not look at."""
    source, layout = plan.source, plan.layout
    if any(task.layout.boundaries == "separators" for task in plan.tasks):
        yield "Each piece of a document counts as a document. So most copies and leaks of long documents are missed."
    if tokenizer is None:
        yield "Without a tokenizer, examples show ids, and unknown tokens are not counted. Add --tokenizer."
    if layout.eos is None and layout.boundaries == "rows" and not layout.holds_text:
        yield "Nothing says which id ends a document, so separators were not checked. Add --eos ID."
    if options.input_split is not None:
        yield f"Only the split {options.input_split!r} was read, so it was not compared with any other split."
    training = training_splits(source.splits)
    if len(training) == len(source.splits) > 1:
        yield f"No split is named {TRAINING!r}, so the splits were not compared with each other."
    elif TRAINING not in training and len(source.splits) > 1:
        yield f"No split is named {TRAINING!r}. These counted as training data: {', '.join(training)}."


def _summary(facts: dict[str, Any]) -> Iterator[str]:
    yield findings.corpus_summary(facts)
    for name in facts["findings"]:
        finding = facts[name]
        yield f"\n{KINDS[name].title}: {findings.size_of(finding)}"
        for item in finding["examples"]:
            yield terminal.one_line(f"  {where(item)}. {findings.remark(item)}").rstrip()
            if item["text"]:
                yield f"    {terminal.one_line(item['text'][:_SHOWN_CHARACTERS])}"
        yield f"  Fix: {finding['fix']}"
    yield ""
    if facts["queries"]:
        yield findings.benchmark_summary(facts["queries"])
    if facts["padding"]["tokens"]:
        yield f"Padding: {findings.percent(facts['padding']['share'])} of the stored tokens."
    frequent = facts["frequent_tokens"][:_SHOWN_TOKENS]
    if frequent:
        shares = [f"{findings.token_name(token)} {token['share']:.1%}" for token in frequent]
        yield f"Most frequent tokens: {', '.join(shares)}"
    yield findings.vocabulary_summary(facts["vocabulary"])
    yield from ignored_lines(facts["ignored"])
    for note in facts["notes"]:
        yield f"Note: {note}"
    if facts["html"]:
        yield f"Wrote {facts['html']}."
    yield findings.verdict(facts)
