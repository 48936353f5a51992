"""Tries a template on a simple conversation, so that a faulty one stops the run before any data is read."""

from tokenbale._base.errors import DataError, UsageError
from tokenbale._chat.rendering.budget import LimitReached
from tokenbale._chat.rendering.template import FIX, Refused
from tokenbale._chat.samples import ASSISTANT, SYSTEM, USER, sample, word
from tokenbale._chat.turns import TurnFinder

_EOS_WORD = "ZqeosqZ"


def require_usable(finder: TurnFinder, where: str, knows_eos: bool) -> None:
    try:
        text = _render_something(finder, where)
    except LimitReached as error:
        raise DataError(where, f"the chat template {error}", FIX) from None
    # An unknown variable prints as nothing, so every turn would silently lose its end.
    if not knows_eos and _EOS_WORD in text:
        raise UsageError(
            f"{where}: the chat template prints eos_token, but the tokenizer names no EOS token. Give --tokenizer a "
            "model folder that has tokenizer_config.json, or write the token itself into the template."
        )


def _render_something(finder: TurnFinder, where: str) -> str:
    """Return the first sample that the template prints. Some templates insist on a system message or on tools."""
    template = finder.template.with_variables({"eos_token": _EOS_WORD})
    problem = "the chat template does not print the messages"
    for shapes in ((USER, ASSISTANT), (SYSTEM, USER, ASSISTANT)):
        for has_tools in (False, True):
            conversation = sample(shapes, has_tools)
            try:
                text = template.render(finder.dialect.adapt(conversation.messages), conversation.tools).text
            except Refused as error:
                problem = f"the chat template fails on a simple conversation: {error}"
                continue
            if word(len(shapes) - 1) in text:
                return text
    raise DataError(where, problem, FIX)
