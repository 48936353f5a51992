"""`identify`: find the tokenizer that made a dataset's ids."""

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Data
from tokenbale._base.quantities import plural
from tokenbale._census.identifying.ranking import SURE, TIE, Candidate, Sample, rank, take_sample
from tokenbale._commands.report import Report, verb
from tokenbale._model import columns
from tokenbale._options.keywords import IdentifyOptions
from tokenbale._options.options import Options
from tokenbale._sources.given import opened_source

_SHOWN = 5


@verb
def identify(source: Data, **options: Unpack[IdentifyOptions]) -> Report:
    """Rank the tokenizers of `census` by how well each explains a sample of the ids.

    `verdict` is "identified", "tie" or "cannot tell". `best` has the hash of each tokenizer that fits, and
    `candidates` has the evidence, best first.

    >>> identify("corpus.bin", census="census").candidates[0]["models"]
    ['openai-community/gpt2', 'distilbert/distilgpt2']
    """
    parsed = Options.parse("identify", options)
    if parsed.census is None:
        raise UsageError("identify needs --census: a folder that `tokenbale census` wrote, or hf://datasets/USER/NAME.")
    opened = opened_source(source, parsed)
    opened.require_sound()
    column = columns.token_column(opened.schema, parsed.column, opened.label)
    if column is None:
        raise UsageError(f"{opened.label}: no column is clearly token ids. Name one with --column.")
    sample = take_sample(opened, column)
    candidates, steps = rank(sample, parsed.census, parsed.workers)
    convincing = [item for item in candidates if item.convincing]
    best = [item for item in convincing if convincing[0].score - item.score <= TIE]
    verdict, headline = _verdict(opened.label, best)
    facts = {
        "verdict": verdict,
        "best": [item.hash for item in best],
        "candidates": candidates,
        "notes": opened.notes,
        "largest_id": sample.largest_id,
        "sampled_tokens": sum(map(len, sample.rows)),
        "steps": steps,
    }
    lines = [headline, *_narrowing(sample, steps), *_evidence(candidates, best)]
    return Report(facts, "\n".join([*lines, *(f"Note: {note}" for note in opened.notes)]))


def _verdict(label: str, best: list[Candidate]) -> tuple[str, str]:
    """Return the verdict and the sentence that says it."""
    if not best:
        return "cannot tell", (
            f"Cannot tell which tokenizer made {label}. To be named, one must give back {SURE:.0%} of the ids "
            "after decoding and encoding them, and far more than it does for shuffled ids."
        )
    if len(best) > 1:
        return "tie", f"A tie: the ids of {label} fit {' and '.join(map(_named, best))} equally."
    return "identified", f"{label} has the ids of {_named(best[0])}."


def _narrowing(sample: Sample, steps: dict[str, int]) -> list[str]:
    lines = [
        f"Of {plural(steps['tokenizers'], 'tokenizer')}, {steps['large_enough']:,} can have "
        f"id {sample.largest_id:,}, the largest in the sample."
    ]
    if steps["scored"]:
        tokens = plural(sum(map(len, sample.rows)), "token")
        lines.append(f"A sample of {tokens} was tried with {steps['scored']:,} of them, each with its own vocabulary:")
    return lines


def _evidence(candidates: list[Candidate], best: list[Candidate]) -> list[str]:
    lines = []
    for item in candidates[:_SHOWN]:
        lines.append(f"  score {item.score:.3f} (chance {item.chance:.3f})  {item.hash[:12]}  {_named(item)}")
        if item.problem:
            lines.append(f"      {item.problem}")
        shown = 2 if item in best else 1
        lines += [f"      {text[:100]!r}" for text in item.samples[:shown]]
    return lines


def _named(candidate: Candidate) -> str:
    others = len(candidate.models) - 1
    if others:
        return f"{candidate.models[0]} (and {plural(others, 'other model')})"
    return candidate.models[0]
