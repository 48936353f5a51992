import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import tokenbale
from support.corpora import write_jsonl
from support.tokenizers import sample_texts

RECIPE = """\
card:
  title: Web and code, tokenized
  license: odc-by
  language: [en]
  columns: {score: "Quality, from 0 to 5."}
defaults: {tokenizer: bpe, seed: 1}
configs:
  documents:
    run: convert
    sources:
      - {path: "web/*.jsonl", weight: 70}
      - {path: code/, weight: 30, column: body}
    holdout: {validation: 0.1}
  packed: {run: pack, from: documents, length: 32, shuffle: true}
  code: {run: pack, sources: code/, column: body, length: 16}
"""


@dataclass
class Project:
    """A folder with a recipe, its sources and a tokenizer."""

    folder: Path

    @property
    def recipe(self):
        return self.folder / "recipe.yaml"

    @property
    def out(self):
        return self.folder.parent / "out"

    def edit(self, old, new):
        assert old in self.recipe.read_text()
        self.recipe.write_text(self.recipe.read_text().replace(old, new))

    def add_web(self, name, seed):
        texts = sample_texts(40, seed=seed)
        write_jsonl(self.folder / "web" / name, ({"text": text, "score": at % 6} for at, text in enumerate(texts)))
        return texts

    def build(self, **options):
        return tokenbale.build(self.recipe, self.out, **options)


@pytest.fixture
def project(tmp_path, bpe):
    project = Project(tmp_path / "project")
    shutil.copytree(bpe, project.folder / "bpe")
    project.add_web("0.jsonl", 0)
    write_jsonl(project.folder / "code/0.jsonl", ({"body": text, "score": 1} for text in sample_texts(30, seed=9)))
    project.recipe.write_text(RECIPE)
    return project
