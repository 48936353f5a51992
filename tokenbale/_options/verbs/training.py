"""The function that reads a dataset for training."""

from tokenbale._options.definition import Verb

VERBS = (
    Verb(
        "open_rows",
        "open a dataset as rows by number and batches by step",
        None,
        "column drop_columns input_dtype input_rows eos bos pad "
        "length strategy tail bos_at seq_lengths too_long fill work_dir",
        help={
            "length": "pack documents on the fly into rows of this many tokens (default: the rows as they are stored)",
            "eos": "without `length`, the id that ends a document in packed rows from another tool",
            "pad": "without `length`, the id that fills short rows in a batch, or that pads rows from another tool",
        },
    ),
)
