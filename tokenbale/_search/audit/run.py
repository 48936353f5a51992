"""Runs an audit over every task, and joins what they found."""

from collections import defaultdict
from functools import partial
from typing import Any

from tokenbale._execution.executors import Executor, run_all
from tokenbale._search.audit.copies import Copies, HashStore, find_copies
from tokenbale._search.audit.counting import EXAMPLES, Audit, Finding, Tallies, audit_task, example
from tokenbale._search.reading.plan import Plan
from tokenbale._search.reading.tasks import Task


def run_audit(plan: Plan, audit: Audit, executor: Executor, work_dir: str | None) -> Tallies:
    total, rows_read = Tallies(counts=plan.counts), [0] * len(plan.tasks)
    training_first = sorted(plan.source.splits, key=lambda split: split not in audit.training_splits)
    ranks = [training_first.index(task.split) for task in plan.tasks]
    with HashStore(work_dir) as store:
        for number, (tallies, records) in plan.run(executor, "Auditing", partial(audit_task, audit)):
            for finding in tallies.findings.values():
                finding.examples = [item | {"task": number} for item in finding.examples]
            total.add(tallies)
            for finding in total.findings.values():
                finding.examples = sorted(finding.examples, key=lambda item: item["task"])[:EXAMPLES]
            rows_read[number] = tallies.counts.rows
            store.add(records)
        extra, leaked = find_copies(store, ranks, len(audit.training_splits), EXAMPLES)
    first_rows = plan.first_rows(rows_read)
    total.findings |= _with_texts({"duplicates": extra, "in_several_splits": leaked}, plan, audit, executor, first_rows)
    for finding in total.findings.values():
        tasks = [item.pop("task") for item in finding.examples]
        finding.examples = [
            plan.placed(item, task, first_rows) for item, task in zip(finding.examples, tasks, strict=True)
        ]
    return total


def _with_texts(
    found: dict[str, Copies], plan: Plan, audit: Audit, executor: Executor, first_rows: list[int]
) -> dict[str, Finding]:
    """The findings about copies, with the text of their examples.

    Copies are known only after the last task, so the few tasks that hold the examples are read again.
    """
    wanted = defaultdict(list)
    for copies in found.values():
        for copy in copies.examples:
            wanted[copy.task].append(copy.number)
    tasks = [(plan.tasks[task], numbers) for task, numbers in wanted.items()]
    results = run_all(executor, "Reading examples", partial(_examples, audit), tasks, None, "rows")
    described = dict(zip(wanted, results, strict=True))
    findings = {}
    for name, copies in found.items():
        findings[name] = Finding(copies.documents, copies.tokens)
        for copy in copies.examples:
            first = {"split": plan.tasks[copy.first_task].split, "row": copy.first_row + first_rows[copy.first_task]}
            more = {"task": copy.task, "same_as": first, "copies": copy.copies}
            findings[name].examples.append(described[copy.task][copy.number] | more)
    return findings


def _examples(audit: Audit, wanted: tuple[Task, list[int]]) -> dict[int, dict[str, Any]]:
    task, numbers = wanted
    found, done = {}, 0
    for documents in task.documents(0):
        for number in numbers:
            if done <= number < done + len(documents):
                found[number] = example(audit, documents, number - done)
        done += len(documents)
        if done > max(numbers):
            break
    return found
