"""The `tokenbale` command: arguments in, a report and an exit code out. It imports no library before a verb runs."""

import argparse
import errno
import json
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import tokenbale
from tokenbale._core.errors import TokenbaleError, Unfinished, UsageError
from tokenbale._core.options import flag_of, help_of, specs_for


@dataclass(frozen=True)
class _Verb:
    job: str
    arguments: str  # names, with "..." for one or more, "[...]" for any number, and "-o" for a destination
    examples: tuple[str, ...]


_VERBS = {
    "pack": _Verb(
        "pack documents, as tokens or text, into rows of one length",
        "SRC... -o",
        (
            "pack corpus/ -o packed --eos 50256",
            "pack 'texts/*.jsonl.gz' -o packed --tokenizer openai-community/gpt2 --shuffle",
            "pack web/ code/ -o mix --weights 70,30 --max-tokens 10B --holdout validation=0.001",
        ),
    ),
    "convert": _Verb(
        "write the same rows and columns in another format",
        "SRC... -o",
        (
            "convert corpus/ -o pairs --to megatron",
            "convert texts.jsonl -o shards --for llm-foundry --tokenizer openai-community/gpt2",
        ),
    ),
    "unpack": _Verb("turn packed rows back into documents", "SRC -o", ("unpack packed -o texts --decode --to jsonl",)),
    "inspect": _Verb(
        "describe a dataset: format, schema, counts, lengths, separators and rows",
        "SRC",
        (
            "inspect corpus/",
            "inspect packed --row 12345 --tokenizer openai-community/gpt2",
            "inspect corpus/ --for megatron",
        ),
    ),
    "verify": _Verb(
        "check a dataset for damage, or against another", "SRC", ("verify corpus/", "verify pairs --against corpus/")
    ),
    "repair": _Verb(
        "save what is sound, rebuild a lost index, and list what is lost",
        "SRC -o",
        ("repair broken/ -o saved", "repair corpus.bin -o saved --eos 50256 --input-dtype uint16"),
    ),
    "census": _Verb(
        "describe tokenizers in the tables `models` and `tokenizers`",
        "[MODEL_OR_PATH...] -o",
        (
            "census openai-community/gpt2 FacebookAI/roberta-base -o census",
            "census --author EleutherAI --limit 100 -o census",
            "census 4ddf928b --census census --export -o tokenizer.json",
        ),
    ),
    "identify": _Verb("find the tokenizer that made a dataset's ids", "SRC", ("identify corpus.bin --census census",)),
    "card": _Verb(
        "write a dataset's card again from its data",
        "DEST",
        ("card packed", "card packed --check", "card user/name --push"),
    ),
    "push": _Verb("publish a dataset on the Hugging Face Hub", "DEST USER/NAME", ("push packed user/name --private",)),
}
_EXITS = "exit codes: 0 done or sound, 1 bad data or a failed check, 2 wrong usage, 3 a --task that left work"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _epilog(examples: Sequence[str]) -> str:
    return "\n".join(["examples:", *(f"  tokenbale {example}" for example in examples), "", _EXITS])


def _top_parser() -> argparse.ArgumentParser:
    verbs = "\n".join(f"  {name:<10}{verb.job}" for name, verb in _VERBS.items())
    parser = _Parser(
        prog="tokenbale",
        usage="tokenbale VERB ... (each verb has its own --help)",
        description=f"{(tokenbale.__doc__ or '').partition(chr(10))[0]}\n\nverbs:\n{verbs}",
        epilog=_epilog([_VERBS[name].examples[0] for name in ("pack", "convert", "inspect", "push")]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb", choices=_VERBS, metavar="VERB", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"tokenbale {tokenbale.__version__}")
    return parser


def verb_parser(name: str) -> argparse.ArgumentParser:
    verb = _VERBS[name]
    parser = _Parser(
        prog=f"tokenbale {name}",
        usage=f"%(prog)s {verb.arguments.replace('-o', '-o DEST')} [options]",
        description=f"{verb.job[0].upper()}{verb.job[1:]}.",
        epilog=_epilog(verb.examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a prefix that works today would stop working when a flag is added
    )
    for word in verb.arguments.split():
        if word == "-o":
            parser.add_argument(
                "-o", "--output", dest=word, required=True, metavar="DEST", help="the folder or URL to write"
            )
        else:
            count = "*" if word.startswith("[") else "+" if word.endswith("...") else None
            about = "a file, folder, glob, .bin/.idx prefix or URL, in any format" if word.startswith("SRC") else None
            parser.add_argument(word, nargs=count, metavar=word.strip("[.]"), help=about)
    groups = {"Running": None} | dict.fromkeys(spec.group for spec in specs_for(name).values())
    sections = {title: parser.add_argument_group(title) for title in [*list(groups)[1:], "Running"]}
    for key, spec in specs_for(name).items():
        how: dict[str, Any] = {"action": "append" if spec.repeats else "store", "metavar": spec.metavar}
        how = how if spec.metavar else {"action": "store_true", "default": None}
        sections[spec.group].add_argument(flag_of(key), dest=key, help=help_of(key).replace("%", "%%"), **how)
    sections["Running"].add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def _run(words: Sequence[str]) -> int:
    name = _top_parser().parse_args(words[:1] or ["--help"]).verb
    values = vars(verb_parser(name).parse_intermixed_args(words[1:]))
    as_json, arguments = values.pop("json"), [values.pop(word) for word in _VERBS[name].arguments.split()]
    report = getattr(tokenbale, name)(*arguments, **values)
    print(json.dumps(dict(report)) if as_json else report, flush=True)
    return 0 if report["ok"] else 1


def _explained(error: OSError) -> str:
    cures = {errno.ENOSPC: "Free some space", errno.EDQUOT: "Free some space", errno.EFBIG: "Lower --shard-size"}
    cure = cures.get(error.errno or 0, "Put that right")
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {cure}, and run the same command again to go on."


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    logging.basicConfig(format="%(message)s")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on the workers' cores
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(words)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        status, message = 130, "stopped. Run the same command again to go on."
    except TokenbaleError as error:
        status, message = 2 if isinstance(error, UsageError) else 3 if isinstance(error, Unfinished) else 1, str(error)
    except OSError as error:
        status, message = 1, _explained(error)
    except MemoryError:
        status, message = 1, "out of memory. Run the same command again with fewer --workers."
    print(f"tokenbale: {message}", file=sys.stderr)
    if "--json" in words:
        print(json.dumps({"ok": False, "error": message}))
    return status
