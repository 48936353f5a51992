"""What only the publisher can tell a card: its title, licence, description and so on.

All of it is stored in the card's YAML header, where people can edit it and where the next regeneration finds it.
"""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tokenbale.cards.header import Header, fields, items, text_of

KEY = "tokenbale"  # the header key for details that the Hub has no key for
RECIPE_FILE = "recipe.yaml"

GENERATED_KEYS = ("configs", "dataset_info", "size_categories", KEY)
_OWN_KEYS = ("title", "description", "citation", "license", "language", "columns")
_COLUMN = "columns."
HUB_KEYS = (
    "annotations_creators",
    "arxiv",
    "doi",
    "extra_gated_button_content",
    "extra_gated_description",
    "extra_gated_eu_disallowed",
    "extra_gated_fields",
    "extra_gated_heading",
    "extra_gated_prompt",
    "language_bcp47",
    "language_creators",
    "language_details",
    "license_details",
    "license_link",
    "license_name",
    "multilinguality",
    "paperswithcode_id",
    "pretty_name",
    "source_datasets",
    "tags",
    "task_categories",
    "task_ids",
    "thumbnail",
    "train-eval-index",
    "viewer",
)
KNOWN_KEYS = (*_OWN_KEYS, *HUB_KEYS)  # of a recipe's `card:`


@dataclass(frozen=True)
class CardDetails:
    """What a publisher tells a card. None keeps what the card already says. An empty text or list removes it."""

    title: str | None = None
    description: str | None = None  # Markdown
    citation: str | None = None
    license: tuple[str, ...] | None = None
    language: tuple[str, ...] | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # a description for each column name
    header: Mapping[str, Any] = field(default_factory=dict)  # other keys of the Hub's card header
    recipe_file: str | None = None  # the recipe that lies beside the card
    recipe_keys: tuple[str, ...] | None = None  # the details that it set, so that the next one can take them back

    def replacing(self, earlier_keys: Collection[str]) -> "CardDetails":
        """These details of a recipe, made to remove those that an earlier recipe set and this one does not."""
        own = [key for key in _OWN_KEYS if key != "columns" and getattr(self, key) is not None]
        keys = (*own, *self.header, *(_COLUMN + name for name in self.columns))
        gone = [key for key in earlier_keys if key not in keys]
        empty: dict[str, Any] = {"title": "", "description": "", "citation": "", "license": (), "language": ()}
        if "pretty_name" in gone and self.title is not None:
            gone.remove("pretty_name")
        return replace(
            self,
            **{key: empty[key] for key in gone if key in empty},
            columns={key.removeprefix(_COLUMN): "" for key in gone if key.startswith(_COLUMN)} | dict(self.columns),
            header={key: None for key in gone if key in HUB_KEYS} | dict(self.header),
            recipe_keys=keys,
        )

    @staticmethod
    def from_mapping(values: Mapping[str, Any]) -> "CardDetails":
        """The details in a recipe's `card:`. A wrong key or value raises ValueError."""
        for key in values:
            if key in GENERATED_KEYS:
                raise ValueError(f"tokenbale writes the key {key!r} itself")
            if key not in KNOWN_KEYS:
                nearest = difflib.get_close_matches(str(key), KNOWN_KEYS, 1, cutoff=0)[0]
                raise ValueError(f"a card has no key {key!r}; the nearest is {nearest!r}")
        columns = values.get("columns") or {}
        if not isinstance(columns, Mapping):
            raise ValueError("`columns` must map each column's name to its description")
        return CardDetails(
            title=_text(values.get("title"), "title"),
            description=_text(values.get("description"), "description"),
            citation=_text(values.get("citation"), "citation"),
            license=_words(values.get("license"), "license"),
            language=_words(values.get("language"), "language"),
            columns={str(name): _text(text, f"columns: {name}") or "" for name, text in columns.items()},
            header={key: value for key, value in values.items() if key in HUB_KEYS},
        )


def _text(value: Any, key: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"`{key}` must be text; put it in quotes")
    return value


def _words(value: Any, key: str) -> tuple[str, ...] | None:
    if value is None:
        return None
    words = value if isinstance(value, list | tuple) else [value]
    texts = [_text(word, key) or "" for word in words]
    return tuple(word.strip() for text in texts for word in text.split(",") if word.strip())


def read_details(header: Header) -> CardDetails:
    """The details that a card's header holds."""
    ours = fields(header.fields.get(KEY))
    return CardDetails(
        title=text_of(header.fields.get("pretty_name")),
        description=text_of(ours.get("description")),
        citation=text_of(ours.get("citation")),
        license=tuple(filter(None, map(text_of, items(header.fields.get("license"))))),
        language=tuple(filter(None, map(text_of, items(header.fields.get("language"))))),
        columns={name: text_of(value) for name, value in fields(ours.get("columns")).items()},
        recipe_file=text_of(ours.get("recipe")),
        recipe_keys=tuple(map(text_of, items(ours.get("set_by_recipe")))),
    )


def with_details(header: Header, details: CardDetails) -> Header:
    """The header with these details written into it."""
    values: dict[str, Any] = {}
    if details.title is not None:
        values["pretty_name"] = details.title.strip() or None
    if details.license is not None:
        values["license"] = details.license[0] if len(details.license) == 1 else list(details.license) or None
    if details.language is not None:
        values["language"] = list(details.language) or None
    values |= details.header

    ours: dict[str, Any] = dict(fields(header.fields.get(KEY)))
    texts = {"description": details.description, "citation": details.citation, "recipe": details.recipe_file}
    ours |= {key: text.strip() for key, text in texts.items() if text is not None}
    if details.recipe_keys is not None:
        ours["set_by_recipe"] = list(details.recipe_keys)
    if details.columns:
        columns = {**fields(ours.get("columns")), **details.columns}
        ours["columns"] = {name: text for name, text in columns.items() if text}
    values[KEY] = {key: value for key, value in ours.items() if value} or None
    return header.with_values(values, at_top=True)
