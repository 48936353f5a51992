"""The table of a config's sources."""

import re

from tokenbale._base.quantities import plural
from tokenbale._model.manifest import Config, SourceRecord
from tokenbale.cards.facts import format_title
from tokenbale.cards.markdown import code, prose, table

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def has_own_sources(config: Config) -> bool:
    """Whether a config has sources other than the configs that it was made from."""
    return len(config.sources) > len(config.made_from)


def source_table(config: Config) -> str:
    sources = config.sources
    if not has_own_sources(config):
        return ""
    used = sum(source.used_tokens for source in sources)
    cells = {
        "Source": [_name(source) for source in sources],
        "Format": [format_title(source.format) for source in sources],
        "Rows:": [_count(source, source.rows) for source in sources],
    }
    remarks = []
    if any(source.tokens for source in sources):
        if all(source.separators is not None for source in sources):
            cells["Tokens read:"] = [_count(source, source.tokens - (source.separators or 0)) for source in sources]
            if any(source.separators for source in sources):
                cells["Separators added:"] = [f"{source.separators:,}" for source in sources]
        else:
            cells["Tokens with separators:"] = [_count(source, source.tokens) for source in sources]
        shares = [f"{source.used_tokens / (used or 1):.1%}" for source in sources]
        if any(source.used_tokens != source.tokens or source.training_tokens is not None for source in sources):
            cells["Tokens used:"] = [f"{source.used_tokens:,}" for source in sources]
            cells["Share:"] = shares
            cells["Epochs:"] = [_epochs(source) for source in sources]
        elif len(sources) > 1:
            cells["Share:"] = shares
    if any(source.training_tokens is not None for source in sources):
        remarks.append("Tokens used, shares and epochs are those of the training split.")
    if any(source.language for source in sources):
        cells["Language"] = [", ".join(map(code, source.language)) for source in sources]
    if any(source.license for source in sources):
        cells["Licence"] = [", ".join(map(code, source.license)) for source in sources]
        remarks.append("Each licence is the one that the source's own card states. It applies to that source.")
    dropped = [f"- Dropped from {code(source.name)}: {_dropped(source)}." for source in sources if source.dropped]
    parts = [table(list(cells), list(zip(*cells.values(), strict=True))), " ".join(remarks), "\n".join(dropped)]
    return "\n\n".join(filter(None, parts))


def short_name(source: SourceRecord) -> str:
    return source.hub_id or source.name


def _name(source: SourceRecord) -> str:
    if source.hub_id and _HUB_ID.fullmatch(source.hub_id):
        return f"[{code(source.hub_id)}](https://huggingface.co/datasets/{source.hub_id})"
    return code(source.name)


def _count(source: SourceRecord, count: int) -> str:
    return f"{count:,}" if source.is_whole else f"at least {count:,}"


def _epochs(source: SourceRecord) -> str:
    if not source.is_whole:
        return "under 1"
    return f"{source.used_tokens / (source.training_tokens or source.tokens or 1):.4g}"


def _dropped(source: SourceRecord) -> str:
    return "; ".join(
        f"{plural(item.documents, 'document')} with {plural(item.tokens, 'token')} ({prose(reason.replace('_', ' '))})"
        for reason, item in source.dropped.items()
    )
