"""Options that several verbs take."""

FINDING_FILES = "input_format input_config split_files input_dtype"
READING = f"{FINDING_FILES} column input_split census workers"
