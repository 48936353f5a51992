"""A program that was written against release 0.1.0 still runs, and the whole interface of 0.1.0 is still there."""

import ast
import inspect
import re
import shutil
from pathlib import Path

import pytest
from compatibility import user_program as program
from compatibility.interface import COMMANDS, KEYWORDS, POSITIONAL, flag_for

import tokenbale
from support.hub import Hub

STEPS = [
    program.packing,
    program.converting,
    program.ordering,
    program.tokenizing,
    program.unpacking,
    program.inspecting,
    program.verifying,
    program.repairing,
    program.describing_tokenizers,
    program.using_a_census,
    program.writing_cards,
    program.failing,
]
OTHER_STEPS = [
    program.loading,
    program.building,
    program.passing_python_values,
    program.reading_reports_and_errors,
    program.typing_commands,
]
# huggingface_hub reads its endpoint on import, so this step needs a process of its own.
PUBLISH = """
    import sys
    sys.path.insert(0, sys.argv[1])
    import tokenbale
    from compatibility import user_program as program
    program.publishing(tokenbale if sys.argv[2] == "functions" else program.CommandLine())
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        program.prepare()
    return folder


@pytest.fixture
def in_a_new_folder(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "folder"))


@pytest.mark.parametrize("step", STEPS + OTHER_STEPS)
def test_a_step_runs_through_the_functions(step, in_a_new_folder):
    step(tokenbale)


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_a_step_runs_through_the_command_line(step, in_a_new_folder):
    step(program.CommandLine())


@pytest.mark.slow
@pytest.mark.parametrize("way", ["functions", "commands"])
def test_the_program_publishes_and_crawls(way, in_a_new_folder, tmp_path):
    with Hub() as hub:
        files = {"tokenizer.json": Path("bpe/tokenizer.json").read_bytes()}
        hub.models = dict.fromkeys(("org/a", "org/b", "other/c"), files)
        for branch in ("main", "draft"):
            hub.seed("user/bare", Path("docs"), branch=branch)
        hub.python(PUBLISH, Path(__file__).parents[1], way, home=tmp_path / "home")
        assert hub.repos["user/name"].private
        assert hub.files("user/name")["tokenbale.json"] == Path("out/tokenbale.json").read_bytes()
        assert hub.files("user/name", "draft")["tokenbale.json"] == Path("draft/tokenbale.json").read_bytes()
        assert "README.md" in hub.files("user/bare", "draft")
        assert "README.md" not in hub.files("user/bare")


@pytest.mark.slow
def test_the_program_runs_on_ray(in_a_new_folder):
    pytest.importorskip("ray")
    # A command calls the function of its name, so this covers the keyword as well. Each start of Ray takes seconds.
    program.running_on_ray(program.CommandLine())


@pytest.mark.parametrize("verb", KEYWORDS)
def test_a_function_keeps_its_arguments(verb):
    parameters = inspect.signature(getattr(tokenbale, verb)).parameters
    positional = POSITIONAL[verb].split()
    assert list(parameters)[: len(positional)] == positional
    assert {parameters[name].kind for name in positional} == {inspect.Parameter.POSITIONAL_OR_KEYWORD}
    assert set(KEYWORDS[verb].split()) <= set(parameters)
    assert verb in tokenbale.__all__


@pytest.mark.parametrize("verb", COMMANDS)
def test_a_command_keeps_its_flags(verb):
    status, text = program.command(verb, "--help")
    assert status == 0
    assert {"--json", *map(flag_for, KEYWORDS[verb].split())} <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize("verb", KEYWORDS)
def test_the_program_uses_every_keyword(verb):
    tree = ast.parse(Path(program.__file__).read_text(encoding="utf-8"))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == f"tb.{verb}"]
    assert set(KEYWORDS[verb].split()) <= {keyword.arg for call in calls for keyword in call.keywords}
