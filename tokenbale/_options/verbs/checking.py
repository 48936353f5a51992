"""The verbs that describe, check and repair a dataset."""

from tokenbale._options.definition import Verb
from tokenbale._options.verbs.common import FINDING_FILES, READING

VERBS = (
    Verb(
        "inspect",
        "describe a dataset: its format, columns, counts, separators and first rows",
        "SRC",
        f"{READING} input_rows on_error tokenizer tokenizer_regex consumer eos quick row files",
        (
            "inspect corpus/",
            "inspect corpus/ --files",
            "inspect packed --row 100:108",
            "inspect corpus/ --for megatron",
        ),
        {"consumer": "check that this trainer would read the dataset correctly"},
    ),
    Verb(
        "verify",
        "check a dataset for damage, or compare it with another",
        "SRC",
        f"{READING} drop_columns input_rows tokenizer tokenizer_regex eos against quick ray",
        ("verify corpus/", "verify pairs --against corpus/"),
        {"drop_columns": "do not check or compare these columns"},
    ),
    Verb(
        "repair",
        "copy the sound rows of a damaged dataset, and list what is lost",
        "SRC -o",
        f"{FINDING_FILES} overwrite eos workers",
        ("repair broken/ -o saved", "repair corpus.bin -o saved --eos 50256 --input-dtype uint16"),
    ),
)
