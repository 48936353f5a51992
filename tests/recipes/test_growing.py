"""Changes to a recipe whose configs have `append: true`."""

import pytest

import tokenbale
from support.corpora import published, write_jsonl

RECIPE = """\
defaults: {eos: 9, append: true}
configs:
  documents: {run: convert, sources: weeks}
  packed: {run: pack, from: documents, length: 2}
"""


@pytest.fixture
def built(project):
    project.recipe.write_text(RECIPE)
    add_week(project, 1)
    project.build()
    return project


def add_week(project, number, **columns):
    return write_jsonl(project.folder / f"weeks/{number}.jsonl", [{"input_ids": [number], "site": "a", **columns}])


def test_a_dry_run_says_that_a_config_grows_with_its_parent(built):
    add_week(built, 2)
    assert "packed would be added to, because it is made from documents, which grows." in str(built.build(dry_run=True))


def test_a_new_column_may_be_dropped_and_a_broken_line_skipped(built):
    week = add_week(built, 2, extra=1)
    with pytest.raises(tokenbale.UsageError, match="Add `drop_columns` extra"):
        built.build()
    week.write_text(week.read_text() + "{broken\n")
    built.edit("sources: weeks", "sources: weeks, drop_columns: [extra], on_error: skip")
    assert built.build().by_config["documents"]["rows"] == 2
    assert built.build(check=True).ok
    week.unlink()
    add_week(built, 3)
    built.edit(", drop_columns: [extra], on_error: skip", "")
    assert built.build().by_config["documents"]["rows"] == 3


@pytest.mark.parametrize("config", ["sources: weeks", "from: documents"])
def test_dropping_a_column_that_old_rows_have_needs_a_new_build(built, config):
    built.edit(config, f"{config}, drop_columns: [site]")
    with pytest.raises(tokenbale.UsageError, match=r"options changed \(drop_columns\).*--overwrite"):
        built.build()


def test_taking_append_out_does_not_lose_the_rows_of_deleted_files(built):
    add_week(built, 2)
    built.build()
    (built.folder / "weeks/1.jsonl").unlink()
    built.edit(", append: true", "")
    before = published(built.out)
    assert "Replacing documents also needs --overwrite." in str(built.build(check=True))
    with pytest.raises(tokenbale.UsageError, match="rows whose sources are gone"):
        built.build()
    assert published(built.out) == before
    assert built.build(overwrite=True).by_config["documents"]["rows"] == 1


def test_taking_append_out_before_any_addition_builds_nothing(built):
    built.edit(", append: true", "")
    assert built.build().built == []


def test_check_and_build_agree_that_another_format_needs_a_new_folder(built):
    built.edit("eos: 9", "eos: 9, to: mds")
    for options in ({"check": True}, {"overwrite": True}):
        with pytest.raises(tokenbale.UsageError, match=r"writes mds, and .* holds parquet.*new folder"):
            built.build(**options)


def test_an_empty_new_file_is_added_once_it_has_rows(built):
    (built.folder / "weeks/2.jsonl").touch()
    assert built.build(check=True).ok
    add_week(built, 2)
    assert built.build().by_config["documents"]["rows"] == 2


def test_a_new_split_of_the_source_may_be_left_out_as_the_error_advises(project):
    project.recipe.write_text(RECIPE)
    write_jsonl(project.folder / "weeks/train/1.jsonl", [{"input_ids": [1]}])
    project.build()
    write_jsonl(project.folder / "weeks/train/2.jsonl", [{"input_ids": [2]}])
    write_jsonl(project.folder / "weeks/test/3.jsonl", [{"input_ids": [3]}])
    with pytest.raises(tokenbale.UsageError, match="add `input_split` train"):
        project.build()
    project.edit("sources: weeks", "sources: weeks, input_split: train")
    project.build()
    assert [row["input_ids"].tolist() for row in tokenbale.open_rows(project.out, "packed")] == [[1, 9], [2, 9]]
    assert project.build(check=True).ok
    project.edit("input_split: train", "input_split: test")
    with pytest.raises(tokenbale.UsageError, match=r"options changed \(input_split\)"):
        project.build()
