"""The text that describes one config: `template.md`, filled in with what the manifest records and nothing else."""

import json
import pkgutil
import re
from string import Template

import pyarrow as pa

from tokenbale._base.quantities import plural, show_size
from tokenbale._model import columns
from tokenbale._model.manifest import DEFAULT_CONFIG, Config, Shard
from tokenbale._model.tally import Tally
from tokenbale.cards.features import type_name
from tokenbale.cards.figures import histogram_lines, ledger_lines
from tokenbale.cards.markdown import code, fence, prose, shell_word, table
from tokenbale.cards.metadata import is_left_alone, left_out
from tokenbale.converters import formats

HERE = "."
_STRATEGIES = {
    "concat": "Documents are joined end to end and cut into rows, so one may continue in the next row.",
    "best-fit": "Documents are fitted into rows whole; only those longer than a row are split.",
    "single": "Each row holds one document, or the start of one.",
}
_BOS_AT = {"document": "each document", "row": "each row", "both": "each document and each row"}


def describe(config: Config, loads: bool, location: str) -> str:
    """`loads` says that plain `load_dataset` opens the config; `location` is what the snippet passes to it."""
    tally = config.tally
    values = {
        "title": _title(config),
        "summary": _summary(config, tally),
        "usage": _usage(config, loads, location),
        "usage_notes": _usage_notes(config, loads),
        "splits": _splits(config),
        "columns": table(["Column", "Type", "Holds"], [_column(config, field) for field in config.schema]),
        "lengths": _lengths(tally),
        "tokenizer": _tokenizer(config, tally),
        "separators": _separators(config),
        "sources": _sources(config),
        "ledger": fence(ledger_lines(config.ledger)) if config.ledger and config.column else "",
        "notes": "\n".join(f"- {prose(note)}" for note in config.notes),
        "checking": _checking(config, tally),
        "command": _command(config),
    }
    template = (pkgutil.get_data("tokenbale.cards", "template.md") or b"").decode().replace("\r\n", "\n")
    parts = []
    for part in re.split(r"\n(?=### )", template):
        blocks = [filled for block in part.strip().split("\n\n") if (filled := Template(block).substitute(values))]
        parts += blocks if len(blocks) > 1 else []  # a heading alone is left out
    return "\n\n".join(parts)


def _title(config: Config) -> str:
    kinds = {"packed": "Packed token rows", "documents": "Tokenized documents", "stream": "Token stream"}
    kind = kinds.get(config.rows_are or "", "Token rows") if config.column else "Table"
    return kind if config.name == DEFAULT_CONFIG else f"{kind}: {code(config.name)}"


def _format(name: str) -> str:
    return formats.get(name).title if name in formats.readable() else prose(name)


def _size(shards: list[Shard] | tuple[Shard, ...]) -> str:
    return show_size(sum(file.size for shard in shards for file in shard.files))


def _summary(config: Config, tally: Tally) -> str:
    stored = f"stored as {_format(config.format)} ({_size(config.shards)})"
    if not config.column:
        return f"**{plural(tally.rows, 'row')}** of {plural(len(config.schema), 'column')}, {stored}."
    rows = plural(tally.rows, "document" if config.rows_are == "documents" else "row")
    each = f" of {plural(tally.longest, 'token')}" if tally.longest and tally.shortest == tally.longest else ""
    sentences = [f"**{plural(tally.tokens, 'token')}** in {rows}{each}, {stored}."]
    if config.tokenizer:
        sentences.append(f"The ids are those of the {code(config.tokenizer.name)} tokenizer.")
    if config.rows_are == "stream":
        sentences.append("The files mark no document boundaries, so a row is an arbitrary stretch of the stream.")
    if config.rows_are == "packed":
        sentences.append(_STRATEGIES.get(str(config.recipe.get("strategy")), ""))
    if config.recipe.get("shuffle"):
        sentences.append(f"The source's rows were shuffled, with seed {code(str(config.recipe.get('seed', 0)))}.")
    return " ".join(filter(None, sentences))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _usage(config: Config, loads: bool, location: str) -> str:
    filled = [name for name, split in config.splits.items() if split.tally.rows]
    if not filled:
        return ""
    name = "" if config.name == DEFAULT_CONFIG else f", name={_literal(config.name)}"
    arguments = f"path{name}, split={_literal('train' if 'train' in filled else filled[0])}"
    # A script that ends soon after `load_dataset` has streamed Parquet may abort as it exits: see docs/hub.md.
    arguments += "" if loads else ", streaming=True"
    lines = ["from datasets import load_dataset" if loads else "import tokenbale", ""]
    if location == HERE:
        lines.insert(0, "import os")  # load_dataset cannot take "." for a path
        lines.append("path = os.getcwd()  # this folder" + (", or its name on the Hub" if loads else ""))
    else:
        lines.append(f"path = {_literal(location if loads else f'hf://datasets/{location}')}")
    lines.append(f"dataset = {'load_dataset' if loads else 'tokenbale.load'}({arguments})")
    if config.column:
        tally = config.tally
        shape = f"an array of shape (8, {tally.longest})" if tally.shortest == tally.longest else "an array a row"
        lines.append('for batch in dataset.with_format("numpy").iter(batch_size=8):')
        lines.append(f"    tokens = batch[{_literal(config.column)}]  # {shape}")
        lines.append("    break")
    else:
        lines.append("row = next(iter(dataset))")
    return fence(lines, "python")


def _usage_notes(config: Config, loads: bool) -> str:
    if is_left_alone(config):
        return "Plain `load_dataset` may give other rows or types for these files than those described here."
    if not loads:
        return "Plain `load_dataset` cannot open these files. `tokenbale.load` reads them as they are."
    skipped = ", ".join(map(code, left_out(config)))
    return "Add `streaming=True` to start at once, without a copy on disk." + (
        f" `datasets` has no type for {skipped}, which it skips: use pyarrow for that." if skipped else ""
    )


def _splits(config: Config) -> str:
    groups = [(code(name), split.shards) for name, split in config.splits.items()]
    groups += [("all", tuple(config.shards))] if len(groups) > 1 else []
    rows = []
    for label, shards in groups:
        tally = Tally.total(shard.tally for shard in shards)
        tokens = [f"{tally.tokens:,}"] if config.column else []
        rows.append([label, f"{tally.rows:,}", *tokens, f"{sum(len(s.files) for s in shards):,}", _size(shards)])
    return table(["Split", "Rows:", *(["Tokens:"] if config.column else []), "Files:", "Size:"], rows)


def _column(config: Config, field: pa.Field) -> list[str]:
    facts = []
    if field.name == config.column:
        facts.append("token ids")
    elif field.name == columns.SEQ_LENGTHS and config.rows_are == "packed":
        facts.append("the length of each document in the row, without padding")
    if end := columns.mark(field, columns.SPAN_END):
        facts.append(f"spans, with the end {prose(end)}")
    if columns.mark(field, columns.JSON_TEXT):
        facts.append("JSON values")
    if field.name in config.sidecar_columns:
        facts.append("kept in a sidecar that only tokenbale reads")
    return [code(field.name), code(type_name(field.type)), "; ".join(facts)]


def _lengths(tally: Tally) -> str:
    if not tally.histogram or tally.shortest is None:
        return ""
    if tally.shortest == tally.longest:
        words = f"Every row has {plural(tally.shortest, 'token')}."
    else:
        words = (
            f"Rows have {tally.shortest:,} to {tally.longest:,} tokens, {tally.tokens / tally.rows:,.1f} on average."
        )
    return f"{words}\n\n{fence(histogram_lines(tally))}"


def _tokenizer(config: Config, tally: Tally) -> str:
    if not config.column:
        return ""
    facts = ["The tokenizer is not recorded."]
    if record := config.tokenizer:
        revision = f" at revision {code(record.revision)}" if record.revision else ""
        copy = f", copied to {code(record.file.path)}" if record.file else ""
        facts = [
            f"Tokenizer: {code(record.name)}{revision}{copy}; its largest id is {record.largest_id}.",
            f"`hash`: {code(record.hash)}",
            f"`vocab_hash`: {code(record.vocab_hash)}",
        ]
        facts += [f"Special-token strings in the text: {prose(record.special_text)}"] if record.special_text else []
    if tally.largest_id is not None:
        facts.append(f"The ids in the data run from {tally.smallest_id} to {tally.largest_id}.")
    return "\n".join(f"- {fact}" for fact in facts)


def _separators(config: Config) -> str:
    marks = config.separators
    rows = [
        ("EOS", marks.eos, "ends each document"),
        ("BOS", marks.bos, f"starts {_BOS_AT[marks.bos_at]}"),
        ("Padding", marks.pad, "fills rows that are not full"),
    ]
    known = [[name, str(value), role] for name, value, role in rows if value is not None]
    if known:
        return table(["Separator", "Id:", "Place"], known)
    return "No separators are recorded." if config.column else ""


def _sources(config: Config) -> str:
    counted = any(source.tokens for source in config.sources)
    used, rows = sum(source.used_tokens for source in config.sources), []
    for source in config.sources:
        share, least = source.used_tokens / (used or 1), "" if source.is_whole else "at least "
        ratio = source.used_tokens / (source.training_tokens or source.tokens or 1)
        epochs = f"{ratio:.4g}" if source.is_whole else "under 1"
        counts = [f"{least}{source.tokens:,}", f"{source.used_tokens:,}", f"{share:.1%}", epochs] if counted else []
        rows.append([code(source.name), _format(source.format), f"{least}{source.rows:,}", *counts])
    heads = ["Source", "Format", "Rows:", *(["Tokens:", "Tokens used:", "Share:", "Epochs:"] if counted else [])]
    is_drawn = any(source.training_tokens is not None for source in config.sources)
    remark = "\n\nTokens used, shares and epochs are those of the training split." * is_drawn
    return table(heads, rows) + remark if rows else ""


def _checking(config: Config, tally: Tally) -> str:
    sentences = []
    if config.column:
        sentences.append(
            f"The digest is `{tally.digest}`. It covers every id and the order of the rows, and "
            "`tokenbale inspect` prints the same one for any format that holds them."
        )
    if config.written_by:
        sentences.append("`tokenbale verify` checks each file against its SHA-256 in `tokenbale.json`.")
    return " ".join(sentences)


def _command(config: Config) -> str:
    if not config.command:
        return ""
    lines = [""]
    for word in map(shell_word, config.command):
        if word.startswith("-") and len(lines[-1]) > 60:
            lines[-1:] = [lines[-1] + "\\", "  "]
        lines[-1] += word + " "
    by = f", with {prose(config.written_by)}" if config.written_by else ""
    return f"This command made it{by}:\n\n{fence([line.rstrip(' ') for line in lines], 'sh')}"
