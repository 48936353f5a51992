"""The table of a config's sources."""

import re
from dataclasses import replace

from tokenbale._base.quantities import plural
from tokenbale._model.config import Config, Dropped, SourceRecord
from tokenbale.cards.facts import format_title
from tokenbale.cards.markdown import code, prose, table

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def has_own_sources(config: Config) -> bool:
    """Whether a config has more to say of its sources than that it was made from one other config."""
    return len(sources_of(config)) > min(len(config.made_from), 1)


def sources_of(config: Config) -> list[SourceRecord]:
    """The config's sources. One that was appended from again is listed once."""
    first = len(config.first_sources)
    sources: list[SourceRecord] = []
    places: dict[tuple[object, ...], list[int]] = {}  # in `sources`
    for number, source in enumerate(config.sources):
        same = places.setdefault(_identity(source), [])
        if number >= first and len(same) == 1:
            sources[same[0]] = _joined(sources[same[0]], source)
        else:
            same.append(len(sources))
            sources.append(source)
    return sources


def _identity(source: SourceRecord) -> tuple[object, ...]:
    return short_name(source), source.format, source.license, source.language


def _joined(old: SourceRecord, new: SourceRecord) -> SourceRecord:
    dropped = dict(old.dropped)
    for reason, item in new.dropped.items():
        before = dropped.get(reason, Dropped(0, 0))
        dropped[reason] = Dropped(before.documents + item.documents, before.tokens + item.tokens)
    return replace(
        old,
        rows=old.rows + new.rows,
        tokens=old.tokens + new.tokens,
        used_tokens=old.used_tokens + new.used_tokens,
        separators=None if old.separators is None or new.separators is None else old.separators + new.separators,
        dropped=dropped,
    )


def source_table(config: Config) -> str:
    sources = sources_of(config)
    if not has_own_sources(config):
        return ""
    used = sum(source.used_tokens for source in sources)
    cells = {
        "Source": [_name(source) for source in sources],
        "Format": [format_title(source.format) for source in sources],
        "Rows:": [_count(source, source.rows) for source in sources],
    }
    remarks = []
    is_filtered = any(_dropped(source) for source in sources)
    if any(source.tokens for source in sources):
        if all(source.separators is not None for source in sources):
            cells["Tokens:"] = [_count(source, source.tokens - (source.separators or 0)) for source in sources]
            if any(source.separators for source in sources) and not is_filtered:  # the count covers dropped rows too
                cells["Separators added:"] = [f"{source.separators:,}" for source in sources]
        else:
            cells["Tokens with separators:"] = [_count(source, source.tokens) for source in sources]
        shares = [f"{source.used_tokens / (used or 1):.1%}" for source in sources]
        if any(source.used_tokens != source.tokens or source.training_tokens is not None for source in sources):
            cells["Tokens used:"] = [f"{source.used_tokens:,}" for source in sources]
            cells["Share:"] = shares
            if not is_filtered or any(source.training_tokens is not None for source in sources):
                cells["Epochs:"] = [_epochs(source) for source in sources]
            if is_filtered and any(source.separators for source in sources):
                remarks.append("The tokens used include the separators that were added.")
        elif len(sources) > 1:
            cells["Share:"] = shares
    if config.padding_tokens and config.separators.pad is None:
        remarks.append("The tokens in this table include padding.")
    if any(source.training_tokens is not None for source in sources):
        remarks.append("Tokens used, shares and epochs are those of the training split.")
    if any(item.documents and not item.tokens for source in sources for item in source.dropped.values()):
        remarks.append("Documents that were dropped before they were tokenized count as rows, but add no tokens.")
    if any(source.language for source in sources):
        cells["Language"] = [", ".join(map(code, source.language)) or "not stated" for source in sources]
    if any(source.license for source in sources):
        cells["Licence"] = [", ".join(map(code, source.license)) or "not stated" for source in sources]
        remarks.append("Each licence is the one that the source's own card states. It applies to that source.")
    dropped = [f"- Dropped from {code(source.name)}: {_dropped(source)}." for source in sources if _dropped(source)]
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
    parts = []
    for reason, item in source.dropped.items():
        # Text that a condition rejects may never be tokenized, so its tokens are not known to be 0.
        tokens = f" with {plural(item.tokens, 'token')}" if item.tokens else ""
        if item.documents:
            parts.append(f"{plural(item.documents, 'document')}{tokens} ({prose(reason.replace('_', ' '))})")
    return "; ".join(parts)
