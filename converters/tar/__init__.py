"""JSON Lines, JSON and text inside `.tar` archives, as WebDataset and DCLM store them."""

from tokenbale.converters.base import Format
from tokenbale.converters.shared.files import claims
from tokenbale.converters.tar.reader import open_source

FORMAT = Format("tar", "tar", claims.by_extension("tar", "tgz", has_header=True), open_source)
