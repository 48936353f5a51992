"""`identify`: the tokenizer behind unlabelled ids."""

import os

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Location
from tokenbale._base.quantities import plural
from tokenbale._census.identify import SURE, TIE, Candidate, rank, take_sample
from tokenbale._commands.report import Report, verb
from tokenbale._model import columns
from tokenbale._options.keywords import IdentifyOptions
from tokenbale._options.options import Options
from tokenbale._sources.opening import open_source

_SHOWN = 5


@verb
def identify(source: Location, **options: Unpack[IdentifyOptions]) -> Report:
    """Rank the tokenizers of `census` by how well each explains a sample of the ids.

    `verdict` is "identified", "tie" or "cannot tell". `best` has the hashes that it speaks of, and `candidates` has
    the evidence, best first.

    >>> identify("corpus.bin", census="census").candidates[0]["models"]
    ['openai-community/gpt2', 'distilbert/distilgpt2']
    """
    parsed = Options.parse("identify", options)
    if parsed.census is None:
        raise UsageError("identify needs --census: a folder that `tokenbale census` wrote, or hf://datasets/USER/NAME.")
    opened = open_source(os.fspath(source), parsed.reading)
    opened.require_sound()
    if (column := columns.token_column(opened.schema, parsed.column, opened.label)) is None:
        raise UsageError(f"{opened.label}: no column is clearly token ids. Name one with --column.")
    sample = take_sample(opened, column)
    candidates, steps = rank(sample, parsed.census, parsed.workers)
    convincing = [item for item in candidates if item.convincing]
    best = [item for item in convincing if convincing[0].score - item.score <= TIE]
    verdict = "cannot tell" if not best else "tie" if best[1:] else "identified"
    tokens = sum(map(len, sample.rows))
    facts = {"verdict": verdict, "best": [item.hash for item in best], "candidates": candidates, "notes": opened.notes}
    headlines = {
        "identified": f"{opened.label} has the ids of {_named(best[0]) if best else ''}.",
        "tie": f"A tie: the ids of {opened.label} fit {' and '.join(map(_named, best))} equally.",
        "cannot tell": f"Cannot tell: no tokenizer in the census gives back {SURE:.0%} of the ids, well above chance.",
    }
    lines = [
        headlines[verdict],
        f"Tokenizers: {steps['tokenizers']:,}. Reaching id {sample.largest_id:,}: {steps['large_enough']:,}. "
        f"Distinct vocabularies: {steps['vocabularies']:,}. Scored on {plural(tokens, 'token')}: {steps['scored']:,}.",
    ]
    for item in candidates[:_SHOWN]:
        lines.append(f"  {item.score:.3f} (chance {item.chance:.3f})  {item.hash[:12]}  {_named(item)}")
        lines += (
            [f"      {item.problem}"]
            if item.problem
            else [f"      {text[:100]!r}" for text in item.samples[: 2 if item in best else 1]]
        )
    lines += [f"Note: {note}" for note in opened.notes]
    return Report(facts | {"largest_id": sample.largest_id, "sampled_tokens": tokens, "steps": steps}, "\n".join(lines))


def _named(candidate: Candidate) -> str:
    others = len(candidate.models) - 1
    return candidate.models[0] + (f" (and {plural(others, 'other model')})" if others else "")
