"""Recipes with the Hub, a bucket and Ray."""

import gzip
import re

import pytest
import yaml

import tokenbale
from support.corpora import published, run_command, write_jsonl
from support.hub import Hub
from support.paths import ROOT
from support.s3 import S3
from support.tokenizers import sample_texts, write_tokenizer

pytestmark = pytest.mark.slow


def test_the_manuals_recipe_is_built_pushed_and_found_up_to_date_in_a_download(tmp_path, monkeypatch):
    recipe, out = tmp_path / "recipe.yaml", tmp_path / "data"
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/building.md").read_text(), re.S)[1].replace("0.001", "0.2")
    recipe.write_text(text)
    lines = write_jsonl(tmp_path / "web/0.jsonl", ({"text": text, "score": 3} for text in sample_texts(400)))
    lines.with_suffix(".jsonl.gz").write_bytes(gzip.compress(lines.read_bytes()))
    write_jsonl(tmp_path / "code/0.jsonl", ({"content": text} for text in sample_texts(200, seed=1)))
    write_tokenizer(tmp_path / "openai-community/gpt2")
    with Hub() as hub:
        hub.serve_this_process(monkeypatch, tmp_path / "home")
        tokenbale.build(recipe, out)
        assert tokenbale.push(out, "user/name").left_out == []
        assert tokenbale.build(recipe, out, check=True).ok
        recipe.write_text(text.replace("odc-by", "mit"))
        tokenbale.build(recipe, out)
        assert sorted(tokenbale.push(out, "user/name").uploaded) == ["README.md", "recipe.yaml"]
        files = hub.files("user/name")
    assert yaml.safe_load(files["README.md"].split(b"---\n")[1])["license"] == "mit"
    assert yaml.safe_load(files["recipe.yaml"]) == yaml.safe_load(recipe.read_text())
    for path, data in files.items():
        (tmp_path / "download" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "download" / path).write_bytes(data)
    assert tokenbale.build(recipe, tmp_path / "download", check=True).ok


def test_a_hub_source_is_stale_when_its_data_changes_and_not_when_its_prose_does(project, monkeypatch, tmp_path):
    project.recipe.write_text("configs:\n  a: {run: convert, sources: 'hf://datasets/user/web', tokenizer: bpe}\n")
    with Hub() as hub:
        hub.serve_this_process(monkeypatch, tmp_path / "home")
        hub.seed("user/web", {"a.jsonl": b'{"text": "one"}\n', "README.md": b"---\nlicense: mit\n---\n"})
        project.build()
        assert "(https://huggingface.co/datasets/user/web)" in (project.out / "README.md").read_text()
        hub.seed("user/web", {"README.md": b"---\nlicense: mit\n---\nMore words.\n"})
        assert project.build(check=True).ok
        hub.seed("user/web", {"a.jsonl": b'{"text": "two"}\n'})
        assert project.build().built == ["a"]


def test_a_bucket_takes_a_build(project, tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as s3:
        folder = s3.folder()
        built = tokenbale.build(project.recipe, folder)
        assert tokenbale.build(project.recipe, folder, check=True).ok
        project.edit("odc-by", "mit")
        assert tokenbale.build(project.recipe, folder).other_files == ["recipe.yaml", "README.md"]
        assert tokenbale.build(project.recipe, folder, check=True).ok
    assert built.by_config["packed"]["digest"] == project.build().by_config["packed"]["digest"]


def test_ray_gives_the_same_files(project, tmp_path):
    pytest.importorskip("ray")
    project.edit("  code: {run: pack, sources: code/, column: body, length: 16}\n", "")
    done = run_command("build", project.recipe, "-o", tmp_path / "ray", "--ray", "local")
    assert done.returncode == 0, done.stderr
    project.build()
    assert published(tmp_path / "ray") == published(project.out)
