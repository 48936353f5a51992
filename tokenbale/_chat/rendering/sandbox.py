"""The jinja2 environment that transformers gives a chat template, less whatever cannot be held to a budget."""

import datetime
import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from jinja2 import Environment, TemplateError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import Namespace

from tokenbale._chat.rendering import budget

# What `strftime_now` prints. With the real date, a resumed or repeated run would give other tokens.
TODAY = datetime.datetime(2026, 1, 1)
GENERATION = "@generation"  # no template can spell this name

# The result of each of these is at most a few times as large as its input.
_PLAIN_FILTERS = """abs attr capitalize dictsort e escape float forceescape int items lower map reject rejectattr
    reverse safe select selectattr string title truncate upper wordcount"""
# These go through all the items of a list in one step.
_LIST_FILTERS = "batch groupby join list max min slice sort sum unique"
_FREE_FILTERS = "count d default first last length"  # these make nothing new
_PLAIN_METHODS = """capitalize casefold copy count endswith find index isalnum isalpha isascii isdecimal isdigit islower
    isnumeric isspace istitle isupper items keys lower partition removeprefix removesuffix split splitlines startswith
    swapcase title upper values"""
_METHODS = frozenset(_PLAIN_METHODS.split())
_SEARCHING_METHODS = frozenset(("lstrip", "rfind", "rindex", "rpartition", "rsplit", "rstrip", "strip"))
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(("first", "index", "index0", "last", "length", "nextitem", "previtem"))


class _GenerationTag(Extension):
    """Parses `{% generation %}` into a block that `rewriting` can find."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.With([], [nodes.Const(GENERATION)], body, lineno=line)


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """Print no contents. They can change after they were measured."""
        return "<Namespace>"


class Sandbox(ImmutableSandboxedEnvironment):
    concat = staticmethod(budget.concatenate)

    def __init__(self) -> None:
        # The optimizer would compute constant expressions while compiling, before any limit applies.
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[_GenerationTag, loopcontrols]
        )
        offered = self.filters
        self.filters = {name: offered[name] for name in _FREE_FILTERS.split()}
        self.filters |= {name: _charged(offered[name]) for name in _PLAIN_FILTERS.split()}
        self.filters |= {name: _charged(offered[name], check) for name, check in _FILTER_CHECKS.items()}
        self.filters |= {name: _list_filter(name, offered[name]) for name in _LIST_FILTERS.split()}
        self.filters["tojson"] = _to_json
        self.tests = self.tests | _REMAINDER_TESTS
        self.globals = dict(_GLOBALS)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up `obj.attribute`. The three common cases skip jinja2's checks, which take most of a render's time."""
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if kind is _Namespace and attribute[:1] != "_" and hasattr(obj, attribute):
            return getattr(obj, attribute)
        if (kind is str and attribute in _METHODS) or (kind is dict and attribute == "get"):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up `obj[argument]`. Filters use this for `attribute=`, which can reach into a namespace."""
        if type(obj) is dict and type(argument) is str and argument in obj:
            return obj[argument]
        value = super().getitem(obj, argument)
        budget.current.get().spend(0 if type(obj) is list else budget.size_of(value))
        return value

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        safe_format = super().wrap_str_format(value)
        if safe_format is None:
            return None
        return _Format(value.__self__, safe_format)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        """Call a macro, one of our functions, or a method whose cost is known."""
        if isinstance(__obj, Macro | LoopContext | Undefined):
            budget.current.get().spend(0)
            return __context.call(__obj, *args, **kwargs)
        kwargs.pop("_loop_vars", None)  # jinja2 adds these for its own callables
        kwargs.pop("_block_vars", None)
        owner, name = getattr(__obj, "__self__", None), getattr(__obj, "__name__", "")
        if name == "get" and type(owner) is dict:
            return __obj(*args)
        if isinstance(owner, str | list | tuple | dict):
            args = _checked_arguments(owner, name, args, kwargs)
        elif not isinstance(owner, LoopContext) and not isinstance(__obj, _Format) and __obj not in _GLOBALS.values():
            raise SecurityError(f"a chat template may not call {name or type(__obj).__name__}()")
        return budget.made(__obj(*args, **kwargs))

    def call_filter(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Run a filter for `map`, which names it by a string."""
        if str(name).startswith("@"):
            raise SecurityError(f"there is no filter named {name!r}")
        budget.current.get().spend(0)
        return budget.made(super().call_filter(name, *args, **kwargs))

    def call_test(self, *args: Any, **kwargs: Any) -> Any:
        """Run a test for `select` and its like, which may run it for each item of a long list."""
        budget.current.get().spend(0)
        return super().call_test(*args, **kwargs)


class _Format:
    """The `format` method of one string."""

    def __init__(self, pattern: str, safe_format: Callable[..., str]) -> None:
        self._pattern, self._format = pattern, safe_format

    def __call__(self, *args: Any, **kwargs: Any) -> str:
        budget.check_brace_format(self._pattern, (args, kwargs))
        return self._format(*args, **kwargs)


def _checked_arguments(owner: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    if method in _SEARCHING_METHODS:
        budget.check_search(owner, *args, **kwargs)
    elif method == "replace":
        budget.check_replace(owner, *args, **kwargs)
    elif method == "join" and args:
        budget.check_items(args[0])
        items = list(args[0])
        budget.require_room(len(items) * len(owner) + budget.size_of(items))
        return (items, *args[1:])
    elif method not in _METHODS:
        raise SecurityError(f"a chat template may not call {method}()")
    return args


def _charged(function: Callable[..., Any], check: Callable[..., None] | None = None) -> Callable[..., Any]:
    """Wrap a filter, so that `check` sees its arguments first and the budget pays for its result."""

    @wraps(function)
    def charged(*args: Any, **kwargs: Any) -> Any:
        if check is not None:
            check(*args, **kwargs)
        return budget.made(function(*args, **kwargs))

    return charged


def _check_indent(text: Any, width: Any = 4, *_: Any, **__: Any) -> None:
    budget.require_room((len(str(text).splitlines()) + 1) * (width if isinstance(width, int) else len(width)))


def _check_round(value: Any, precision: Any = 0, *_: Any, **__: Any) -> None:
    budget.power(10, abs(precision))


_FILTER_CHECKS: dict[str, Callable[..., None]] = {
    "center": lambda text, width=80: budget.require_room(width),
    "format": lambda pattern, *args, **kwargs: budget.check_percent_format(str(pattern), (args, kwargs)),
    "indent": _check_indent,
    "replace": lambda context, *args, **kwargs: budget.check_replace(*args, **kwargs),
    "round": _check_round,
    "trim": lambda text, chars=None: None if chars is None else budget.check_search(text, chars),
}


# jinja2's own use `%`, which on a string is a format.
_REMAINDER_TESTS: dict[str, Any] = {
    "divisibleby": lambda value, num: budget.modulo(value, num) == 0,
    "even": lambda value: budget.modulo(value, 2) == 0,
    "odd": lambda value: budget.modulo(value, 2) == 1,
}


def _list_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter whose work grows with the number of items times the size of its other arguments."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        position = 1 if isinstance(args[0], Environment | nodes.EvalContext) else 0  # jinja2 passes some filters these
        budget.check_items(args[position])
        items = budget.made(list(args[position]))
        others = [*args[position + 1 :], *kwargs.values()]
        budget.require_room(len(items) * sum(map(budget.size_of, others)))
        if name in ("batch", "slice"):
            budget.require_room(max(item for item in others if isinstance(item, int)) * budget.size_of(others))
        if name == "sum" and any(isinstance(item, list | tuple) for item in others):
            budget.require_room(len(items) * budget.size_of(items))  # each addition copies the list
        result = function(*args[:position], items, *args[position + 1 :], **kwargs)
        return budget.made(list(result) if name in ("batch", "slice") else result)

    return checked


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> Any:
    """Write JSON as transformers does. jinja2's own filter escapes HTML."""
    if indent is None and separators is None:
        return budget.made(json.dumps(value, ensure_ascii=ensure_ascii, sort_keys=sort_keys))
    budget.require_room(1000 * (indent if isinstance(indent, int) else budget.size_of(indent)))
    encoder = json.JSONEncoder(ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
    return budget.concatenate(encoder.iterencode(value))


def _raise_exception(message: Any) -> None:
    raise TemplateError(str(message))


def _strftime_now(pattern: str) -> str:
    budget.check_percent_format(pattern, ())
    return TODAY.strftime(pattern)


_GLOBALS: dict[str, Any] = {
    "dict": lambda *args, **kwargs: dict(*args, **kwargs),
    "namespace": _Namespace,
    "raise_exception": _raise_exception,
    "range": safe_range,
    "strftime_now": _strftime_now,
}
