"""The part of a card that shows how to load a row and decode it, and what such a row looks like."""

import json
import re
import textwrap
from collections.abc import Sequence

from tokenbale._model.config import DEFAULT_CONFIG
from tokenbale.cards.facts import ConfigFacts, said_once
from tokenbale.cards.markdown import code, fence, shell_word, word_list
from tokenbale.cards.metadata import is_left_alone, left_out

_REPO_IN_SNIPPET = re.compile(r'^path = "(?:hf://datasets/)?([\w.-]+/[\w.-]+)"\r?\ndataset = ', re.M | re.ASCII)
_IDS_SHOWN = 12
_LINE_WIDTH = 88


def repo_named_in(sections: str) -> str | None:
    """The Hub repository that an earlier card's snippet loads."""
    match = _REPO_IN_SNIPPET.search(sections)
    return match[1] if match else None


def usage(configs: Sequence[ConfigFacts], repo_id: str | None) -> str:
    """Snippets for the first config that has rows. Without `repo_id`, they load the current folder."""
    filled = [item for item in configs if item.shown_split]
    if not filled:
        return ""
    first, others = filled[0], filled[1:]
    parts = [_loading(first, repo_id)]
    if others:
        parts.append(f"To load another config, set `name` to {word_list([code(item.name) for item in others], 'or')}.")
    parts += [said_once(filled, _loading_advice), _decoding(first, repo_id)]
    return "\n\n".join(filter(None, parts))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _loading(item: ConfigFacts, repo_id: str | None) -> str:
    arguments = ["path"]
    if item.name != DEFAULT_CONFIG:
        arguments.append(f"name={_literal(item.name)}")
    arguments.append(f"split={_literal(item.shown_split or '')}")
    # A script that ends soon after `load_dataset` has streamed Parquet may abort as it exits: see docs/loading.md.
    if item.loads:
        lines, function = ["from datasets import load_dataset", ""], "load_dataset"
    else:
        lines, function = ["import tokenbale", ""], "tokenbale.load"
        arguments.append("streaming=True")
    if repo_id is None:  # load_dataset cannot take "." for a path
        lines = ["import os", *lines, "path = os.getcwd()  # this folder"]
    else:
        lines.append(f"path = {_literal(repo_id if item.loads else f'hf://datasets/{repo_id}')}")
    lines.append(f"dataset = {function}({', '.join(arguments)})")
    if item.config.column is None:
        return fence([*lines, "row = next(iter(dataset))"], "python")
    shape = "one array for each row"
    if item.tally.shortest == item.tally.longest:
        shape = f"up to 8 rows of {item.tally.longest} ids"
    lines.append('batch = next(dataset.with_format("numpy").iter(batch_size=8))')
    lines.append(f"tokens = batch[{_literal(item.config.column)}]  # {shape}")
    return fence(lines, "python")


def _loading_advice(item: ConfigFacts) -> str:
    if is_left_alone(item.config):
        return "Plain `load_dataset` may give other rows or types for these files than those described here."
    if not item.loads:
        return "Plain `load_dataset` cannot open these files. `tokenbale.load` reads them as they are."
    advice = "Add `streaming=True` to start at once, without a copy on disk."
    skipped = left_out(item.config)
    if skipped:
        advice += f" `datasets` has no type for {word_list([code(name) for name in skipped])}: read that with pyarrow."
    return advice


def _decoding(item: ConfigFacts, repo_id: str | None) -> str:
    record = item.tokenizer
    if record is None or item.config.column is None:
        return ""
    if record.library:
        return _decoding_command(item, repo_id) if record.file else ""
    lines = ["from huggingface_hub import hf_hub_download", "from tokenizers import Tokenizer", ""]
    if record.revision:
        lines.append(f"revision = {_literal(record.revision)}")
        file = f'hf_hub_download({_literal(record.name)}, "tokenizer.json", revision=revision)'
    elif record.file and repo_id:
        file = f'hf_hub_download({_literal(repo_id)}, {_literal(record.file.path)}, repo_type="dataset")'
    elif record.file:
        lines, file = lines[1:], _literal(record.file.path)
    else:
        return ""
    lines += [
        f"file = {file}",
        "tokenizer = Tokenizer.from_file(file)",
        'if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later',
        "    tokenizer = tokenizer.compile()",
        "text = tokenizer.decode(tokens[0].tolist(), skip_special_tokens=False)",
    ]
    return f"To turn a row back into text:\n\n{fence(lines, 'python')}"


def _decoding_command(item: ConfigFacts, repo_id: str | None) -> str:
    """How to decode with a tokenizer that the tokenizers library cannot load, such as a SentencePiece model."""
    words = ["tokenbale", "inspect", f"hf://datasets/{repo_id}" if repo_id else ".", "--row", "0"]
    if item.name != DEFAULT_CONFIG:
        words += ["--input-config", item.name]
    return f"To see a row as text:\n\n{fence([' '.join(map(shell_word, words))], 'sh')}"


def examples(configs: Sequence[ConfigFacts]) -> str:
    """One example for the configs that hold tokens, and one for each other table."""
    known = [item for item in configs if item.example]
    shown = [item for item in known if item.config.column][:1] + [item for item in known if not item.config.column]
    return "\n\n".join(_example(item, names_config=len(configs) > 1) for item in shown)


def _example(item: ConfigFacts, *, names_config: bool) -> str:
    example, column = item.example, item.config.column
    if example is None:
        return ""
    values = dict(example.values)
    if column:
        ids = [str(number) for number in example.ids[:_IDS_SHOWN]]
        if len(example.ids) > _IDS_SHOWN:
            ids.append("...")
        values[column] = f"[{', '.join(ids)}]"
    lines = [f"{name}: {values[name]}" for name in item.config.schema.names if name in values]
    place = f"the {code(item.shown_split or '')} split"
    if names_config:
        place += f" of {code(item.name)}"
    text = f"This is the first row of {place}, with long values shortened:\n\n{fence(lines)}"
    if example.text:
        decoded = fence(
            [part for line in example.text.split("\n") for part in textwrap.wrap(line, _LINE_WIDTH) or [""]]
        )
        text += f"\n\nIts first {len(example.ids)} tokens decode to:\n\n{decoded}"
    return text
