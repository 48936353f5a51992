"""Every case of the grid gives the result that release 0.1.0 gave. See cases.py and record.py."""

import json

import pytest
from compatibility.cases import CASES
from compatibility.grid import RECORDED, Grid
from compatibility.inputs import write_inputs

EXPECTED = json.loads(RECORDED.read_text(encoding="utf-8"))
# A later release may add keys to any mapping but these, where a new key means other data.
CLOSED = ("splits", "values", "added_by", "dropped_by")
# Release 0.1.0 lost the record of the documents when it joined packed datasets. The rows are still the same.
CORRECTED = {"packed-joined": ("files", "row_length", "packed_from", "lost_tokens", "origins")}


def differences(old, new, path=()):
    """A line for each recorded fact that is missing from `new`, or has another value there."""
    place = ".".join(map(str, path))
    if isinstance(old, dict) and isinstance(new, dict):
        if path and path[-1] in CLOSED and list(old) != list(new):
            yield f"{place}: had the keys {list(old)}, has {list(new)}"
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], (*path, key))
            else:
                yield f"{place}: lacks {key}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        if path == ("files",):  # their order follows the hashes in their names, which depend on pyarrow's version
            old, new = sorted(old), sorted(new)
        for number, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from differences(old_item, new_item, (*path, number))
    elif old != new:
        yield f"{place}: was {old!r}, is {new!r}"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    write_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield Grid()


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_recorded_result(grid, name):
    result = grid.result(name)
    assert result.get("error") == EXPECTED[name].get("error")
    found = [
        line
        for line in differences(EXPECTED[name], result)
        if not line.partition(":")[0].endswith(CORRECTED.get(name, ()))
    ]
    assert not found, "\n".join(found)


def test_every_recorded_case_is_still_run():
    assert sorted(EXPECTED) == sorted(CASES)


def test_only_added_keys_pass_the_comparison():
    old = {"rows": 1, "files": ["a"], "ledger": {"added_by": {"eos": 1}}}
    assert not list(differences(old, {**old, "new": 2}))
    assert list(differences(old, {**old, "rows": 2})) == ["rows: was 1, is 2"]
    assert list(differences(old, {**old, "ledger": {}})) == ["ledger: lacks added_by"]
    assert list(differences(old, {**old, "files": ["a", "b"]}))
    assert list(differences(old, {**old, "ledger": {"added_by": {"eos": 1, "bos": 1}}}))
