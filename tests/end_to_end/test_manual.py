import gzip
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tokenbale
from support.corpora import flat, naive_pack, read_rows, run_command, write_jsonl, write_parquet
from support.hub import Hub
from support.paths import ROOT
from support.tokenizers import reference_ids, sample_texts, special_id, write_tokenizer

SMALLER = {"10B": "20k", "500M": "20k", "=0.001": "=0.1", "12345": "3", "sleep 30": "sleep 0.1"}


def test_the_generated_files_are_current():
    for path, make in runpy.run_path(str(ROOT / "scripts" / "generate.py"))["GENERATED"].items():
        assert path.read_text(encoding="utf-8") == make(), f"{path.name} is out of date: run scripts/generate.py"


def test_links_lead_to_pages_and_headings_that_exist():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\(([^):#]+)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(encoding="utf-8"), re.M)
            assert anchor in ("", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings)), (
                page
            )


def test_each_report_has_the_keys_that_the_manual_lists(bpe, tmp_path):
    source, out = write_parquet(tmp_path / "ids", reference_ids(bpe, sample_texts(50))), tmp_path / "out"
    reports = {
        "a dry run": tokenbale.convert(source, out, dry_run=True),
        "pack, convert, unpack, repair": tokenbale.convert(source, out),
        "inspect": tokenbale.inspect(out),
        "verify": tokenbale.verify(out),
        "search": tokenbale.search(out, "the", tokenizer=bpe),
        "audit": tokenbale.audit(out),
        "card": tokenbale.card(out),
        "census": tokenbale.census(bpe, tmp_path / "census"),
        "inspect of a census": tokenbale.inspect(tmp_path / "census"),
        "identify": tokenbale.identify(out, census=tmp_path / "census"),
        "compare": tokenbale.compare([bpe, bpe]),
    }
    with Hub() as hub:
        pushed = run_command("push", out, "user/name", "--json", env=hub.environment(tmp_path / "home"))
    reports["push"] = json.loads(pushed.stdout)
    sections = re.findall(
        r"^## Report of (.*?)\n(.*?)(?=^##? |\Z)",
        "".join(page.read_text() for page in ROOT.glob("docs/*.md")),
        re.M | re.S,
    )
    listed = {
        title: {"ok", *re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", text, re.M)))}
        for title, text in sections
        if title in reports
    }
    assert {title: set(report) for title, report in reports.items()} == listed


def lay_out(folder, hub):
    """What the how-to page starts from. A local folder stands in for each model of the Hub."""
    for seed, name in enumerate(("openai-community/gpt2", "FacebookAI/roberta-base", "google/gemma-2-2b")):
        write_tokenizer(folder / name, seed=seed)
    gpt2, texts = folder / "openai-community/gpt2", sample_texts(600)
    documents, eos = reference_ids(gpt2, texts), special_id(gpt2)
    for name in ("web", "code"):
        write_parquet(folder / name, documents)
    for name, to in {
        "corpus": "mds",
        "partial": "mds",
        "copied": "mds",
        "lost-index": "mds",
        "fast-llm": "fast-llm",
    }.items():
        tokenbale.convert(folder / "web", folder / name, to=to, shard_size="20KB", compression="none")
        (folder / name / "tokenbale.json").unlink()
    next(folder.glob("partial/*.mds")).unlink()
    os.truncate(next(folder.glob("copied/*.mds")), 9000)
    (folder / "lost-index/index.json").unlink()
    for number in range(4):
        lines = write_jsonl(folder / f"texts/{number}.jsonl", ({"text": text} for text in texts[number::4]))
        hub.seed("user/texts", {lines.name: lines.read_bytes()})
        subprocess.run(["gzip", lines], check=True)
    write_parquet(folder / "openwebtext", naive_pack(documents, 1024, eos))
    np.array(flat(naive_pack(documents, 1, eos)), np.uint16).tofile(folder / "unknown.bin")
    return eos


@pytest.mark.slow
def test_the_how_to_commands_run(tmp_path):
    page = (ROOT / "docs" / "how-to.md").read_text()
    with Hub() as hub:
        for large, small in (SMALLER | {"50256": str(lay_out(tmp_path, hub))}).items():
            page = page.replace(large, small)
        environment = hub.environment(tmp_path / "home") | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        }
        blocks = re.findall(r"```(sh|bash)\n(.*?)```", page, re.S)
        assert len(blocks) == 10
        for kind, script in blocks:
            tasks = (
                [{"SLURM_ARRAY_TASK_ID": str(at), "SLURM_ARRAY_TASK_COUNT": "4"} for at in range(4)]
                if kind == "bash"
                else [{}]
            )
            shell = [shutil.which("bash"), "-c" if kind == "bash" else "-ec", script]
            processes = [subprocess.Popen(shell, cwd=tmp_path, env=environment | task) for task in tasks]
            try:
                assert {process.wait(300) for process in processes} == {0}, script
            finally:
                for process in processes:
                    process.kill()
        assert {path.partition("/")[0] for path in hub.files("user/sae-rows")} >= {"data", "best-fit", "sae_lens.json"}
    assert read_rows(tmp_path / "text", column="text") == sample_texts(600)
    assert len(read_rows(tmp_path / "tokens")) == 600


@pytest.mark.slow
def test_the_slurm_loop_ends_in_every_job_when_one_meets_a_broken_line(tmp_path):
    (script,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs" / "how-to.md").read_text(), re.S)
    write_tokenizer(tmp_path / "openai-community/gpt2")
    (tmp_path / "texts").mkdir()
    for number, ending in enumerate([b"", b"{broken\n"]):
        (tmp_path / f"texts/{number}.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a b"}\n' * 3000 + ending))
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_COUNT": "2"}
    script = script.replace("sleep 30", "sleep 0.1").replace("tokenbale ", f"{sys.executable} -m tokenbale ")
    jobs = [
        subprocess.Popen(
            [shutil.which("bash"), "-c", script], cwd=tmp_path, env=environment | {"SLURM_ARRAY_TASK_ID": task}
        )
        for task in "01"
    ]
    try:
        assert [job.wait(120) for job in jobs] == [1, 1]
    finally:
        for job in jobs:
            job.kill()
