"""Edits to the local card and to the Hub's: none is lost, and no line moves."""

import random

import pytest

import tokenbale
from support.corpora import write_parquet
from tokenbale import DataError
from tokenbale._publish.card_merge import merge_cards
from tokenbale._publish.line_merge import Conflict, merge_lines

REPO = "user/name"
SECTION = "<!-- tokenbale:begin a -->\ngenerated\n<!-- tokenbale:end a -->\n"


def random_edits(generator, count, side):
    """What becomes of each of `count` lines: the lines put before it, and what replaces it, if anything does."""
    edits = {}
    for place in generator.sample(range(count), generator.randint(0, 3)):
        new = [f"{side} {place}.{number}\n" for number in range(generator.randint(1, 3))]
        edits[place] = generator.choice([(new, None), ([], new), ([], [])])
    return edits


def edited(lines, *edits):
    result = []
    for place, line in enumerate(lines):
        changes = [edit[place] for edit in edits if place in edit]
        replacements = [new for _, new in changes if new is not None]
        result += [added for before, _ in changes for added in before]
        result += replacements[0] if replacements else [line]
    return result


def is_subsequence(short, long):
    remaining = iter(long)
    return all(line in remaining for line in short)


def test_random_edits_on_both_sides_give_the_card_with_both_or_a_conflict():
    merged = conflicts = 0
    for seed in range(400):
        generator = random.Random(seed)
        keys, text = [f"key{n}: old\n" for n in range(4)], [f"line {n}\n" for n in range(14)]
        edits = [random_edits(generator, len(text), side) for side in ("local", "hub")]
        changed_keys = [generator.randrange(12) for _ in edits]

        def card(*sides, keys=keys, text=text, edits=edits, changed_keys=changed_keys):
            header = list(keys)
            for side in sides:
                if changed_keys[side] < len(keys):
                    header[changed_keys[side]] = f"key{changed_keys[side]}: side{side}\n"
            return "".join(["---\n", *header, "---\n", SECTION, *edited(text, *(edits[side] for side in sides))])

        is_same_key = changed_keys[0] == changed_keys[1] < len(keys)
        try:
            result = merge_cards(card(), card(0), card(1), "README.md").text
        except DataError:
            conflicts += 1
            assert is_same_key or any(abs(ours - theirs) <= 1 for ours in edits[0] for theirs in edits[1]), seed
        else:
            merged += 1
            assert not is_same_key
            assert result in (card(0, 1), card(1, 0)), seed
    assert merged > 250
    assert conflicts > 30


def test_with_repeated_lines_a_merge_still_keeps_each_sides_lines_in_order():
    merged = 0
    for seed in range(1000):
        generator = random.Random(seed)
        base = [generator.choice(["\n", "\n", "None.\n", f"line {n}\n", f"line {n}\n"]) for n in range(16)]
        ours, theirs = (edited(base, random_edits(generator, len(base), side)) for side in ("local", "hub"))
        try:
            result = merge_lines(base, ours, theirs)
        except Conflict:
            continue
        merged += 1
        for side, other in ((ours, theirs), (theirs, ours)):
            kept = [line for line in side if line not in base or (line.startswith("line") and line in other)]
            assert is_subsequence(kept, result), seed
        deleted = {line for line in base if line not in ours or line not in theirs}
        assert not deleted & set(result), seed
    assert merged > 600


def test_two_new_keys_on_the_first_line_are_both_kept():
    cards = [f"---\n{key}tags: [a]\n---\n{SECTION}" for key in ("", "license: mit\n", "language: no  # Norwegian\n")]
    text = merge_cards(*cards, "README.md").text
    assert text == f"---\nlicense: mit\nlanguage: no  # Norwegian\ntags: [a]\n---\n{SECTION}"


def test_an_editor_that_changes_the_line_endings_causes_no_conflict():
    base = f"---\na: 1\n---\none\ntwo\nthree\n{SECTION}"
    local = base.replace("one", "ONE").replace("\n", "\r\n")
    assert merge_cards(base, local, base.replace("three", "3"), "README.md").text == local.replace("three", "3")


@pytest.fixture
def folder(hub, tmp_path):
    """A dataset that was pushed with a licence and two paragraphs."""
    tokenbale.convert(write_parquet(tmp_path / "source", [[1, 2], [3]]), tmp_path / "data")
    edit(tmp_path / "data", lambda text: text.replace("---\n", "---\nlicense: mit\n", 1) + "\nFirst.\n\nSecond.\n")
    tokenbale.push(tmp_path / "data", REPO)
    return tmp_path / "data"


def edit(folder, change):
    (folder / "README.md").write_bytes(change((folder / "README.md").read_bytes().decode()).encode())


def hub_card(hub, revision="main"):
    return hub.files(REPO, revision)["README.md"].decode()


def edit_on_hub(hub, old, new):
    hub.seed(REPO, {"README.md": hub_card(hub).replace(old, new).encode()})


def test_the_only_side_that_changed_wins_byte_for_byte(hub, folder):
    odd = "Second.  \r\n\n\n\n\tFirst.\n\nFirst."
    edit(folder, lambda text: text.replace("First.\n\nSecond.\n", odd).replace("license: mit\n", "# none yet\n"))
    report = tokenbale.push(folder, REPO)
    assert hub_card(hub).startswith("---\n# none yet\n")
    assert hub_card(hub).endswith(f"-->\n\n{odd}")
    assert "mit" not in hub_card(hub)
    assert "states no licence" in report.notes[0]
    edit_on_hub(hub, odd, "Theirs. \n\n\n")
    report = tokenbale.push(folder, REPO)
    assert (report.uploaded, "They stay on the Hub" in report.notes[0]) == ([], True)


@pytest.mark.parametrize(("winner", "ending"), [("local", "Ours.\n\nSecond.\n"), ("hub", "Theirs.\n\nSecond.\n")])
def test_a_conflict_stops_with_a_diff_until_a_side_is_chosen(winner, ending, hub, folder):
    edit(folder, lambda text: text.replace("First.", "Ours."))
    edit_on_hub(hub, "First.", "Theirs.")
    with pytest.raises(DataError, match=r"(?s)--card local.*\n-Theirs\.\n\+Ours\."):
        tokenbale.push(folder, REPO)
    assert hub.calls("commit") == 1
    tokenbale.push(folder, REPO, card=winner)
    assert hub_card(hub).endswith(ending)
    assert tokenbale.push(folder, REPO).uploaded == []


@pytest.mark.slow
def test_a_downloaded_copy_is_compared_with_the_commit_that_it_came_from(hub, folder, tmp_path):
    code = (
        "import sys, huggingface_hub as h; h.snapshot_download('user/name', repo_type='dataset', local_dir=sys.argv[1])"
    )
    hub.python(code, tmp_path / "copy", home=tmp_path / "home")
    edit_on_hub(hub, "Second.", "Theirs.")
    edit(tmp_path / "copy", lambda text: text.replace("license: mit", "license: gpl-2.0").replace("First.\n", ""))
    tokenbale.push(tmp_path / "copy", REPO)
    assert ("license: gpl-2.0" in hub_card(hub), "mit" in hub_card(hub)) == (True, False)
    assert hub_card(hub).endswith("-->\n\n\nTheirs.\n")


def test_a_copy_of_unknown_origin_never_overrules_the_hub_in_silence(hub, folder):
    for path in folder.glob(".tokenbale/done-push-*"):
        path.unlink()
    edit(folder, lambda text: text.replace("license: mit", "license: gpl-2.0"))
    with pytest.raises(DataError, match=r"-license: mit\n\+license: gpl-2\.0"):
        tokenbale.push(folder, REPO)


def test_a_repository_that_was_made_anew_gets_the_local_text_again(hub, folder):
    del hub.repos[REPO]
    hub.seed(REPO, {"README.md": b"---\nlanguage: en\n---\n"})
    tokenbale.push(folder, REPO)
    assert all(words in hub_card(hub) for words in ("license: mit", "language: en", "First.\n\nSecond.\n"))


def test_a_new_branch_takes_the_edits_since_the_push_to_main(hub, folder):
    edit(folder, lambda text: text.replace("First.", "Draft."))
    tokenbale.push(folder, REPO, revision="draft")
    assert ("Draft." in hub_card(hub, "draft"), "First." in hub_card(hub)) == (True, True)


def test_a_missing_local_card_deletes_nothing_from_the_hubs(hub, folder):
    (folder / "README.md").unlink()
    tokenbale.push(folder, REPO)
    assert hub_card(hub).endswith("First.\n\nSecond.\n")


@pytest.mark.parametrize("winner", [None, "local", "hub"])
def test_a_config_that_only_the_hub_has_stays_in_the_card(winner, hub, folder, tmp_path):
    tokenbale.convert(tmp_path / "source", tmp_path / "other", config="other")
    report = tokenbale.push(tmp_path / "other", REPO, card=winner)
    assert "The Hub keeps default" in " ".join(report.notes)
    assert hub_card(hub).count("- config_name: default") == hub_card(hub).count("- config_name: other") == 2
    assert ("Second." in hub_card(hub)) == (winner != "local")
    assert tokenbale.card(REPO, check=True).ok
