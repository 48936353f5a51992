"""Checks the phrases or ids that a user asks for, and prepares the search for them."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import pyarrow as pa

from tokenbale._base import limits
from tokenbale._base.errors import UsageError
from tokenbale._model.config import Config
from tokenbale._search.excerpts import Speller
from tokenbale._search.hits import Search
from tokenbale._search.matching import Matcher
from tokenbale._search.opening import OpenCorpus
from tokenbale._search.reading.plan import LONGEST_MATCH, Plan
from tokenbale._search.reading.rows import LARGEST_ID
from tokenbale._tokenizers.tokenizer import Tokenizer

T = TypeVar("T", bound=Hashable)


def text_search(texts: Sequence[str], corpus: OpenCorpus, limit: int) -> tuple[Search, list[int]]:
    """The search for these texts, and the number of each text's phrase. Equal texts share one."""
    layout, tokenizer, speller = corpus.layout, corpus.tokenizer, corpus.speller
    if layout.holds_text:
        speller = Speller.of_bytes()
        corpus.notes.append(f"The column {layout.column!r} holds text, so offsets count bytes and not tokens.")
    elif tokenizer is None:
        raise UsageError(
            f"{corpus.source.label} holds token ids and does not record their tokenizer. Name it with --tokenizer, "
            "or search for ids with --ids. `tokenbale identify` can find the tokenizer."
        )
    else:
        corpus.notes.extend(_loss_notes(texts, tokenizer))
    try:
        phrases, numbers = _distinct([text.encode() for text in texts])
    except UnicodeEncodeError:
        raise UsageError("TEXT is not valid UTF-8. Check the encoding of your terminal.") from None
    assert speller.token_bytes is not None
    matcher = _within_limit(Matcher.of_text(speller.token_bytes, phrases))
    # A chat template prints its markers as text, and one of them may be the tokenizer's BOS or EOS.
    is_chat = bool(corpus.source.config and corpus.source.config.chat)
    sees_own_eos = bool(_eos_text(corpus)) and _was_all_text(corpus.source.config)
    return Search(matcher, False, speller, limit, sees_separators=is_chat, sees_own_eos=sees_own_eos), numbers


def notes_on_eos(search: Search, corpus: OpenCorpus, plan: Plan) -> list[str]:
    """Warn if a phrase may end in an EOS that cannot be told from the same text at the end of a document."""
    if search.sees_separators:
        return []
    if search.sees_own_eos and all(task.layout.boundaries == "origins" for task in plan.tasks):
        return []
    eos = _eos_text(corpus)
    if not any(phrase[-1] in eos for phrase in search.matcher.phrases):
        return []
    text = eos.decode(errors="replace")
    return [f"The EOS is the ordinary text {text!r}. Where it ends a document, it was not searched."]


def _eos_text(corpus: OpenCorpus) -> bytes:
    """What the EOS spells if it is an ordinary token, such as a newline. Otherwise it is empty."""
    eos, tokenizer = corpus.layout.eos, corpus.tokenizer
    if eos is None or tokenizer is None or eos == tokenizer.record.eos or eos in tokenizer.definition.special_ids:
        return b""
    return tokenizer.token_bytes.slice(eos, eos + 1).values.tobytes() if eos < len(tokenizer.token_bytes) else b""


def _was_all_text(config: Config | None) -> bool:
    """Whether the dataset was tokenized from text alone. Ids may have come with an EOS that an earlier run added."""
    if config is None or config.text is None:
        return False
    return config.text.tokens == sum(source.tokens - (source.separators or 0) for source in config.sources)


def id_search(rows: Sequence[Sequence[int]], corpus: OpenCorpus, limit: int) -> tuple[Search, list[int]]:
    """The search for these runs of ids, and the number of each one's phrase."""
    tokenizer = corpus.tokenizer
    if corpus.layout.holds_text and tokenizer is None:
        raise UsageError(f"{corpus.source.label} holds text and no token ids. Add --tokenizer, or search for a TEXT.")
    largest = tokenizer.record.largest_id if tokenizer else LARGEST_ID
    for number, row in enumerate(rows):
        if not row:
            raise UsageError(f"Query {number} holds nothing but separators. Remove it, or search for it with --ids.")
        if min(row) < 0 or max(row) > largest:
            wrong = min(row) if min(row) < 0 else max(row)
            raise UsageError(f"There is no id {wrong} to search for. Ids run from 0 to {largest}.")
    phrases, numbers = _distinct([tuple(row) for row in rows])
    return Search(_within_limit(Matcher.of_ids(phrases)), True, corpus.speller, limit), numbers


def _distinct(items: Sequence[T]) -> tuple[list[T], list[int]]:
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(numbers), [numbers[item] for item in items]


def _within_limit(matcher: Matcher) -> Matcher:
    size = sum(map(len, matcher.phrases))
    limits.check_size(
        "--queries", "the text to look for", size, LONGEST_MATCH, "Divide the file, and search for each piece."
    )
    return matcher


def _keeps_every_byte(tokenizer: Tokenizer) -> bool:
    """True for a plain byte-level tokenizer. Unlike `lossless`, this does not need to load it, which takes a while."""
    steps = tokenizer.definition.steps("pre_tokenizer")
    if not steps or tokenizer.definition.steps("normalizer"):
        return False
    return all(step.get("type") == "ByteLevel" and not step.get("add_prefix_space") for step in steps)


def _loss_notes(texts: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    """Warn where the tokenizer may have stored a phrase in another form, such as in lower case."""
    if _keeps_every_byte(tokenizer) or tokenizer.lossless:
        return []
    note = f"{tokenizer.record.name} changes some text as it encodes it, and the search sees only what it stored."
    speller, some = Speller.of(tokenizer), texts[:1000]
    rows = tokenizer.encode(pa.array(some, pa.large_string()))
    for number, text in enumerate(some):
        stored = speller.spell(rows.slice(number, number + 1).values).decode(errors="replace").strip()
        if text.strip() and not stored:
            return [f"{note} It stores {text[:80]!r} as a space or not at all, so a search cannot find it."]
        if stored != text.strip():
            return [f"{note} It stores {text[:80]!r} as {stored[:80]!r}, so search for that form."]
    return [note]
