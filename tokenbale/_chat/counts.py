"""What the encoder saw in the conversations, and the notes that tell the user."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ChatCounts:
    """Counts of conversations, unless stated otherwise. Those of two batches add up with `+`."""

    conversations: int = 0
    untrained: int = 0  # no token is trained
    unended: int = 0  # the last turn is trained, and the template writes no marker after it
    quoted_arguments: int = 0  # a tool call's arguments were printed as a quoted string
    left_out: dict[str, int] = field(default_factory=dict)  # by what the template did not print, such as "reasoning"
    special_strings: dict[str, int] = field(default_factory=dict)  # how often each occurs in the messages

    def __add__(self, other: "ChatCounts") -> "ChatCounts":
        return ChatCounts(
            self.conversations + other.conversations,
            self.untrained + other.untrained,
            self.unended + other.unended,
            self.quoted_arguments + other.quoted_arguments,
            dict(Counter(self.left_out) + Counter(other.left_out)),
            dict(Counter(self.special_strings) + Counter(other.special_strings)),
        )

    @staticmethod
    def total(counts: Iterable["ChatCounts"]) -> "ChatCounts":
        return sum(counts, ChatCounts())


def chat_notes(counts: ChatCounts, special_tokens: str) -> list[str]:
    """Return the notes for a run's report. `special_tokens` is the value of --special-tokens."""

    def share(number: int) -> str:
        if counts.conversations == 1:
            return "the conversation"
        return f"{number:,} of the {counts.conversations:,} conversations"

    notes = []
    if counts.untrained:
        notes.append(
            f"Nothing is trained in {share(counts.untrained)}. "
            "This happens when a conversation has no assistant turn, or switches off each turn that --train-on chooses."
        )
    for what, number in sorted(counts.left_out.items()):
        note = f"The chat template left out {what} in {share(number)}."
        if what == "reasoning":
            note += " Many templates keep only the reasoning that follows the last user message."
        notes.append(f"{note} To keep everything, give another template with --chat-template.")
    if counts.quoted_arguments:
        notes.append(
            f"The chat template printed the arguments of tool calls as quoted strings in "
            f"{share(counts.quoted_arguments)}. To train on JSON objects, store the arguments as objects, not as text."
        )
    if counts.unended:
        notes.append(
            f"The chat template writes no end-of-turn marker after the last turn, so {share(counts.unended)} "
            "will not teach the model to stop there. To add a marker, give another template with --chat-template."
        )
    if counts.special_strings:
        notes.append(_on_special_strings(counts.special_strings, special_tokens))
    return notes


def _on_special_strings(strings: dict[str, int], special_tokens: str) -> str:
    commonest = min(strings, key=lambda string: (-strings[string], string))
    total = sum(strings.values())
    if total == 1:
        found = f"A message holds the special-token string {commonest}. It was"
    else:
        found = f"The messages hold {total:,} special-token strings, such as {commonest}. Each was"
    if special_tokens == "ids":
        return f"{found} encoded as its special token, so a message can start or end a turn."
    return f"{found} encoded as plain text. To encode such strings as special tokens, add --special-tokens ids."
