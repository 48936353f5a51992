import os
import shutil

import pytest
import yaml

import tokenbale
from support.corpora import published, read_rows, run_command, write_jsonl
from support.tokenizers import write_tokenizer
from tokenbale._model.manifest import read_manifest

EVERY = ["documents", "packed", "code"]


def header(folder):
    return yaml.safe_load((folder / "README.md").read_text().split("---\n")[1])


def test_a_second_build_changes_nothing_and_neither_does_one_in_a_fresh_clone(project, tmp_path):
    assert project.build().built == EVERY
    files = published(project.out)
    assert [config.name for config in read_manifest(str(project.out)).configs] == ["documents", "packed", "code"]
    assert project.build().built == []
    assert published(project.out) == files
    shutil.copytree(project.folder, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.copytree(project.out, tmp_path / "clone", ignore=shutil.ignore_patterns(".tokenbale"))
    assert tokenbale.build(tmp_path / "elsewhere/recipe.yaml", tmp_path / "clone", check=True).ok
    tokenbale.build(tmp_path / "elsewhere/recipe.yaml", tmp_path / "anew", workers=1)
    assert published(tmp_path / "anew") == files
    assert tokenbale.verify(project.out).ok
    assert tokenbale.card(project.out, check=True).ok


def same_size_edit(project):
    path = project.folder / "web/0.jsonl"
    path.write_text(path.read_text().replace('"score": 1', '"score": 2'))


@pytest.mark.parametrize(
    ("change", "stale", "reason"),
    [
        (lambda p: p.edit("length: 32", "length: 24"), ["packed"], "its options changed (length)"),
        (lambda p: p.edit("0.1}", "0.2}"), ["documents", "packed"], "holdout"),
        (lambda p: p.edit("seed: 1", "seed: 2"), ["documents", "packed"], "seed"),
        (lambda p: p.edit("70}", "70, where: score > 0}"), ["documents", "packed"], "options changed"),
        (same_size_edit, ["documents", "packed"], "the source web/*.jsonl changed"),
        (lambda p: p.add_web("1.jsonl", 1), ["documents", "packed"], "changed"),
        (lambda p: write_tokenizer(p.folder / "bpe", seed=3), EVERY, "its tokenizer changed"),
        (lambda p: next(p.out.glob("code/*.parquet")).unlink(), ["code"], "is missing"),
    ],
)
@pytest.mark.slow
def test_only_what_changed_and_what_was_made_from_it_is_built_again(project, tmp_path, change, stale, reason):
    project.build()
    change(project)
    before = published(project.out)
    checked = project.build(check=True)
    assert (checked.ok, list(checked.stale)) == (False, stale)
    assert reason in checked.stale[stale[0]]
    assert published(project.out) == before
    report = project.build()
    assert report.built == stale
    assert "--overwrite" not in str(report)
    tokenbale.build(project.recipe, tmp_path / "anew")
    assert published(project.out) == published(tmp_path / "anew")


@pytest.mark.slow
def test_a_comment_a_new_time_of_change_or_a_spelled_out_default_makes_nothing_stale(project):
    project.build()
    os.utime(project.folder / "web/0.jsonl", (1, 1))
    project.edit("length: 16", "length: 16, strategy: concat, workers: 1")
    project.edit("configs:", "# Three configs\nconfigs:")
    report = project.build()
    assert (report.built, report.other_files) == ([], ["recipe.yaml"])


def test_a_changed_card_rewrites_only_the_card_and_takes_back_what_the_recipe_dropped(project):
    project.edit("card:\n", "card:\n  tags: [mine, 'no']\n  viewer: false\n  citation: '@misc{x}'\n")
    project.build()
    assert {"mine", "no"} <= set(header(project.out)["tags"])
    assert header(project.out)["viewer"] is False
    card = project.out / "README.md"
    card.write_text(card.read_text().replace("---\n", "---\ndoi: typed\n", 1) + "\nMy own words.\n")
    assert project.build(check=True).ok
    for line in ("  license: odc-by\n", "  viewer: false\n", "  citation: '@misc{x}'\n", "mine, "):
        project.edit(line, "")
    project.edit("[en]", "no, sv")
    project.edit('{score: "Quality, from 0 to 5."}', "{scor: Quality.}")
    assert not project.build(check=True).ok
    report = project.build()
    assert (report.built, report.other_files) == ([], ["recipe.yaml", "README.md"])
    assert report.notes == ["The recipe describes a column 'scor', which no config has."]
    now = header(project.out)
    assert (now["language"], now["doi"], {"license", "viewer"} & now.keys()) == (["no", "sv"], "typed", set())
    assert "mine" not in now["tags"]
    assert "My own words." in card.read_text()
    assert "@misc" not in card.read_text()
    assert "from 0 to 5" not in card.read_text()


@pytest.mark.slow
def test_a_config_that_left_the_recipe_is_named_and_kept(project):
    project.build()
    project.edit("  packed: {run: pack, from: documents, length: 32, shuffle: true}\n", "")
    project.edit("0.1}", "0.2}")
    report = project.build()
    assert report.not_in_recipe == ["packed"]
    assert "no longer in the recipe" in report.notes[0]
    assert "packed was made from a version of documents" in report.notes[1]
    assert read_rows(project.out, input_config="packed")


@pytest.mark.parametrize("options", [{}, {"task": "0/1"}])
@pytest.mark.slow
def test_a_config_made_by_hand_is_replaced_only_on_request(project, options):
    source, bpe = project.folder / "code", project.folder / "bpe"
    tokenbale.pack(source, project.out, config="code", column="body", length=16, tokenizer=bpe)
    before = published(project.out)
    with pytest.raises(tokenbale.UsageError, match=r"another command made it.*--overwrite"):
        project.build()
    assert published(project.out) == before
    while not project.build(check=True).ok:
        try:
            project.build(overwrite=True, **options)
        except tokenbale.Unfinished:
            continue
    assert project.build(overwrite=True).built == []


@pytest.mark.slow
def test_rows_that_were_appended_by_hand_are_not_lost(project):
    project.build()
    tokenbale.pack(project.folder / "web", project.out, config="code", append=True, column="text")
    with pytest.raises(tokenbale.UsageError, match="changed it after it was built"):
        project.build()


@pytest.mark.slow
def test_a_dry_run_counts_what_a_build_writes_and_writes_nothing(project):
    planned = project.build(dry_run=True)
    assert not project.out.exists()
    assert (list(planned.stale), planned.built, list(planned.by_config)) == (EVERY, [], ["documents", "code"])
    built = project.build()
    for name, facts in planned.by_config.items():
        assert facts["ledger"] == built.by_config[name]["ledger"]


@pytest.mark.slow
def test_tasks_give_the_same_files(project, tmp_path):
    tokenbale.build(project.recipe, tmp_path / "alone")
    waiting = {0, 1, 2}
    for _ in range(40):
        for task in sorted(waiting, reverse=True):
            try:
                project.build(task=(task, 3))
                waiting.remove(task)
            except tokenbale.Unfinished:
                continue
    assert not waiting
    assert published(project.out) == published(tmp_path / "alone")


@pytest.mark.parametrize("moves", [0, 3, 7, 12, 19])
@pytest.mark.slow
def test_a_build_that_is_stopped_in_a_commit_resumes(project, tmp_path, monkeypatch, moves):
    from tokenbale._storage import storage

    tokenbale.build(project.recipe, tmp_path / "alone")
    move, left = storage.move, iter(range(moves))

    def stopping(*arguments, **keywords):
        if keywords.get("within") and next(left, None) is None:
            raise KeyboardInterrupt
        move(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "move", stopping)
        project.build()
    assert not project.build(check=True).ok
    project.build()
    assert published(project.out) == published(tmp_path / "alone")


@pytest.mark.slow
def test_a_source_of_which_only_the_start_is_read_is_still_watched(project, small_parts):
    project.recipe.write_text("configs:\n  a: {run: pack, sources: web, tokenizer: bpe, length: 8, max_tokens: 40}\n")
    for number in range(1, 30):
        project.add_web(f"{number}.jsonl", number)
    assert not project.build(workers=1).by_config["a"]["sources"][0]["is_whole"]
    assert project.build(check=True).ok
    same_size_edit(project)
    assert project.build().built == ["a"]


GROWING = """\
defaults: {tokenizer: bpe, append: true}
configs:
  documents: {run: convert, sources: [web]}
  packed: {run: pack, from: documents, length: 32}
  whole: {run: pack, from: documents, length: 32, append: false}
"""


def test_append_adds_new_files_and_leaves_the_old_shards(project):
    project.recipe.write_text(GROWING)
    project.build()
    old = {name: read_rows(project.out, input_config=name) for name in ("documents", "packed")}
    shards = {path: path.stat().st_mtime_ns for name in old for path in project.out.glob(f"{name}/*")}
    assert project.build(check=True).ok
    (project.folder / "web/0.jsonl").unlink()
    project.add_web("1.jsonl", 1)
    assert project.build(dry_run=True).by_config["documents"]["rows"] == 40
    assert project.build().built == ["documents", "packed", "whole"]
    assert shards == {path: path.stat().st_mtime_ns for path in shards}
    for name, rows in old.items():
        now = read_rows(project.out, input_config=name)
        assert now[: len(rows)] == rows
        assert len(now) > len(rows)
    configs = read_manifest(str(project.out)).configs
    assert configs[0].tally.rows == 80
    assert configs[1].ledger.read == configs[2].ledger.read == configs[0].tally.tokens
    assert project.build(check=True).ok
    project.edit("[web]", "[web, {path: code, column: body}]")
    assert project.build().by_config["documents"]["rows"] == 110
    assert project.build(check=True).ok
    assert tokenbale.verify(project.out).ok


@pytest.mark.parametrize("change", [same_size_edit, lambda p: p.edit("[web]", "[web], shuffle: true")])
@pytest.mark.slow
def test_a_growing_config_is_replaced_only_on_request(project, tmp_path, change):
    project.recipe.write_text(GROWING)
    project.build()
    change(project)
    assert not project.build(check=True).ok
    with pytest.raises(tokenbale.UsageError, match=r"append: true.*--overwrite"):
        project.build()
    project.build(overwrite=True)
    tokenbale.build(project.recipe, tmp_path / "anew")
    assert published(project.out) == published(tmp_path / "anew")


@pytest.mark.slow
def test_the_command_tells_a_stale_dataset_from_a_wrong_recipe(project):
    assert run_command("build", project.recipe, "-o", project.out, "--check").returncode == 1
    assert not project.out.exists()
    project.edit("configs:", "configs: [")
    assert run_command("build", project.recipe, "-o", project.out, "--check").returncode == 2


@pytest.mark.parametrize("limit", ["", ", max_tokens: 100"])
@pytest.mark.parametrize(
    ("data_files", "expected"),
    [
        ("{train: [c.jsonl, b.jsonl], test: a.jsonl}", [[3], [2]]),
        ("{train: [b.jsonl, a.jsonl], test: c.jsonl}", [[2], [1]]),
    ],
)
def test_a_config_is_stale_if_the_card_of_its_source_rearranges_the_files(project, limit, data_files, expected):
    def write_card(splits):
        listed = [{"split": name, "path": paths} for name, paths in yaml.safe_load(splits).items()]
        text = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": listed}]})
        (project.folder / "ids/README.md").write_text(f"---\n{text}---\n")

    for token, name in enumerate("abc", 1):
        write_jsonl(project.folder / f"ids/{name}.jsonl", [{"input_ids": [token]}])
    project.recipe.write_text(f"configs:\n  default: {{run: convert, sources: ids{limit}}}\n")
    write_card("{train: [a.jsonl, b.jsonl], test: c.jsonl}")
    project.build()
    write_card(data_files)
    assert project.build().built == ["default"]
    assert [row["input_ids"].tolist() for row in tokenbale.open_rows(project.out)] == expected
    assert project.build(check=True).ok


def test_a_config_is_built_again_when_its_sources_licence_changes(project):
    card = project.folder / "code/README.md"
    card.write_text("---\nlicense: mit\n---\n")
    project.build()
    card.write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    assert project.build().built == EVERY
    assert "cc-by-nc-4.0" in (project.out / "README.md").read_text()
