"""Runs the cases of the grid, and reduces each result to the facts that no release may change."""

import base64
import hashlib
import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from compatibility.cases import CASES

import tokenbale

RECORDED = Path(__file__).with_name("recorded.json")
REPORT_VALUES = ("ok", "dry_run", "format", "config", "configs", "rows", "tokens", "digest", "splits", "shards")
MANIFEST_VALUES = (
    *("name", "format", "column", "sidecar_columns", "rows_are", "row_length", "separators", "packed_from"),
    *("lost_tokens", "untracked_padding", "recipe", "command"),
)


class Grid:
    """Runs each case once, in the current folder, which must hold the inputs."""

    def __init__(self):
        self._results = {}

    def result(self, name):
        if name not in self._results:
            source = self._prepare(name)
            try:
                facts = _run(CASES[name], source, f"out/{name}")
            except tokenbale.TokenbaleError as error:
                public = next(kind for kind in type(error).__mro__ if kind.__name__ in tokenbale.__all__)
                facts = {"error": public.__name__}
                print(f"{name}: {error}")  # pytest shows this if the case was meant to succeed
            self._results[name] = json.loads(json.dumps(facts))
        return self._results[name]

    def _prepare(self, name):
        """Run the cases that this one reads, and return its source."""
        case = CASES[name]
        sources = case.source if isinstance(case.source, list) else [case.source]
        for source in sources:
            if source.startswith("out/"):
                self.result(source.removeprefix("out/"))
        if case.into:
            self.result(case.into)
            shutil.copytree(f"out/{case.into}", f"out/{name}")
        if not case.damage:
            return case.source
        action, pattern = case.damage
        copy = shutil.copytree(case.source, f"damaged/{name}")
        victim = min(Path(copy).rglob(pattern))
        if action == "cut":
            victim.write_bytes(victim.read_bytes()[:-100])
        else:
            victim.unlink()
        return copy


def _run(case, source, destination):
    options = {"workers": 1, **case.options}
    if case.verb == "load":
        return {"values": _loaded_values(source, **options)}
    report = getattr(tokenbale, case.verb)(source, destination, **options)
    facts = {key: report[key] for key in (*REPORT_VALUES, "ledger", "sources") if key in report}
    facts["keys"] = dict.fromkeys(sorted(report), 1)
    facts["skipped"] = len(report["skipped"])
    if "lost" in report:
        facts["lost"] = [[loss["first_row"], loss["rows"]] for loss in report["lost"]]
    facts["files"] = [_without_stamp(name) for name in published_files(destination)]
    if not report["dry_run"]:
        manifest = json.loads(Path(destination, "tokenbale.json").read_text(encoding="utf-8"))
        facts["format_version"] = manifest["format_version"]
        facts["manifest"] = [_config_facts(config, destination, report) for config in manifest["configs"]]
    return facts


def published_files(folder):
    names = (path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith("."))


def _without_stamp(name):
    return re.sub(r"[-_][0-9a-f]{8}(?=\.)", "", name)


def _config_facts(config, folder, report):
    facts = {key: config[key] for key in MANIFEST_VALUES}
    facts["command"] = " ".join(config["command"])
    facts["agrees_with_report"] = [config["ledger"] == report["ledger"], config["sources"] == report["sources"]]
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(config["arrow_schema"])))
    facts["schema"] = [_describe_field(field) for field in schema]
    facts["tokenizer"] = None
    if config["tokenizer"]:
        facts["tokenizer"] = {key: config["tokenizer"][key] for key in ("name", "hash", "largest_id", "eos", "bos")}
    facts["splits"] = {name: _split_facts(split, folder) for name, split in config["splits"].items()}
    if any(split["shards"] for split in config["splits"].values()):
        facts["values"] = _loaded_values(folder, input_config=config["name"], streaming=True, workers=1)
    return facts


def _describe_field(field):
    marks = [f"{key.decode()}={value.decode()}" for key, value in sorted((field.metadata or {}).items())]
    return " ".join([field.name, str(field.type), *marks])


def _split_facts(split, folder):
    tallies = [shard["tally"] for shard in split["shards"]]
    fields = ("rows", "tokens", "smallest_id", "largest_id", "shortest", "longest", "histogram", "id_sum", "length_sum")
    return {
        "shard_rows": [tally["rows"] for tally in tallies],
        "tallies": _short_hash([[tally[field] for field in fields] for tally in tallies]),
        "tail_padding": split["tail_padding"],
        "origins": [
            [entry["start"], entry["stop"], _short_hash(pq.read_table(Path(folder, entry["file"]["path"])).to_pydict())]
            for entry in split["origins"]
        ],
    }


def _loaded_values(source, **options):
    """For each split, its row count, its column names, and a hash of every value in it."""
    values = {}
    for name, split in tokenbale.load(source, cache_dir="cache", **options).items():
        rows = [row for table in split.with_format("arrow").iter(1000) for row in table.to_pylist()]
        values[str(name)] = [len(rows), ",".join(split.column_names), _short_hash(rows)]
    return values


def _short_hash(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:12]
