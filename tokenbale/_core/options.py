"""Every option, defined once for the command and for the functions. This module imports nothing heavy."""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tokenbale._core.errors import UsageError
from tokenbale._core.quantities import parse_count, parse_size

FORMATS = ("parquet", "mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl")
CONSUMERS = ("llm-foundry", "modernbert", "megatron", "fast-llm", "nanotron", "saelens", "trl")
NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # of a config or a split
_RESERVED = re.compile(r"data|sidecars|.*\.(md|json|yaml)", re.I)  # a folder of this name could meet one of our files
DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("expected a name or a path")
    return str(os.fspath(value))


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected True or False")
    return value


def _items(value: Any) -> tuple[str, ...]:
    """Items from `a,b`, from a repeated flag, or from a Python sequence."""
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(item.strip() for entry in values for item in str(entry).split(",") if item.strip())


def _positive(parse: Callable[[Any], int]) -> Callable[[Any], int]:
    def parse_positive(value: Any) -> int:
        if (number := parse(value)) < 1:
            raise ValueError("expected a number above 0")
        return number

    return parse_positive


def _id(value: Any) -> int:
    if not re.fullmatch(r"\d[\d_]{0,17}", str(value).strip(), re.ASCII):
        raise ValueError("expected a token id, such as 50256")
    return int(str(value).replace("_", ""))


def _separator(value: Any) -> int | str:
    word = str(value).strip().lower()
    try:
        return word if word in ("auto", "none") else _id(value)
    except ValueError:
        raise ValueError("expected auto, none or a token id, such as 50256") from None


def _config_name(value: Any) -> str:
    if not NAME.fullmatch(_text(value)) or _RESERVED.fullmatch(value):
        raise ValueError("expected letters, digits, '.', '_' and '-', other than 'data', 'sidecars' or a file's name")
    return str(value)


def _fraction(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def _holdout(value: Any) -> tuple[tuple[str, float], ...]:
    items = [f"{name}={share}" for name, share in value.items()] if isinstance(value, Mapping) else _items(value)
    pairs = [re.fullmatch(r"(\w{1,100})\s*=\s*(\S+)", item, re.ASCII) for item in items]
    shares = {pair[1]: _fraction(pair[2]) for pair in pairs if pair}
    if len(shares) != len(pairs) or {"train", "all", "sidecars"} & shares.keys():
        raise ValueError("expected NAME=FRACTION, such as validation=0.001, each name once and not 'train' or 'all'")
    if not all(share > 0 for share in shares.values()) or sum(shares.values()) >= 1:
        raise ValueError("expected fractions above 0 that add up to less than 1")
    return tuple(shares.items())


def _weights(value: Any) -> tuple[float, ...]:
    weights = tuple(map(_fraction, _items(value)))
    if not weights or not all(0 < weight < float("inf") for weight in weights):
        raise ValueError("expected one number above 0 for each source, such as 70,30")
    return weights


def _task(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", "/".join(_items(value)).replace(" ", ""))
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("expected I/N with I from 0 to N-1, such as 0/8")
    return int(match[1]), int(match[2])


@dataclass(frozen=True)
class Spec:
    group: str
    verbs: tuple[str, ...]
    help: str
    parse: Callable[[Any], Any]
    metavar: str | None  # None for a switch
    flag: str | None  # where it is not the keyword with dashes
    repeats: bool


def _option(
    default: Any,
    group: str,
    verbs: str,
    help: str,
    parse: Callable[[Any], Any] | tuple[str, ...] = _switch,
    metavar: str | None = None,
    *,
    flag: str | None = None,
    repeats: bool = False,
) -> Any:
    def choose(value: Any) -> str:
        assert isinstance(parse, tuple)
        if (word := str(value).strip().lower().replace("_", "-")) not in parse:
            raise ValueError(f"expected one of {', '.join(parse)}")
        return word

    if isinstance(parse, tuple):
        spec = Spec(group, tuple(verbs.split()), help, choose, metavar or "|".join(parse), flag, repeats)
    else:
        spec = Spec(group, tuple(verbs.split()), help, parse, metavar, flag, repeats)
    return dataclasses.field(default=default, metadata={"spec": spec})


_WRITERS = "pack convert unpack"
_READERS = f"{_WRITERS} load inspect verify identify"
_PACKERS = "pack load"
_count = _positive(parse_count)


# fmt: off
@dataclass(frozen=True)
class Options:
    """The options of one call, parsed. `given` names those that the caller set."""

    column: str | None = _option(
        None, "Reading", f"{_READERS} card", "the column of token ids or text (default: found by name)", _text, "NAME")
    drop_columns: tuple[str, ...] = _option(
        (), "Reading", f"{_WRITERS} load verify", "columns to leave out", _items, "NAME,...", repeats=True)
    input_config: str | None = _option(
        None, "Reading", f"{_READERS} repair", "the config to read, where the source has several", _text, "NAME")
    input_split: str | None = _option(
        None, "Reading", _READERS, "read this split alone (default: every split)", _text, "NAME")
    input_dtype: str | None = _option(
        None, "Reading", f"{_READERS} repair card", "the type of ids whose bytes declare none, such as uint16",
        DTYPES, "DTYPE")
    input_rows: str | None = _option(
        None, "Reading", f"{_WRITERS} load inspect verify", "what a row of the source is (default: the manifest's "
        "word, or inferred from row lengths)", ("documents", "packed"))
    in_order: bool = _option(
        False, "Reading", "unpack", "the rows were never shuffled: join documents across their ends")
    on_error: str = _option(
        "stop", "Reading", "pack convert load inspect", "what to do with a broken text record; skip lists each one",
        ("stop", "skip"))

    tokenizer: str | None = _option(
        None, "Tokenizing", f"{_WRITERS} load inspect verify card", "a Hub id, id@revision, tokenizer.json or folder; "
        "with --census, a hash or model id in it", _text, "TOKENIZER")
    from_tokenizer: str | None = _option(
        None, "Tokenizing", "pack convert load", "retokenize: the tokenizer that made the source's ids, or auto for "
        "the one in its manifest", _text, "TOKENIZER")
    census: str | None = _option(
        None, "Tokenizing", f"{_WRITERS} load inspect verify card identify census",
        "a tokenizer census to look tokenizers up in", _text, "CENSUS")
    decode: bool = _option(False, "Tokenizing", "convert unpack", "add a text column, decoded from each document")

    to: str = _option("parquet", "Writing", f"{_WRITERS} census", "the format to write", FORMATS)
    dtype: str | None = _option(
        None, "Writing", f"{_WRITERS} load", "the type of the written ids (default: the format's convention)",
        DTYPES, "DTYPE")
    compression: str | None = _option(
        None, "Writing", _WRITERS, "none, zstd or zstd:LEVEL; for jsonl also gz (default: the format's own)",
        lambda value: _text(value).strip().lower(), "CODEC")
    hashes: tuple[str, ...] = _option(
        (), "Writing", _WRITERS, "hashes to list in an MDS index, such as sha1,xxh64", _items, "NAME,...",
        repeats=True)
    shard_size: int | None = _option(
        None, "Writing", f"{_WRITERS} census", "the size of a file before compression, such as 64MB",
        _positive(parse_size), "SIZE")
    consumer: str | None = _option(
        None, "Writing", f"{_WRITERS} inspect", "write what this trainer reads, or with inspect, check for it",
        CONSUMERS, flag="--for")
    config: str | None = _option(
        None, "Writing", _WRITERS, "write this config of the folder, and leave its others alone", _config_name, "NAME")
    overwrite: bool = _option(
        False, "Writing", f"{_WRITERS} repair census", "replace what tokenbale wrote at the destination before")

    length: int = _option(1024, "Packing", _PACKERS, "tokens in a row", _count, "N")
    eos: int | str = _option(
        "auto", "Packing", f"{_WRITERS} load inspect verify repair", "the id that ends each document", _separator,
        "auto|none|ID")
    bos: int | str = _option(
        "none", "Packing", f"{_WRITERS} load", "the id that starts each document or row", _separator, "none|auto|ID")
    bos_at: str = _option("document", "Packing", _PACKERS, "where BOS goes", ("document", "row", "both"))
    pad: int | None = _option(None, "Packing", _PACKERS, "the id that pads rows (default: EOS)", _id, "ID")
    tail: str = _option(
        "drop", "Packing", _PACKERS, "what becomes of a row that is not full; best-fit pads unless told to keep",
        ("drop", "pad", "keep"))
    strategy: str = _option(
        "concat", "Packing", _PACKERS, "join and cut documents, fit them in whole, or put one in each row",
        ("concat", "best-fit", "single"))

    shuffle: bool = _option(False, "Ordering", "pack convert load", "shuffle the source's rows, globally")
    seed: int = _option(0, "Ordering", "pack convert load", "decides the shuffle and the holdout", parse_count, "N")
    holdout: tuple[tuple[str, float], ...] = _option(
        (), "Ordering", "pack convert load", "move this share of the documents to a split; may be repeated", _holdout,
        "NAME=FRACTION", repeats=True)
    weights: tuple[float, ...] = _option(
        (), "Ordering", "pack convert load", "mix the sources by these shares of tokens", _weights, "W,W,...")
    max_tokens: int | None = _option(
        None, "Ordering", "pack convert load", "tokens to take for training, such as 10B", _count, "N")
    repeat: bool = _option(False, "Ordering", "pack convert load", "read a source again when it runs short")

    against: str | None = _option(
        None, "Checking", "verify", "also compare every row and column with this dataset", _text, "OTHER")
    quick: bool = _option(False, "Checking", "verify inspect", "read metadata only")
    row: int | None = _option(
        None, "Checking", "inspect", "show this row, counting from 0, and the documents in it", parse_count, "N")
    check: bool = _option(False, "Checking", "card", "change nothing; exit 1 with a diff if the card is stale")

    author: str | None = _option(None, "Hub", "census", "crawl the models of this user or organisation", _text, "NAME")
    search: str | None = _option(None, "Hub", "census", "crawl the models whose id holds this text", _text, "TEXT")
    limit: int | None = _option(None, "Hub", "census", "crawl at most this many models", _count, "N")
    export: bool = _option(
        False, "Hub", "census", "write one tokenizer of --census, named by hash or model id, as a tokenizer.json")
    private: bool = _option(False, "Hub", "push", "create the repository as private")
    revision: str | None = _option(None, "Hub", "push card", "the branch (default: main)", _text, "BRANCH")
    push: bool = _option(False, "Hub", "card", "send a published dataset's new card back to the Hub")

    workers: int | None = _option(
        None, "Running", f"{_READERS} repair census card push", "tasks at a time (default: one a core)", _count, "N")
    work_dir: str | None = _option(
        None, "Running", f"{_WRITERS} load", "a folder for scratch files; it keeps tokenized text for later runs "
        "(default: .tokenbale in the destination)", _text, "FOLDER")
    ray: str | None = _option(
        None, "Running", f"{_WRITERS} verify", "run the tasks on this Ray cluster; local starts one", _text, "ADDRESS")
    task: tuple[int, int] | None = _option(
        None, "Running", _WRITERS, "do share I (from 0) of N of the earliest unfinished stage; exit 3 until the "
        "dataset is complete", _task, "I/N")
    dry_run: bool = _option(False, "Running", f"{_WRITERS} push", "print the plan and write nothing")

    given: frozenset[str] = frozenset()

    @property
    def unwanted(self) -> set[str]:
        """`drop_columns`, casefolded."""
        return {name.casefold() for name in self.drop_columns}

    @staticmethod
    def parse(verb: str, values: Mapping[str, Any]) -> "Options":
        """Options from keywords or flags. None leaves an option at its default."""
        specs, parsed = specs_for(verb), {}
        for name, value in values.items():
            if name not in specs:
                close = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, specs, 1))
                raise UsageError(f"{verb} has no option {name!r}.{close}")
            try:
                if value is not None:
                    parsed[name] = specs[name].parse(value)
            except ValueError as error:
                raise UsageError(f"{flag_of(name)} {_as_typed(value)}: {error}.") from None
        given = frozenset(name for name, value in parsed.items() if value != () and value is not False)
        return Options(**parsed, given=given)


def _as_typed(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text if len(text) < 200 and text.isprintable() else f"<{type(value).__name__}>"


SPECS: dict[str, Spec] = {field.name: field.metadata["spec"] for field in dataclasses.fields(Options) if field.metadata}


# How a run is carried out, as against what it writes.
INCIDENTAL = ("workers", "work_dir", "ray", "task", "dry_run", "overwrite")


def specs_for(verb: str) -> dict[str, Spec]:
    return {name: spec for name, spec in SPECS.items() if verb in spec.verbs}


def help_of(name: str) -> str:
    spec, default = SPECS[name], getattr(Options, name)
    return spec.help + (f" (default: {default})" if spec.metavar and default not in (None, ()) else "")


def flag_of(name: str) -> str:
    return SPECS[name].flag or "--" + name.replace("_", "-")
