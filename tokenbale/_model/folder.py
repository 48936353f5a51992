"""The names of the files in a dataset's folder that do not hold its rows."""

import re

MANIFEST = "tokenbale.json"
CARD = "README.md"
SIDECARS = "sidecars"
WORK = ".tokenbale"
JOURNAL = f"{WORK}/commit.json"  # exists while a commit is switching files
NOT_DATA = re.compile(r"(readme|licen[cs]e|notice)(\.md|\.txt)?|thumbs\.db|desktop\.ini", re.IGNORECASE)
