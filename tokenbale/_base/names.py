"""Names that both the options and the stored files use."""

import re

NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # of a config or a split
DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
