"""The `tokenbale` command: arguments in, a report and an exit code out. It imports no library before a verb runs."""

import argparse
import errno
import gc
import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import tokenbale
from tokenbale._base.errors import TokenbaleError, Unfinished, UsageError
from tokenbale._base.terminal import escape
from tokenbale._options.options import GROUP_OF, definitions_for, flag_of, help_of
from tokenbale._options.verbs import JOBS, VERBS
from tokenbale._options.verbs.common import ARGUMENTS

_EXITS = "exit codes: 0 success, 1 bad data or a failed check, 2 wrong usage, 3 a --task has more work to do"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _epilog(examples: Sequence[str]) -> str:
    return "\n".join(["examples:", *(f"  tokenbale {example}" for example in examples), "", _EXITS])


def _verb_list() -> str:
    lines = []
    for job, verbs in JOBS.items():
        lines += ["", f"{job}:", *(f"  {verb.name:<10}{verb.summary}" for verb in verbs if verb.arguments)]
    return "\n".join(lines)


def _top_parser() -> argparse.ArgumentParser:
    purpose = (tokenbale.__doc__ or "").partition("\n")[0]
    parser = _Parser(
        prog="tokenbale",
        usage="tokenbale VERB ... (each verb has its own --help)",
        description=f"{purpose}\n{_verb_list()}",
        epilog=_epilog([VERBS[name].examples[0] for name in ("pack", "convert", "inspect", "push")]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = [name for name, verb in VERBS.items() if verb.arguments]
    parser.add_argument("verb", choices=commands, metavar="VERB", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"tokenbale {tokenbale.__version__}")
    return parser


def verb_parser(name: str) -> argparse.ArgumentParser:
    verb, arguments = VERBS[name], VERBS[name].arguments or ""
    parser = _Parser(
        prog=f"tokenbale {name}",
        usage=f"%(prog)s {arguments.replace('-o', '-o DEST')} [options]",
        description=f"{verb.summary[0].upper()}{verb.summary[1:]}.",
        epilog=_epilog(verb.examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a prefix that works today would stop working when a flag is added
    )
    for word in arguments.split():
        _add_argument(parser, word)
    definitions = definitions_for(name)
    titles = dict.fromkeys([*(GROUP_OF[key] for key in definitions), "Running"])
    sections = {title: parser.add_argument_group(title) for title in titles}
    for key, definition in definitions.items():
        how: dict[str, Any] = {"action": "store_true", "default": None}
        if definition.metavar:
            how = {"action": "append" if definition.repeats else "store", "metavar": definition.metavar}
        sections[GROUP_OF[key]].add_argument(flag_of(key), dest=key, help=help_of(key, name).replace("%", "%%"), **how)
    sections["Running"].add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def _add_argument(parser: argparse.ArgumentParser, word: str) -> None:
    if word == "-o":
        parser.add_argument(
            "-o", "--output", dest=word, required=True, metavar="DEST", help="the folder or URL to write"
        )
        return
    is_optional, is_list = word.startswith("["), "..." in word
    count = {(False, False): None, (False, True): "+", (True, False): "?", (True, True): "*"}[is_optional, is_list]
    name = word.strip("[.]")
    parser.add_argument(word, nargs=count, metavar=name, help=ARGUMENTS[name])


def _import_verb(name: str) -> Any:
    """Import a verb and its libraries. What they define is never garbage, so the collector need not look at it."""
    gc.disable()
    try:
        return getattr(tokenbale, name)
    finally:
        gc.freeze()
        gc.enable()


def _run(words: Sequence[str]) -> int:
    name = _top_parser().parse_args(words[:1] or ["--help"]).verb
    values = vars(verb_parser(name).parse_intermixed_args(words[1:]))
    as_json = values.pop("json")
    arguments = [values.pop(word) for word in (VERBS[name].arguments or "").split()]
    report = _import_verb(name)(*arguments, **values)
    print(json.dumps(dict(report)) if as_json else report, flush=True)
    return 0 if report["ok"] else 1


def _explained(error: OSError) -> str:
    if error.errno == errno.EFBIG:
        fix = "Run the command again with a smaller --shard-size, and add --overwrite to give up this unfinished run."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = "Free some space, then run the same command again to continue."
    else:
        fix = "Fix that, then run the same command again to continue."
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {fix}"


def _tune_libraries() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on the workers' cores
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "100")  # in ms; Arrow would keep hundreds of freed megabytes longer
    # Once glibc has freed a block of this size, it reuses smaller ones. Before that, it asks the system for each.
    bytes(31 << 20)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    logging.basicConfig(format="%(message)s")
    _tune_libraries()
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
        status, message = 130, "stopped. Run the same command again to continue."
    except UsageError as error:
        status, message = 2, str(error)
    except Unfinished as error:
        status, message = 3, str(error)
    except TokenbaleError as error:
        status, message = 1, str(error)
    except OSError as error:
        status, message = 1, _explained(error)
    except MemoryError:
        status, message = 1, "out of memory. Run the same command again with fewer --workers."
    print(f"tokenbale: {escape(message)}", file=sys.stderr)
    if "--json" in words:
        print(json.dumps({"ok": False, "error": message}))
    return status
