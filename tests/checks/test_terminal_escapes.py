"""Names and values from users' data reach the terminal as text."""

import pytest

import tokenbale
from support.corpora import write_jsonl
from tokenbale._base import terminal
from tokenbale.cli import main

NAME = "\x1b[2J\x9b\r\u202ename"
SHOWN = r"\x1b[2J\x9b\r\u202ename"


def test_only_control_codes_are_spelt_out():
    assert terminal.escape(f"{NAME}\té 中文 👩‍💻\n") == f"{SHOWN}\té 中文 👩‍💻\n"
    assert terminal.one_line("a\nb") == r"a\nb"


@pytest.mark.parametrize(
    "command",
    [
        "pack source -o other --eos 9 --length 2",
        "inspect source",
        "inspect source --files",
        "inspect packed --row 0",
        "inspect broken --on-error skip",
        "verify broken",
        "convert broken -o other",
        "convert source -o other --column absent",
        "repair broken -o other",
    ],
)
def test_no_verb_prints_a_control_code(command, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    for folder in ("source", "broken"):
        file = write_jsonl(tmp_path / folder / f"{NAME}.jsonl", [{"input_ids": [1, 2, 3], NAME: NAME}])
    file.write_text(file.read_text() + "{broken\n")
    tokenbale.pack("source", "packed", eos=9, length=2)
    capsys.readouterr()
    main(command.split())
    printed = "".join([*capsys.readouterr(), *caplog.messages])
    assert SHOWN in printed
    assert printed.replace("\n", "").isprintable()
