import re

import pytest
import yaml

import tokenbale
from support.corpora import published, read_rows, read_table, write_jsonl, write_parquet
from support.paths import ROOT
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer
from tokenbale._model.manifest import read_manifest


def configs_of(folder):
    return {config.name: config for config in read_manifest(str(folder)).configs}


def test_a_recipe_gives_the_rows_of_the_commands_that_it_stands_for(tmp_path):
    report = tokenbale.build(ROOT / "examples/recipe.yaml", tmp_path / "built")
    documents = tokenbale.convert(ROOT / "examples/mds", tmp_path / "a", eos=50256, seed=1, holdout="validation=0.1")
    packed = tokenbale.pack(tmp_path / "a", tmp_path / "b", seed=1, shuffle=True)
    assert [facts["digest"] for facts in report.by_config.values()] == [documents.digest, packed.digest]


def test_each_source_is_read_with_its_own_options(project):
    project.recipe.write_text(
        "defaults: {tokenizer: bpe, where: score > 4}\n"
        "configs:\n  a:\n    run: convert\n    sources: [web, {path: code, column: body, where: null}]\n"
    )
    project.build()
    texts, bpe = sample_texts(40)[5::6] + sample_texts(30, seed=9), project.folder / "bpe"
    assert read_rows(project.out) == [[*ids, special_id(bpe)] for ids in reference_ids(bpe, texts)]


def test_a_default_applies_only_where_it_has_a_meaning(project):
    write_tokenizer(project.folder / "other", seed=5)
    write_parquet(project.folder / "ids", [[1, 2, 3]] * 20)
    project.recipe.write_text("""\
defaults:
  tokenizer: bpe
  column: body
  special_tokens: ids
  train_on: last
  holdout: {validation: 0.2}
  seed: 3
  length: 16
  pad: 0
configs:
  packed: {run: pack, from: documents}
  documents: {run: convert, sources: code, tokenizer: other}
  padded: {run: pack, from: documents, tail: pad}
  back: {run: unpack, from: padded}
  ids: {run: pack, sources: ids, column: null, holdout: null}
""")
    project.build()
    configs = configs_of(project.out)
    assert configs["documents"].recipe.keys() == {"tokenizer", "column", "special_tokens", "holdout", "seed", "config"}
    assert not configs["packed"].recipe.keys() & {"tokenizer", "column", "holdout", "seed", "pad"}
    assert (configs["packed"].tokenizer.name, configs["padded"].separators.pad) == ("other", 0)
    assert configs["ids"].tokenizer.name == "bpe"
    for split in ("train", "validation"):
        sizes = [read_table(project.out, split, input_config=name).num_rows for name in ("back", "documents")]
        assert sizes[0] == sizes[1]
    assert project.build(check=True).ok


def test_a_default_drops_the_columns_that_are_there_and_names_the_others(project):
    write_parquet(project.folder / "ids", [[1, 2, 3]] * 4)
    project.recipe.write_text("defaults: {drop_columns: [url, id]}\nconfigs:\n  a: {run: convert, sources: ids}\n")
    assert "names 'url'" in str(project.build())
    assert configs_of(project.out)["a"].schema.names == ["input_ids"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("length: 16", "lenght: 16", "line 15: code has no key 'lenght'. The nearest is 'length'."),
        ("configs:", "config:", "line 7: a recipe has no key 'config'. The nearest is 'configs'."),
        ("license", "licence", "line 3: card has no key 'licence'. The nearest is 'license'."),
        ("license", "configs", "line 3: tokenbale generates the card's key 'configs', so a recipe cannot set it."),
        ("seed", "Seed", "line 6: defaults has no key 'Seed'. The nearest is 'seed'."),
        ("weight: 30", "wieght: 30", "line 12: a source has no key 'wieght'. The nearest is 'weight'."),
        ("length: 16", "for: trl", "The key for --for is 'consumer'."),
        ("length: 16", "--max-tokens: 5", "The nearest is 'max_tokens'."),
        ("weight: 30", "shuffle: true", "line 12: shuffle applies to a whole config"),
        (", weight: 30", "", "line 10: only some of the sources have a weight"),
        ("weight: 30", "weight: 30%", "only some of the weights end in %"),
        ("weight: 30", "weight: -1", "line 12: weight must be one number above 0"),
        ("run: convert", "run: convert\n    length: 5", "line 10: convert has no option 'length'. It is for pack."),
        ("run: convert", "run: convrt", "line 9: run must be pack, convert or unpack. The nearest is 'convert'."),
        ("    run: convert\n", "", "line 8: the config documents needs `run: pack`"),
        ("from: documents", "from: document", "line 14: the recipe has no config 'document'. The nearest is"),
        ("from: documents", "from: packed", "line 14: a config cannot be made from itself"),
        ("from: documents, ", "", "needs either `sources` or `from`"),
        ("  code: {", "  packed: {", "line 15: 'packed' is already set on line 14"),
        ("  code: {", "  Packed: {", "would share a folder"),
        ("  code: {", "  ../up: {", "cannot name a config"),
        ("length: 16", "length: long", "line 15: length: "),
        ("length: 16", "length: [1, 2]", "length must be a single value"),
        ("length: 16", "length: ", "length has no value"),
        ("shuffle: true", "shuffle: maybe", "line 14: shuffle must be true or false"),
        ("length: 16", "overwrite: true", "Give --overwrite to `tokenbale build`"),
        ("length: 16", "length: !!python/name:os.system x", "takes no YAML tag"),
        ("length: 16", "split_files: {test: /home/me/*}", "Write its globs relative to the source's folder"),
        ("  title:", "\ttitle:", "line 2: it is not valid YAML"),
        ("length: 32", "to: mds", "a folder holds one format"),
        ("length: 32", "strategy: single, too_long: split", "line 14, config packed: `strategy` single puts"),
        ("length: 16", "seed: 4", "line 15, config code: `seed` is used by"),
        ("sources: code/", "sources: 's3://key:hunter2@bucket/x'", "line 15: s3://bucket/x was given with a password"),
        ('"web/*.jsonl"', "*.jsonl", "line 11: it is not valid YAML"),
        ("from: documents", "sources: [{from: documents}, absent]", "there is no such file"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_any_work(project, old, new, message):
    project.edit(old, new)
    with pytest.raises(tokenbale.TokenbaleError, match=re.escape(message)):
        project.build()
    assert not project.out.exists()


@pytest.mark.slow
def test_a_recipe_saved_on_windows_with_anchors_reads_the_same(project, tmp_path):
    tokenbale.build(project.recipe, tmp_path / "plain")
    project.edit("packed: {run: pack,", "packed: {<<: &packing {run: pack},")
    project.edit("code: {run: pack,", "code: {<<: *packing,")
    project.recipe.write_bytes(b"\xef\xbb\xbf" + project.recipe.read_bytes().replace(b"\n", b"\r\n"))
    project.build()
    assert published(project.out) == published(tmp_path / "plain")


def test_paths_are_relative_to_the_recipe_and_never_to_the_current_folder(project, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (project.folder / "bpe").rename(tmp_path / "bpe")
    with pytest.raises(tokenbale.UsageError, match=r"line 6: bpe is in the current folder.*Write \.\./bpe"):
        project.build()


def test_the_published_recipe_has_no_absolute_path_and_no_comment(project, tmp_path):
    (project.folder / "web").rename(tmp_path / "web")
    project.edit('"web/', f'"{tmp_path}/web/')
    project.edit("tokenizer: bpe", f"tokenizer: {project.folder}/bpe, work_dir: {tmp_path}/scratch")
    project.edit("sources: code/", f"sources: 'file://{project.folder}/code'")
    project.edit("configs:", "# password: hunter2\nconfigs:")
    project.build()
    for path, data in published(project.out).items():
        assert str(tmp_path).encode() not in data, path
        assert b"hunter2" not in data, path
    copy = yaml.safe_load((project.out / "recipe.yaml").read_text())
    assert copy["defaults"] == {"tokenizer": "bpe", "seed": 1}
    assert copy["configs"]["documents"]["sources"][0] == {"path": "web/*.jsonl", "weight": 70}
    documents = configs_of(project.out)["documents"]
    assert {"pyarrow", "tokenizers"} <= documents.library_versions.keys()
    assert all(source.digest for source in documents.sources)
    (tmp_path / "web").rename(project.folder / "web")
    project.recipe.write_bytes((project.out / "recipe.yaml").read_bytes())
    assert project.build(check=True).ok


def test_a_recipe_in_the_dataset_is_never_overwritten(project):
    text = "# Mine\nconfigs:\n  a: {run: convert, sources: ../project/web}\n"
    project.out.mkdir()
    (project.out / "recipe.yaml").write_text(text)
    with pytest.raises(tokenbale.UsageError, match="is another recipe"):
        project.build()
    tokenbale.build(project.out / "recipe.yaml", project.out)
    assert (project.out / "recipe.yaml").read_text() == text
    (project.out / "recipe.yaml").write_text(text.replace("../project", str(project.folder)))
    with pytest.raises(tokenbale.UsageError, match="line 3: this path is absolute"):
        tokenbale.build(project.out / "recipe.yaml", project.out)


def test_defaults_that_shape_ids_leave_a_config_of_text_alone(project):
    write_jsonl(project.folder / "ids.jsonl", [{"input_ids": [5, 6], "q": [1, 1]}])
    configs = "configs:\n  ids: {run: convert, sources: ids.jsonl}\n  text: {run: convert, sources: web/}\n"
    project.recipe.write_text("defaults: {eos: 9, dtype: uint16, fill: {q: 0, other: 0}}\n" + configs)
    assert project.build().built == ["ids", "text"]
    assert read_table(project.out, input_config="ids").to_pylist() == [{"input_ids": [5, 6, 9], "q": [1, 1, 0]}]
    assert read_table(project.out, input_config="text").column_names == ["text", "score"]
    project.recipe.write_text("defaults: {eos: 9, fill: {q: 0}, dedup: true}\n" + configs)
    with pytest.raises(tokenbale.UsageError, match=r"dedup. needs token ids"):
        project.build()
