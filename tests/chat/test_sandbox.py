"""A template cannot use more than its share of time and memory, or reach anything outside, even in a worker thread."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from support.chats import CHATML, assistant, encode, user
from tokenbale._base.errors import DataError
from tokenbale._chat.rendering import budget
from tokenbale._chat.rendering.template import Refused, Template


def repeated(start, step):
    return f"{{% set n = namespace(v={start}) %}}{{% for i in range(999) %}}{{% set n.v = {step} %}}{{% endfor %}}"


LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"
LONG = "{% set s = 'x' * 9000 %}"
GREEDY = [
    LOOPS.replace("BODY", ""),
    LOOPS.replace("BODY", "x" * 99),
    "{% set all %}" + LOOPS.replace("BODY", "x" * 999) + "{% endset %}",
    "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% for a in [1] recursive %}{{ loop([1, 1]) }}{% endfor %}",
    "{{ 'x' * 10**10 }}",
    "{{ 10**10 * [1] }}",
    "{{ 9 ** (9 ** 9) }}",
    "{{ 1 | round(-1000000000) }}",
    repeated("'x'", "n.v ~ n.v"),
    repeated("'x'", "n.v + n.v"),
    repeated("9", "n.v * n.v"),
    repeated("[1]", "[n.v, n.v]"),
    repeated("1", "{'a': n.v, 'b': n.v}"),
    repeated("1", "dict(a=n.v, b=n.v)"),
    repeated("'\"'", "n.v | tojson"),
    repeated("[]", "n.v + ['x' * 9000]"),
    "{{ 'x' | center(1000000000) }}",
    "{{ 'x' | indent(1000000000, true) }}",
    "{{ [[1]] | tojson(indent=1000000000) }}",
    "{{ '%1000000000s' % 'x' }}",
    "{{ '%*s' | format(1000000000, 'x') }}",
    "{{ '{:x>1000000000}'.format('x') }}",
    "{{ '{:{}}'.format('x', 1000000000) }}",
    "{{ '{:\u0661\u0660\u0660\u0660\u0660\u0660\u0660\u0660\u0660}'.format('x') }}",
    "{{ strftime_now('%1000000000Y') }}",
    LONG + "{{ s.replace('x', s) }}",
    LONG + "{{ s | replace('', s) }}",
    LONG + "{{ s.join(s) }}",
    LONG + "{{ s | join(s) }}",
    LONG + "{{ ('{0}' * 9000).format(s) }}",
    LONG + "{{ s | map('center', 9000) | list }}",
    LONG + "{{ s | tojson(separators=(s, s)) | list | tojson(separators=(s, s)) }}",
    LONG + "{{ s.strip('y' * 9000 + 'x') }}",
    "{% set r = range(6000) | list %}{{ range(99999) | select('in', r) | select('none') | list }}",
    "{{ '%1000000000d' is odd }}",
    "{{ [1] | batch(1000000000, 'x') | list }}",
    "{{ [1] | slice(1000000000) | list }}",
    "{{ ([[1] * 40] * 140) | sum(start=[]) }}",
    LONG + "{{ ([namespace(v=s)] * 900) | join(attribute='v') }}",
    LONG + "{{ ([namespace(v=s)] * 900) | sort(attribute='v') }}",
    LONG + "{{ ('{0.v}' * 90).format(namespace(v=s)) }}",
    LONG + "{{ [(s | safe).strip] * 900 }}",
    "{{ ([{'a': 1}] * 900) | sort(attribute='a,' * 9000) }}",
    "{{ 'x' | center(90000) | length }}" * 30,
    "{% set s = 'x' * 99000 %}" + "{% set t = s[1:] %}" * 30,
]


@pytest.fixture
def small_budget(monkeypatch):
    for name, value in {"SECONDS": 0.2, "TEXT_CHARACTERS": 100_000, "TOTAL_CHARACTERS": 2_000_000}.items():
        monkeypatch.setattr(budget, name, value)


def render(source):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Template(source, {}, "template").render, [user("Hi")]).result().text


@pytest.mark.parametrize("source", GREEDY, ids=range(len(GREEDY)))
def test_a_greedy_template_is_stopped_before_it_takes_the_memory(small_budget, source):
    tracemalloc.start()
    try:
        with pytest.raises(budget.LimitReached):
            render(source)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_time_alone_stops_a_loop(monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 0.05)
    monkeypatch.setattr(budget, "TOTAL_CHARACTERS", 1 << 60)
    with pytest.raises(budget.LimitReached, match="seconds"):
        render(GREEDY[0])


def test_a_namespace_cannot_hide_a_large_value():
    assert render(repeated("1", "namespace(a=n.v, b=n.v)") + "{{ n.v }}") == "<Namespace>"


@pytest.mark.parametrize(
    "source",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ range.__globals__.keys() }}",
        "{{ messages.append(1) }}",
        "{{ messages[0].update(role='assistant') }}",
        "{{ 'x'.ljust(1000000000) }}",
        "{{ (1).to_bytes(1000000000, 'big') }}",
        "{{ lipsum(1000000) }}",
        "{{ range(1000000000) }}",
        "{{ [-1000000000] | map('@spend') | list }}",
        "{% include 'other.jinja' %}",
    ],
)
def test_a_template_reaches_nothing_else(source):
    with pytest.raises(Refused):
        render(source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ 1 + 2 * 3 - 2 ** 2 % 3 }} {{ 'a' ~ 1 ~ none ~ missing }} {{ ['a'] + ['b'] }} {{ '-' * 3 }}",
        "{{ '%s:%03d' % ('a', 7) }} {{ '{}: {:>4}'.format('a', 1) }} {{ 'Year: 2024 {}'.format(1) }}",
        "{{ '%s' | format(1) }} {{ 2.55 | round(1) }} {{ 3 is odd }} {{ 'cab' | sort | unique | join }}",
        "{% set a, b = 1, 2 %}{% for k, v in {'a': a}.items() %}{{ k }}{{ v }}{{ loop.cycle(b) }}{% endfor %}",
        "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | join(', ') | indent(2, true) }}",
        "{{ [1, 2, 3] | sum }} {{ [1, 2, 3] | batch(2) | list }} {{ messages[0] | attr('role') }}",
        "{% macro m() %}[{{ caller() }}]{% endmacro %}{% call m() %}{{ messages[0].get('x', 'y') }}{% endcall %}",
        "{% filter upper %}{{ ' a b '.strip().split(' ')[::-1] }}{% endfilter %}{{ '<' + ('>' | safe) }}",
        "{% for a in [[1], 2] recursive %}{{ loop(a) if a is iterable else a }}{% else %}none{% endfor %}",
    ],
)
def test_the_limits_change_no_output(source):
    assert render(source) == ImmutableSandboxedEnvironment().from_string(source).render(messages=[user("Hi")])


def test_a_limit_names_the_conversation_and_is_never_skipped(small_budget, with_template):
    encoder = with_template("{% if messages[0].content == 'go' %}" + GREEDY[0] + "{% endif %}" + CHATML)
    rows = [[user(text), assistant("Hello")] for text in ("Hi", "go")]
    with pytest.raises(DataError, match=r"line 2: the chat template .* past the limit"):
        encode(encoder, rows, skip_broken=True)
