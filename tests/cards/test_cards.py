import re
from pathlib import Path

import datasets
import pytest
import yaml
from huggingface_hub import DatasetCard

import tokenbale
from support.corpora import FORMATS, published, random_documents, read_rows, run_command, write_parquet
from support.paths import ROOT

EOS = 50256
PEOPLES = (
    "\ufeff---\r\n# chosen by us\r\nlicense: mit\r\nlanguage:\r\n- no\r\nversion: 1.10\r\n---\r\n"
    "# Our corpus\r\n\r\nWritten by hand.\r\n"
)


@pytest.fixture
def source(tmp_path):
    return write_parquet(tmp_path / "source", random_documents(100), files=2)


def header(folder):
    return yaml.load((folder / "README.md").read_text().split("---\n")[1], yaml.BaseLoader)


def test_configs_are_added_without_touching_the_others(source, tmp_path):
    tokenbale.convert(source, out := tmp_path / "out", config="documents")
    first = {name: data for name, data in published(out).items() if name.startswith("documents/")}
    for length in (16, 32):
        tokenbale.pack(out, out, input_config="documents", config=f"packed-{length}", eos=EOS, length=length)
    assert first
    assert first.items() <= published(out).items()
    widths = {
        name: len(datasets.load_dataset(str(out), name)["train"][0]["input_ids"]) for name in ("packed-16", "packed-32")
    }
    assert widths == {"packed-16": 16, "packed-32": 32}
    assert list(datasets.load_dataset(str(out), split="train")["input_ids"]) == read_rows(source)
    assert tokenbale.verify(out).configs == ["documents", "packed-16", "packed-32"]
    assert not tokenbale.card(out).changed


@pytest.mark.parametrize("to", FORMATS)
def test_the_usage_snippet_runs(to, source, tmp_path, monkeypatch):
    tokenbale.pack(source, tmp_path / "out", eos=EOS, length=16, to=to, config="small")
    monkeypatch.chdir(tmp_path / "out")
    names = {}
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.S)[1], names)
    assert names["tokens"].tolist() == read_rows(".")[:8]


def test_the_card_states_true_counts_and_a_command_that_reproduces_the_data(source, tmp_path):
    report = tokenbale.pack(source, out := tmp_path / "out", eos=EOS, length=16, shuffle=True, holdout="test=0.2")
    card = DatasetCard.load(out / "README.md")
    counts = {split["name"]: split["num_examples"] for split in card.data["dataset_info"][0]["splits"]}
    assert counts == {name: len(read_rows(out, name)) for name in ("train", "test")}
    assert (card.data["size_categories"], card.data["license"]) == (["n<1K"], None)
    assert report.digest in card.text
    command = re.search(r"```sh\ntokenbale (.*?)```", card.text, re.S)[1].replace("\\\n", " ")
    assert run_command(*command.split(), cwd=tmp_path).returncode == 0
    assert published(tmp_path / "OUT") == published(out)


def test_what_people_wrote_survives_and_a_second_run_changes_nothing(source, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "README.md").write_bytes(PEOPLES.encode())
    for length in (16, 8):
        tokenbale.pack(source, out, eos=EOS, length=length, overwrite=True)
    data = (out / "README.md").read_bytes()
    for line in PEOPLES.lstrip("\ufeff").splitlines(keepends=True):
        assert line.encode() in data
    assert (header(out)["language"], data.count(b"tokenbale:begin default")) == (["no"], 1)
    assert not tokenbale.card(out).changed


def test_check_shows_a_diff_and_changes_nothing(source, tmp_path):
    rows = tokenbale.pack(source, out := tmp_path / "out", eos=EOS, length=16).rows
    true = (out / "README.md").read_text()
    (out / "README.md").write_text(stale := true.replace(f"num_examples: {rows}", "num_examples: 1"))
    done = run_command("card", out, "--check")
    assert (done.returncode, "-    num_examples: 1\n" in done.stdout, (out / "README.md").read_text()) == (
        1,
        True,
        stale,
    )
    assert not tokenbale.verify(out).ok
    tokenbale.card(out)
    assert (out / "README.md").read_text() == true


def test_a_bare_parquet_folder_gets_a_card_that_follows_its_files(source):
    (source / "README.md").write_text("")
    for files in (2, 3, 1):
        for path in source.glob("*.parquet"):
            path.unlink()
        write_parquet(source, documents := random_documents(10 * files), files=files)
        assert tokenbale.card(source).changed
        assert not tokenbale.card(source).changed
        assert list(datasets.load_dataset(str(source), split="train")["input_ids"]) == documents


@pytest.mark.parametrize("to", ["mds", "megatron"])
def test_a_strangers_binary_folder_gets_a_card(to, source, tmp_path):
    digest = tokenbale.convert(source, out := tmp_path / "out", to=to).digest
    for name in ("tokenbale.json", "README.md"):
        (out / name).unlink()
    assert digest in tokenbale.card(out).card
    assert tokenbale.card(out, check=True).ok
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(str(out))


def test_text_from_data_and_file_names_stays_text(tmp_path):
    hostile = "a|b\n---\nlicense: x\n```\n<!-- tokenbale:end default -->\n<script>"
    source = write_parquet(tmp_path / "$(x) `y` <b>|z", [[1, 2]], **{hostile: [1]})
    tokenbale.convert(source, out := tmp_path / "out", to="parquet")
    text = (out / "README.md").read_text()
    assert "license" not in header(out)
    assert datasets.load_dataset(str(out), split="train").column_names[-1] == hostile
    body = re.sub(r"(`+).*?\1", "", text.split("\n---\n", 1)[1], flags=re.S)
    assert ("<script>" in body, "<b>" in body) == (False, False)
    assert not tokenbale.card(out).changed


def test_the_example_card_is_what_the_code_writes(tmp_path):
    tokenbale.pack(ROOT / "examples" / "mds", tmp_path / "out", eos=EOS, holdout="validation=0.1")

    def without_sizes(path):
        """The card without what depends on the versions of libraries."""
        return re.sub(
            r"stamp \w+|-\w{8}\.parquet|download_size: \d+|[\d.]+ kB|written with .*",
            "",
            path.read_text(encoding="utf-8"),
        )

    advice = f"Copy README.md to docs/example-card.md and .card/ to docs/, from {tmp_path / 'out'}."
    assert without_sizes(tmp_path / "out" / "README.md") == without_sizes(ROOT / "docs" / "example-card.md"), advice


@pytest.mark.parametrize("name", ["C++", "../up", "data"])
def test_a_config_whose_name_we_cannot_write_is_refused_before_any_other_is_converted(name, tmp_path):
    write_parquet(folder := tmp_path / "theirs", random_documents(10), files=2)
    configs = [{"config_name": item, "data_files": f"part-{at}.parquet"} for at, item in enumerate(["en", name])]
    (folder / "README.md").write_text(f"---\n{yaml.dump({'configs': configs})}---\n")
    with pytest.raises(tokenbale.UsageError, match="--input-config"):
        tokenbale.convert(folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert tokenbale.convert(folder, tmp_path / "out", input_config=name, config="other").rows == 5
