import pytest

from tokenbale import DataError
from tokenbale._storage import yaml_files


def test_values_are_typed_or_kept_as_text():
    text = "a: &x [no, 1.10]\nb: *x\n"
    assert yaml_files.load(text, "f", "Fix.") == {"a": [False, 1.1], "b": [False, 1.1]}
    assert yaml_files.load(text, "f", "Fix.", all_text=True) == {"a": ["no", "1.10"], "b": ["no", "1.10"]}
    assert [key.start_mark.line for key, _ in yaml_files.compose(text, "f", "Fix.").value] == [0, 1]


def chain(count, template):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} {template.format(f'*a{n}')}\n" for n in range(count))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (chain(40, "[{0}, {0}]"), "500,000 values"),
        (chain(200, "[{0}]"), "192 levels"),
        ("[" * 100_000, "192 levels|nesting"),
        ("a: &a " + "x" * 100_000 + "\nb: [" + "*a, " * 1000 + "]", "characters"),
        ("a: &a [*a]", "line 5: .*contains itself"),
        ("a: 1\n b: 2", "line 6: it is not valid YAML"),
        ("a: 2024-13-45", "not valid YAML"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
    ],
    ids=range(8),
)
def test_yaml_that_is_bad_or_past_a_limit_is_refused(text, said):
    with pytest.raises(DataError, match=said):
        yaml_files.load(text, "f", "Fix.", first_line=5)
