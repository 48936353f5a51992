"""What each finding of an audit means, and how to remove it. The terminal and the page use the same words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._base import terminal
from tokenbale._base.quantities import plural
from tokenbale._model.repetition import LONGEST_RUN, REPEATS
from tokenbale._search.audit.counting import TINY


@dataclass(frozen=True)
class Kind:
    title: str
    meaning: str
    option: str  # of `pack` and `convert`
    fix: str = "Add {} to `pack` or `convert`."
    is_leak: bool = False  # it makes an evaluation look better than it is, and fails --strict


# The worst first.
KINDS = {
    "in_several_splits": Kind(
        "Held-out documents that are also in training",
        "The model would be evaluated on text that it has seen.",
        "--dedup",
        "Add {} to `pack` or `convert`. It drops the copies in training.",
        is_leak=True,
    ),
    "contaminated": Kind(
        "Training documents that overlap the benchmark",
        "Each shares a run of tokens with one of the benchmark's texts.",
        "--decontaminate FILE",
        is_leak=True,
    ),
    "repetitive": Kind(
        "Repetitive documents",
        f"A run of 1 to {LONGEST_RUN} tokens repeats at least {REPEATS} times in a row, which can cause loss spikes.",
        "--drop-repetitive",
    ),
    "duplicates": Kind("Duplicates", "Each is an exact copy of an earlier document in its split.", "--dedup"),
    "unknown_tokens": Kind(
        "Documents with unknown tokens",
        "The tokenizer could not spell some of their text, and that text is lost.",
        "--tokenizer",
        "Tokenize the original text again, with a {} that covers it.",
    ),
    "doubled_separators": Kind(
        "Doubled separators",
        "EOS or BOS stands twice in a row. Two steps may each have added it, or a document was empty.",
        "--tokenizer",
        "Let tokenbale tokenize the original text with {}. It adds each separator once.",
    ),
    "missing_separators": Kind(
        "Documents that do not end in EOS",
        "If they are joined as they are, the model cannot see where one ends.",
        "--eos ID",
    ),
    "empty": Kind("Empty documents", "They have no tokens other than separators.", '--where "num_tokens > 0"'),
    "tiny": Kind("Tiny documents", f"They have fewer than {TINY} tokens.", f'--where "num_tokens >= {TINY}"'),
}

PADDING_FIX = "To avoid padding, pack with --strategy concat. To keep documents whole and pad little, use best-fit."


def percent(share: float) -> str:
    """A share as a percentage. A tiny share is never shown as 0."""
    return "under 0.01%" if 0 < share < 0.0001 else f"{share:.2%}"


def size_of(finding: Mapping[str, Any]) -> str:
    return f"{plural(finding['documents'], 'document')}, {percent(finding['share'])} of the tokens"


def remark(item: Mapping[str, Any]) -> str:
    """What an example equals, repeats or overlaps, if anything."""
    if "same_as" in item:
        first = item["same_as"]
        often = f" It is in that split {item['copies']:,} times." if item["copies"] > 1 else ""
        return f"Same as {first['split']}, row {first['row']}.{often}"
    if "run" in item:
        return f'It repeats "{terminal.one_line(item["run"])}".'
    if "query" in item:
        return f"Overlaps the benchmark's row {item['query']['row']} ({item['query']['split']})."
    return ""


def verdict(facts: Mapping[str, Any]) -> str:
    names = facts["findings"]
    if any(KINDS[name].is_leak for name in names):
        leaks = [("a held-out split", "in_several_splits"), ("the benchmark", "contaminated")]
        return f"The training data overlaps {' and '.join(what for what, name in leaks if name in names)}."
    if names:
        return f"Found {plural(len(names), 'kind')} of problem that could hurt a training run."
    return "Found nothing that would hurt a training run."


def benchmark_summary(queries: Mapping[str, Any]) -> str:
    text = (
        f"Of {plural(queries['texts'], 'text')} in {queries['file']}, {len(queries['matched']):,} matched the "
        f"training data in a run of {plural(queries['overlap'], 'token')}."
    )
    if queries["too_short"]:
        text += f" Texts that are shorter than that, and were not checked: {queries['too_short']:,}."
    return text


def vocabulary_summary(vocabulary: Mapping[str, Any]) -> str:
    if vocabulary["size"] is None:
        return f"The corpus uses {plural(vocabulary['used'], 'different id')}."
    return f"Vocabulary entries that never occur: {vocabulary['unused']:,} of {vocabulary['size']:,}."


def corpus_summary(facts: Mapping[str, Any]) -> str:
    text = f"{facts['name']} has {plural(facts['documents'], 'document')} and {plural(facts['tokens'], 'token')}"
    if len(facts["splits"]) > 1:
        text += f", in the splits {', '.join(facts['splits'])}"
    return f"{text}. Its tokenizer is {facts['tokenizer']}." if facts["tokenizer"] else f"{text}."


def token_name(token: Mapping[str, Any]) -> str:
    """A token's text in quotes, so that its spaces show, or else its id."""
    return f"id {token['id']}" if token["text"] is None else f'"{terminal.one_line(token["text"])}"'
