"""The verbs for cards and for the Hub."""

from tokenbale._options.definition import Verb

VERBS = (
    Verb(
        "card",
        "write a dataset's card again from its data",
        "DEST",
        "title license language describe column input_dtype tokenizer tokenizer_regex census eos "
        "input_format check revision push workers",
        (
            "card packed",
            "card packed --title 'Web text, packed' --license odc-by --language en",
            "card packed --check",
            "card user/name --push",
        ),
        {"eos": "the id that ends each document, for data that does not record it; auto takes the tokenizer's"},
    ),
    Verb(
        "push",
        "publish a dataset on the Hugging Face Hub",
        "DEST USER/NAME",
        "private revision card workers dry_run",
        ("push packed user/name --private", "push packed user/name --card local"),
    ),
    Verb(
        "remove",
        "delete one config of a folder or of a published dataset",
        "DEST",
        "config revision dry_run",
        ("remove data --config packed-1024 --dry-run", "remove user/name --config packed-1024"),
        {"config": "the config to delete"},
    ),
)
