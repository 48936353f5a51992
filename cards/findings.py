"""What `tokenbale card` was told or found out about a config, beyond what a manifest records.

It is kept in a comment inside the config's section, so that the next regeneration needs neither the options nor
the tokenizer again.
"""

import json
import re
from dataclasses import asdict, dataclass, replace

from tokenbale._model import records
from tokenbale._model.config import Config, Example, TokenizerRecord
from tokenbale.cards.document import Document

_COMMENT = re.compile(r"^<!-- tokenbale:findings (.*) -->\r?$", re.M)


@dataclass(frozen=True)
class Findings:
    column: str | None = None
    input_dtype: str | None = None
    input_format: str | None = None
    tokenizer: TokenizerRecord | None = None
    eos: int | None = None
    example: Example | None = None
    stamp: str | None = None  # of the data that `example` was read from

    def valid_for(self, config: Config) -> "Findings":
        """These findings without those that the config contradicts or records itself."""
        valid = self
        if self.stamp != config.stamp:
            valid = replace(valid, example=None, stamp=None)
        is_too_small = self.tokenizer is not None and (config.tally.largest_id or 0) > self.tokenizer.largest_id
        if config.tokenizer or is_too_small or not config.column:
            valid = replace(valid, tokenizer=None)
        if config.separators.eos is not None or not config.column:
            valid = replace(valid, eos=None)
        return valid

    @property
    def comment(self) -> str:
        """The line that stores these findings, or "" if there are none."""
        values = {key: value for key, value in asdict(self).items() if value is not None}
        if not values:
            return ""
        text = json.dumps(values).replace("--", "-\\u002d").replace("<", "\\u003c").replace(">", "\\u003e")
        return f"<!-- tokenbale:findings {text} -->"


def read_findings(document: Document) -> dict[str, Findings]:
    """The findings of each config that has some. A comment that someone has damaged is ignored."""
    found = {}
    for name, section in document.sections.items():
        match = _COMMENT.search(section)
        if match:
            try:
                found[name] = records.load(Findings, json.loads(match[1]))
            except (ValueError, RecursionError):
                continue
    return found
