"""Options for conversations."""

from dataclasses import dataclass

from tokenbale._options.definition import option
from tokenbale._options.values import PATH, one_of


@dataclass(frozen=True)
class Chat:
    chat_template: str | None = option(
        None,
        "render conversations with the chat template in this file, model folder or Hub model "
        "(default: the tokenizer's own)",
        PATH,
        "FILE|MODEL",
    )
    train_on: str = option(
        "assistant",
        "the tokens of a conversation that are trained: every assistant turn, the last one, or all tokens",
        one_of("assistant", "last", "all"),
    )
