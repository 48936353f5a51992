"""A manifest as a dataset card. In an existing card, only tokenbale's own keys and marked sections change."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from tokenbale._base import limits
from tokenbale._model.folder import CARD
from tokenbale._model.manifest import Manifest
from tokenbale.cards import metadata, plots
from tokenbale.cards.config_section import config_section
from tokenbale.cards.details import CardDetails, read_details, with_details
from tokenbale.cards.document import (
    CLOSING,
    OVERVIEW,
    Document,
    assemble,
    marked,
    parse_card,
    read_card,
    with_sections,
    without_sections,
)
from tokenbale.cards.facts import ConfigFacts
from tokenbale.cards.findings import Findings, read_findings
from tokenbale.cards.overview import closing, overview
from tokenbale.cards.usage import repo_named_in

__all__ = ["card_files", "check_card", "is_generated", "obsolete_files", "read_card", "update_card", "without_config"]

_TITLE = re.compile(r"^(# |<h1\b|=+\s*$)", re.M)


def card_files(
    existing: str | None,
    manifest: Manifest,
    where: str,
    details: CardDetails | None = None,
    *,
    repo_id: str | None = None,
    findings: Mapping[str, Findings] | None = None,
) -> dict[str, bytes]:
    """The plots and then the card for `manifest`, by path. `existing` is the card so far, and `where` its path.

    `details` and `findings` add to those that the card already holds. The snippets name `repo_id`, or else the
    repository that they named before.
    """
    if not manifest.configs:
        return {CARD: (existing or "").encode()}
    document = parse_card(existing or "", where)
    header = with_details(document.header, details) if details else document.header
    details = read_details(header)
    findings = {**read_findings(document), **(findings or {})}
    loadable, outdated = metadata.loadable(manifest), manifest.outdated()
    configs = [
        ConfigFacts(
            config,
            findings.get(config.name, Findings()).valid_for(config),
            config.name in loadable,
            outdated.get(config.name, ()),
        )
        for config in manifest.configs
    ]
    repo_id = repo_id or repo_named_in("".join(document.sections.values()))
    top, files = overview(configs, details, repo_id, has_title=_has_title(document))
    sections = {OVERVIEW: top}
    sections |= {item.name: config_section(item, is_only_config=len(configs) == 1) for item in configs}
    sections[CLOSING] = closing(configs, details)
    body = with_sections(document, {name: marked(name, text) for name, text in sections.items()})
    card = assemble(metadata.updated_header(header, manifest, where), body, document.newline)
    limits.check_size(where, "the new card", len(card), limits.YAML_BYTES, "Write fewer files: raise --shard-size.")
    return files | {CARD: card.encode()}


def update_card(existing: str | None, manifest: Manifest, where: str) -> str:
    """The text of the card that `card_files` gives."""
    return card_files(existing, manifest, where)[CARD].decode()


def _has_title(document: Document) -> bool:
    """Whether people wrote a title above the generated text."""
    return bool(_TITLE.search(document.pieces[0].text))


def is_generated(path: str) -> bool:
    """Whether `card_files` may write to this path, and so may replace what is there."""
    return path == CARD or bool(plots.PATH.fullmatch(path))


def obsolete_files(existing: str | None, files: Mapping[str, bytes]) -> list[str]:
    """The plots that the existing card shows and the new one in `files` does not."""
    return sorted(set(plots.PATH.findall(existing or "")) - set(plots.PATH.findall(files[CARD].decode())))


def check_card(path: str) -> None:
    """Refuse a card that could not be updated, before any work is done for it."""
    metadata.entries(parse_card(read_card(path) or "", path).header, "configs", path)


def without_config(card: str, name: str, remaining: Collection[str], where: str) -> str:
    """The card without one config's section and header entries. `remaining` names the configs that we describe."""
    document = parse_card(card, where)
    document = without_sections(document, {name} if remaining else {name, OVERVIEW, CLOSING})
    document = replace(document, header=metadata.without_entries(document.header, name, where))
    return assemble(document.header.text, with_sections(document, {}), document.newline)
