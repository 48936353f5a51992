"""The sections of a card that speak of the whole dataset. What several configs share is said once, here."""

from collections.abc import Sequence

from tokenbale._base.quantities import plural
from tokenbale._model.folder import MANIFEST
from tokenbale._storage import storage
from tokenbale.cards import census_columns, plots, template
from tokenbale.cards.column_descriptions import columns_section
from tokenbale.cards.details import RECIPE_FILE, CardDetails
from tokenbale.cards.facts import ConfigFacts, format_title, names_of, said_once, size_of
from tokenbale.cards.markdown import code, fence, paragraphs, prose, table, word_list
from tokenbale.cards.source_table import has_own_sources, short_name, source_table, sources_of
from tokenbale.cards.usage import examples, usage

_BOS_AT = {"document": "each document", "row": "each row", "both": "each document and each row"}
_TRAINED = {"assistant": "the assistant's turns", "last": "the last turn of the assistant", "all": "every token"}


def overview(
    configs: Sequence[ConfigFacts], details: CardDetails, repo_id: str | None, *, has_title: bool
) -> tuple[str, dict[str, bytes]]:
    """The top of the card, and the plots that it shows. `has_title` says that people wrote a title above it."""
    files: dict[str, bytes] = {}
    with_tokens = [item for item in configs if item.config.column]
    values = {
        "title": "" if has_title else f"# {prose(details.title or '') or _default_title(configs)}",
        "summary": _summary(configs),
        "description": paragraphs(details.description or ""),
        "configs": _configs_table(configs) if len(configs) > 1 else "",
        "usage": usage(configs, repo_id),
        "example": examples(configs),
        "columns": columns_section(configs, details.columns),
        "tokenizer": _tokenizer_section(with_tokens),
        "lengths": said_once(_originals(with_tokens), lambda item: _lengths(item, files)),
        "sources": said_once(_originals(configs), lambda item: _sources(item, files)),
    }
    return template.fill("overview", values), files


def _originals(configs: Sequence[ConfigFacts]) -> list[ConfigFacts]:
    """The configs that were not simply made from others that the card describes."""
    return [
        item for item in configs if not item.config.made_from or item.changed_parents or has_own_sources(item.config)
    ]


def _is_census(item: ConfigFacts) -> bool:
    return bool(census_columns.descriptions_for(item.config.schema.names))


def _default_title(configs: Sequence[ConfigFacts]) -> str:
    if all(map(_is_census, configs)):
        return "Tokenizer census"
    first = configs[0].config
    if not first.column:
        kind = "Table"
    elif first.chat:
        kind = "Tokenized conversations"
    else:
        kind = "Tokenized corpus"
    names = list(dict.fromkeys(storage.name(short_name(source)).partition("@")[0] for source in first.sources))
    return f"{kind} from {word_list([prose(name) for name in names])}" if 0 < len(names) <= 3 else kind


def _summary(configs: Sequence[ConfigFacts]) -> str:
    first = configs[0]
    if first.config.column:
        noun = "document" if first.holds_documents else "row"
        contents = f"**{_rounded_tokens(first.real_tokens)}** in {plural(first.tally.rows, noun)}"
        if first.padding:
            contents += ", not counting padding"
        elif first.padding is None and first.has_attention_mask:
            contents += ", including any padding"
    else:
        contents = f"**{plural(first.tally.rows, 'row')}**"
    formats = word_list(list(dict.fromkeys(format_title(item.config.format) for item in configs)))
    size = size_of(shard for item in configs for shard in item.config.shards)
    sentences = []
    if all(map(_is_census, configs)):
        sentences.append("This census describes models and the tokenizers that they use.")
    if len(configs) == 1:
        sentences.append(f"This dataset holds {contents}.")
    else:
        sentences.append(f"This dataset has {len(configs)} configs. The config {code(first.name)} holds {contents}.")
    tokenizers = {item.tokenizer.name if item.tokenizer else None for item in configs if item.config.column}
    if len(tokenizers) == 1 and first.tokenizer:
        sentences.append(f"The ids are those of the {code(first.tokenizer.name)} tokenizer.")
    sentences.append(f"The data is stored as {formats} and takes {size}.")
    return " ".join(sentences)


def _rounded_tokens(count: int) -> str:
    for word, unit in (("trillion", 10**12), ("billion", 10**9), ("million", 10**6)):
        if count >= unit:
            return f"{count / unit:,.1f} {word} tokens"
    return plural(count, "token")


def _configs_table(configs: Sequence[ConfigFacts]) -> str:
    cells = {
        "Config": [code(item.name) for item in configs],
        "A row is": [_row_kind(item) for item in configs],
        "Splits": [", ".join(map(code, item.config.splits)) for item in configs],
        "Rows:": [f"{item.tally.rows:,}" for item in configs],
    }
    is_padded = any(item.padding for item in configs)
    if any(item.config.column for item in configs):
        head = "Real tokens:" if is_padded else "Tokens:"
        cells[head] = [f"{item.real_tokens:,}" if item.config.column else "" for item in configs]
    if is_padded:
        cells["Padding:"] = ["not counted" if item.padding is None else f"{item.padding:,}" for item in configs]
    cells["Size:"] = [size_of(item.config.shards) for item in configs]
    return table(list(cells), list(zip(*cells.values(), strict=True)))


def _row_kind(item: ConfigFacts) -> str:
    config, tally = item.config, item.tally
    if _is_census(item):
        return "a model" if "author" in config.schema.names else "a tokenizer"
    if not config.column:
        return plural(len(config.schema), "column")
    if item.holds_documents:
        return "a conversation" if config.chat else "a document"
    strategy = config.recipe.get("strategy")
    length = plural(tally.longest or 0, "token")
    if tally.shortest != tally.longest:
        length = f"{tally.shortest:,} to {length}"
    return f"{length}, packed by {code(str(strategy))}" if strategy else length


def _tokenizer_section(configs: Sequence[ConfigFacts]) -> str:
    parts = [said_once(configs, _tokenizer), _statements(_originals(configs)), _separators(configs)]
    return "\n\n".join(filter(None, parts))


def _tokenizer(item: ConfigFacts) -> str:
    record = item.tokenizer
    if record is None:
        return "The tokenizer is not recorded."
    name = code(record.name)
    if record.revision:
        name += f" at revision {code(record.revision)}"
    if item.config.tokenizer:
        sentences = [f"The tokenizer is {name}."]
    else:
        sentences = [f"The publisher names the tokenizer {name}. Every id in the data is within its vocabulary."]
    sentences.append(f"Its largest id is {record.largest_id}.")
    if record.file and record.library:
        sentences.append(f"It runs on {code(record.library)}. A copy that only tokenbale reads is in `sidecars/`.")
    elif record.file:
        sentences.append("A copy of its `tokenizer.json` is in `sidecars/`.")
    hashes = f"- Hash of its definition: {code(record.hash)}\n- Hash of its vocabulary: {code(record.vocab_hash)}"
    return f"{' '.join(sentences)}\n\n{hashes}"


def _statements(configs: Sequence[ConfigFacts]) -> str:
    """Each sentence about tokenizing once. One that does not hold for every config names those that it holds for."""
    owners: dict[str, list[ConfigFacts]] = {}
    for item in configs:
        for sentence in _tokenizing(item):
            owners.setdefault(sentence, []).append(item)
    groups: dict[str, list[str]] = {}
    for sentence, members in owners.items():
        groups.setdefault("" if len(members) == len(configs) else f"For {names_of(members)}:", []).append(sentence)
    return "\n\n".join(" ".join([start, *sentences]).strip() for start, sentences in sorted(groups.items()))


def _tokenizing(item: ConfigFacts) -> list[str]:
    """What the run saw while it tokenized. Nothing is said of text that it never saw."""
    text, chat, sentences = item.config.text, item.config.chat, []
    if text and text.unknown_tokens:
        share = text.unknown_tokens / (text.tokens or 1)
        sentences.append(f"The unknown token stands for {share:.2%} of the tokens ({text.unknown_tokens:,}).")
    record = item.config.tokenizer
    if record and record.special_text:
        sentences.append(f"Special-token strings in the text were {prose(record.special_text)}.")
    if text and text.special_strings:
        sentences.append(f"The text held {plural(text.special_strings, 'special-token string')}.")
    if chat:
        sentences.append(f"Conversations were rendered with the chat template that {code(MANIFEST)} records.")
        sentences.append(f"The labels train on {_TRAINED.get(chat.train_on, code(chat.train_on))}.")
        sentences += [f"The template's {code(name)} was {code(value)}." for name, value in chat.variables.items()]
    return sentences


def _separators(configs: Sequence[ConfigFacts]) -> str:
    users: dict[tuple[str, str, str], list[ConfigFacts]] = {}
    for item in configs:
        marks = item.config.separators
        for name, value, role in (
            ("EOS", marks.eos, "ends each document"),
            ("EOS", item.findings.eos, "ends a document, according to the publisher"),
            ("BOS", marks.bos, f"starts {_BOS_AT[marks.bos_at]}"),
            ("Padding", marks.pad, "fills rows that are not full"),
        ):
            if value is not None:
                users.setdefault((name, str(value), role), []).append(item)
    if not users:
        return ""
    if all(len(members) == len(configs) for members in users.values()):
        return table(["Special token", "Id:", "Use"], list(users))
    rows = [[*row, "all" if len(members) == len(configs) else names_of(members)] for row, members in users.items()]
    return table(["Special token", "Id:", "Use", "In configs"], rows)


def _image(files: dict[str, bytes], name: str, plot: bytes, description: str) -> str:
    """The Markdown that shows a plot, which is added to `files` unless an equal one is there."""
    path = next((path for path, data in files.items() if data == plot), f"{plots.FOLDER}/{name}.svg")
    files[path] = plot
    return f"![{description}]({path})"


def _lengths(item: ConfigFacts, files: dict[str, bytes]) -> str:
    if any(item.config.document_lengths):
        histogram, noun = item.config.document_lengths, "document"
    elif item.tally.shortest != item.tally.longest and item.config.rows_are != "stream":
        histogram, noun = item.tally.histogram, "document" if item.holds_documents and item.padding == 0 else "row"
    else:
        return ""
    noun = "conversation" if item.config.chat and noun == "document" else noun
    plot = plots.lengths_plot(histogram, noun)
    return _image(files, f"lengths-{item.name}", plot, f"A bar chart of the lengths of the {noun}s")


def _sources(item: ConfigFacts, files: dict[str, bytes]) -> str:
    text = source_table(item.config)
    tokens = [(short_name(source), source.used_tokens) for source in sources_of(item.config)]
    if not text or len(tokens) < 2 or not any(count for _, count in tokens):
        return text
    image = _image(files, f"sources-{item.name}", plots.sources_plot(tokens), "A bar chart of the sources' shares")
    return f"{text}\n\n{image}"


def closing(configs: Sequence[ConfigFacts], details: CardDetails) -> str:
    """The end of the card: how to check the data, its licence and its citation."""
    licences = word_list([code(name) for name in details.license or ()])
    values = {
        "checking": _checking(configs, details),
        "license": f"The publisher releases this dataset under {licences}." if licences else "",
        "citation": fence(details.citation.expandtabs(2).splitlines(), "bibtex") if details.citation else "",
    }
    return template.fill("closing", values)


def _checking(configs: Sequence[ConfigFacts], details: CardDetails) -> str:
    points = []
    if any(item.config.column for item in configs):
        points.append(
            "A digest covers every id and the order of the rows. "
            "`tokenbale inspect` prints the same digest for any format that holds the same rows."
        )
    if any(item.config.written_by for item in configs):
        points.append(f"`tokenbale verify` checks each file against its SHA-256 in {code(MANIFEST)}.")
    if details.recipe_file:
        recipe = (
            f"[{code(RECIPE_FILE)}]({RECIPE_FILE})" if details.recipe_file == RECIPE_FILE else code(details.recipe_file)
        )
        points.append(f"The recipe {recipe} declares this dataset. With its sources, `tokenbale build` makes it again.")
    versions = [item.config.written_by for item in configs if item.config.written_by]
    versions += [f"{name} {version}" for item in configs for name, version in item.config.library_versions.items()]
    if versions:
        points.append(f"The data was written with {word_list([prose(text) for text in dict.fromkeys(versions)])}.")
    return "\n".join(f"- {point}" for point in points)
