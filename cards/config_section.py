"""The section of a card that holds what is true of one config only."""

from collections.abc import Iterator, Mapping
from typing import Any

from tokenbale._base.limits import DEFAULT_OVERLAP
from tokenbale._base.quantities import plural
from tokenbale._model.config import Config, RepairRecord
from tokenbale._model.tally import Tally
from tokenbale.cards import template
from tokenbale.cards.facts import ConfigFacts, size_of
from tokenbale.cards.figures import ledger_lines
from tokenbale.cards.markdown import code, fence, prose, shell_word, table, word_list

_STRATEGIES = {
    "concat": "Documents are joined end to end and cut into rows, so one may continue in the next row.",
    "best-fit": "Documents are fitted into rows whole.",
    "single": "Each row holds one document, or the start of one.",
}
_TOO_LONG = {
    "split": "Only those longer than a row are split.",
    "truncate": "Those longer than a row are cut short.",
    "drop": "Those longer than a row were dropped.",
}
_HELD_OUT_BY = {"position": "at random", "content": "by a hash of their content"}


def config_section(item: ConfigFacts, *, is_only_config: bool) -> str:
    config = item.config
    values = {
        "title": "Contents" if is_only_config else f"Config {code(config.name)}",
        "summary": " ".join(filter(None, _contents(item))),
        "history": " ".join(_history(item)),
        "splits": _splits(config),
        "additions": _additions(config),
        "ledger": _ledger(config),
        "command": _command(config),
        "digest": f"Digest: `{item.tally.digest}`" if config.column else "",
    }
    return "\n\n".join(filter(None, [template.fill("config", values), item.findings.comment]))


def _contents(item: ConfigFacts) -> list[str]:
    config, tally = item.config, item.tally
    if not config.column:
        return [f"The table has {plural(tally.rows, 'row')} and {plural(len(config.schema), 'column')}."]
    sentences = []
    if config.rows_are == "stream":
        sentences.append("The files mark no document boundaries, so a row is an arbitrary stretch of the stream.")
    elif item.holds_documents:
        sentences.append("Each row is one conversation." if config.chat else "Each row is one document.")
    elif config.rows_are == "packed":
        sentences.append(_STRATEGIES.get(str(config.recipe.get("strategy")), ""))
        sentences.append(_too_long(config))
    if tally.shortest is not None and tally.shortest == tally.longest:
        sentences.append(f"Every row has {plural(tally.shortest, 'token')}.")
    elif tally.shortest is not None:
        mean = tally.tokens / tally.rows
        sentences.append(f"Rows have {tally.shortest:,} to {tally.longest:,} tokens, and {mean:,.1f} on average.")
    if tally.largest_id is not None:
        sentences.append(f"The ids run from {tally.smallest_id} to {tally.largest_id}.")
    if item.padding:
        share = item.padding / tally.tokens
        sentences.append(f"Padding takes {item.padding:,} of the {tally.tokens:,} positions ({share:.1%}).")
    elif item.padding is None and (config.written_by or item.has_attention_mask):
        sentences.append("The token counts include any padding.")
    if config.trained_tokens is not None:
        trains_padding = config.trained_tokens > item.real_tokens
        share = config.trained_tokens / ((tally.tokens if trains_padding else item.real_tokens) or 1)
        sentences.append(f"The loss is computed on {plural(config.trained_tokens, 'token')} ({share:.1%}).")
    return sentences


def _too_long(config: Config) -> str:
    # Unless it is told to, a run never splits a document that has labels.
    splits_unasked = config.recipe.get("strategy") == "best-fit" and config.trained_tokens is None
    choice = config.recipe.get("too_long", "split" if splits_unasked else None)
    return "" if config.recipe.get("strategy") == "concat" and choice == "split" else _TOO_LONG.get(str(choice), "")


def _history(item: ConfigFacts) -> list[str]:
    config, sentences = item.config, []
    current = [code(parent.config) for parent in config.made_from if parent.config not in item.changed_parents]
    if current:
        sentences.append(f"It was made from the {'config' if len(current) == 1 else 'configs'} {word_list(current)}.")
    for name in item.changed_parents:
        sentences.append(f"It was made from a version of {code(name)} that is no longer in this dataset.")
    sentences += _selection(config.recipe)
    if config.recipe.get("shuffle"):
        sentences.append(f"The source's rows were shuffled, with seed {code(str(config.recipe.get('seed', 0)))}.")
    if config.repair:
        sentences.append(_repair(config.repair))
    return sentences


def _selection(recipe: Mapping[str, Any]) -> Iterator[str]:
    """Which documents were kept, and how the splits were drawn."""
    if recipe.get("where"):
        yield f"Only documents for which {code(str(recipe['where']))} holds were kept."
    if recipe.get("dedup"):
        yield "Exact copies of a document were dropped."
    if recipe.get("decontaminate"):
        overlap = recipe.get("overlap", DEFAULT_OVERLAP)
        run = f"{overlap:,} tokens in a row" if isinstance(overlap, int) else "a run of tokens"
        yield f"Training documents that share {run} with a text in {code(str(recipe['decontaminate']))} were dropped."
    if recipe.get("drop_repetitive"):
        yield "Documents in which a few tokens repeat many times were dropped."
    if recipe.get("holdout"):
        rule = str(recipe.get("holdout_by", "position"))
        how = _HELD_OUT_BY.get(rule) or f"by a hash of their {code(rule.partition(':')[2])}"
        yield f"The held-out rows were chosen {how}, with seed {code(str(recipe.get('seed', 0)))}."


def _repair(record: RepairRecord) -> str:
    start = "**The data was recovered from damaged files.**"
    if record.lost_rows is None:
        return f"{start} An unknown number of rows was lost."
    if not (record.lost_rows or record.lost_tokens):
        return f"{start} No row was lost."
    tokens = f", with {plural(record.lost_tokens, 'token')}" if record.lost_tokens else ""
    return f"{start} It lacks {plural(record.lost_rows, 'row')} of the original{tokens}."


def _splits(config: Config) -> str:
    groups = [(code(name), list(split.shards)) for name, split in config.splits.items()]
    if len(groups) > 1:
        groups.append(("all", config.shards))
    tallies = [Tally.total(shard.tally for shard in shards) for _, shards in groups]
    cells = {"Split": [label for label, _ in groups], "Rows:": [f"{tally.rows:,}" for tally in tallies]}
    if config.column:
        head = "Tokens:" if config.separators.pad is None and not config.padding_tokens else "Tokens with padding:"
        cells[head] = [f"{tally.tokens:,}" for tally in tallies]
    cells["Files:"] = [f"{sum(len(shard.files) for shard in shards):,}" for _, shards in groups]
    cells["Size:"] = [size_of(shards) for _, shards in groups]
    return table(list(cells), list(zip(*cells.values(), strict=True)))


def _additions(config: Config) -> str:
    if not config.additions:
        return ""
    rows = [
        [str(number), word_list([code(name) for name in item.sources]), f"{item.rows:,}", f"{item.tokens:,}"]
        for number, item in enumerate(config.additions, 1)
    ]
    return f"These rows were appended later:\n\n{table(['Addition:', 'Sources', 'Rows:', 'Tokens:'], rows)}"


def _ledger(config: Config) -> str:
    if not (config.ledger and config.column):
        return ""
    text = f"Every token is accounted for:\n\n{fence(ledger_lines(config.ledger))}"
    if any(source.used_tokens < (source.training_tokens or 0) for source in config.sources):
        text += "\n\nTokens of a source that were not taken for the dataset do not count as read."
    dropped = config.ledger.dropped_documents
    if dropped:
        reasons = [f"{count:,} ({prose(reason.replace('_', ' '))})" for reason, count in dropped.items()]
        text += f"\n\nDocuments dropped: {word_list(reasons)}."
    return text


def _command(config: Config) -> str:
    if not config.command or config.built:  # a command cannot show the options of each source
        return ""
    lines = [""]
    for word in map(shell_word, config.command):
        if word.startswith("-") and len(lines[-1]) > 60:
            lines[-1] += "\\"
            lines.append("  ")
        lines[-1] += word + " "
    what = "the rows before the additions" if config.additions else "it"
    return f"This command made {what}:\n\n{fence([line.rstrip(' ') for line in lines], 'sh')}"
