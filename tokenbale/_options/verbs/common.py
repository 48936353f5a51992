"""Options that several verbs take."""

FINDING_FILES = "input_format input_config split_files input_dtype"
READING = f"{FINDING_FILES} column input_split census workers"

# What `--help` says of each word in a verb's `arguments`.
ARGUMENTS = {
    "SRC": "a file, folder, glob, .bin/.idx prefix or URL, in any format",
    "DEST": "the dataset's folder; `card` and `remove` also take user/name on the Hub",
    "RECIPE": "the YAML file that declares the configs and the card",
    "TEXT": "the phrase to look for, unless you give --ids or --queries",
    "USER/NAME": "the dataset's repository on the Hub",
    "TOKENIZER": "a Hub id, a tokenizer file or its folder, or tiktoken:NAME",
    "MODEL_OR_PATH": "a Hub id, a tokenizer file, a folder of tokenizers, or a text file that lists these",
}
