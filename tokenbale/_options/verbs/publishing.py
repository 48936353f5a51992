"""The verbs for cards and for the Hub."""

from tokenbale._options.definition import Verb

VERBS = (
    Verb(
        "card",
        "write a dataset's card again from its data",
        "DEST",
        "column input_dtype tokenizer census check revision push workers",
        ("card packed", "card packed --check", "card user/name --push"),
    ),
    Verb(
        "push",
        "publish a dataset on the Hugging Face Hub",
        "DEST USER/NAME",
        "private revision workers dry_run",
        ("push packed user/name --private",),
    ),
)
