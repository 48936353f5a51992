"""Options that several verbs take."""

FINDING_FILES = "input_config input_dtype"
READING = f"{FINDING_FILES} column input_split census workers"
