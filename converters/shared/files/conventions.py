"""The files that other tools leave beside a corpus, and why each is no data."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tokenbale._model.columns import TEXT_NAMES, TOKEN_NAMES
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.files.file_names import COMPRESSION, extension_of
from tokenbale.converters.shared.streams import start_of


def _rules(rules: Mapping[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.I | re.S), reason) for pattern, reason in rules.items()]


# These match a file's whole name.
_LEFTOVERS = _rules(
    {
        r"thumbs\.db|desktop\.ini": "the operating system made it",
        r".*_\$folder\$": "it is Hadoop's mark of a folder in a bucket",
        r".*\.done\.txt": "it is dolma's mark of a finished file",
        r".*bloom[-_]?filter.*\.bin": "it is a Bloom filter for finding duplicates",
        r"_[^.]*|_.*\.(parquet|arrow|json|crc)": "pyarrow and Spark pass over names that start with an underscore",
        r"cache-[0-9a-f]{16}.*\.arrow": "it is a cache that `datasets` made",
        r".*\.idx\.(npy|info)": "it is an index of line offsets",
        r".*(_indexmap_.*|-\w+Dataset-.*(index|mapping))\.npy|\w{32}(-\w+Dataset.*-description\.txt|_\w+_idx\.npy)": (
            "it is a cache of sample positions that Megatron made"
        ),
        r"(pytorch_model|adapter_model|training_args|optimizer|scheduler).*\.bin": "it belongs to a model",
    }
)
_DESCRIPTIONS = _rules(
    {
        r"(readme|licen[cs]e|notice)(\.md|\.txt|\.rst)?": "it is a README, a licence or a notice",
        r"(config|dataset_infos?|dataset_dict|state|meta|metadata|stats|sae_lens|licen[cs]es?)\.json": (
            "it describes the dataset"
        ),
        r"(tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab|generation_config)\.json": (
            "it belongs to a tokenizer or a model"
        ),
        r"(md5|sha\d*|check)sums?\.txt": "it lists checksums",
    }
)
# These match a folder in a file's path.
_UNFINISHED = _rules(
    {
        r"(^|/)_temporary/": "it is unfinished work of Spark or Hadoop",
        r"\.incomplete/": "it is unfinished work of `datasets`",
    }
)
# What `datasets` passes over even where a glob in the card matches it.
NEVER_IN_A_CARDS_GLOB = re.compile(r"(^|/)(README\.md|(config|dataset_infos?|dataset_dict)\.json)$|(^|/)(__[^/]*/|\.)")

_DOCUMENTS = ("txt", "text", "md", "rst")
_JSON = ("json", "jsonl", "ndjson")
_SIDE_WORDS = (
    "meta|metadata|stats|statistics|summary|manifest|index|info|logs?|report|config|schema|checksums?|notes?"
    "|files|filelist|urls|counts|lengths|offsets|labels|embeddings|vocab|samples?|preview|expected|requirements"
)
_SIDE_NAME = re.compile(rf"(^|[-._ ])({_SIDE_WORDS})\.[^/]*$", re.I)
_RECORD_KEYS = {*TOKEN_NAMES, *TEXT_NAMES, "messages", "conversations"}
_MOST_LOOKS = 32  # each look into a file may be a request to a server
_SAMPLE_BYTES = 1 << 16


def has_side_name(path: str) -> bool:
    """Whether a name such as `stats.csv` suggests a file about the corpus, and not the corpus."""
    return bool(_SIDE_NAME.search(storage.name(path)))


def descriptions(files: Mapping[str, File]) -> dict[File, str]:
    """The files whose names show that they describe a dataset or a tokenizer. `files` go by relative path."""
    found = dict(_by_name(files, _DESCRIPTIONS))
    tokenizer_folders = {storage.parent(path) for path in files if re.search(r"(tokenizer\w*|vocab)\.json$", path)}
    for path, file in files.items():
        if storage.name(path) in ("merges.txt", "vocab.txt") and storage.parent(path) in tokenizer_folders:
            found[file] = "it belongs to a tokenizer or a model"
    return found


def unfinished(files: Mapping[str, File]) -> dict[File, str]:
    """The files that another tool has not finished writing. `files` go by relative path."""
    return {file: reason for path, file in files.items() for folder, reason in _UNFINISHED if folder.search(path)}


def leftovers(files: Mapping[str, File]) -> dict[File, str]:
    """The caches and logs of other tools. `files` go by relative path."""
    found = dict(_by_name(files, _LEFTOVERS))
    by_folder = defaultdict(list)
    for path, file in files.items():
        by_folder[storage.parent(path)].append(file)
    folders = {above for folder in by_folder for above in _from_the_top(folder)}
    for folder, members in by_folder.items():
        reasons = (_about_folder(above, folders, files) for above in _from_the_top(folder))
        reason = next(filter(None, reasons), None)
        has_underscore = re.search(r"(^|/)_[^/=]*(/|$)", folder)
        for file in members:
            if reason:
                found[file] = reason
            elif has_underscore and extension_of(file.path) not in _DOCUMENTS:  # Jekyll keeps documents in `_posts/`
                found[file] = "pyarrow and Spark pass over folders whose names start with an underscore"
    return found


def _by_name(files: Mapping[str, File], rules: list[tuple[re.Pattern[str], str]]) -> Iterator[tuple[File, str]]:
    any_rule = re.compile("|".join(pattern.pattern for pattern, _ in rules), re.I | re.S)
    for path, file in files.items():
        name = storage.name(path)
        if any_rule.fullmatch(name):
            yield file, next(reason for pattern, reason in rules if pattern.fullmatch(name))


def _from_the_top(folder: str) -> list[str]:
    """A folder and the folders above it: `a/b` gives `a` and `a/b`."""
    steps = folder.split("/") if folder else []
    return ["/".join(steps[: depth + 1]) for depth in range(len(steps))]


def _about_folder(folder: str, folders: set[str], files: Mapping[str, File]) -> str | None:
    name, parent = storage.name(folder), storage.parent(folder)
    if name.startswith("__") and "=" not in name:
        return "`datasets` passes over folders whose names start with two underscores"
    if (
        name in ("attributes", "quality_signals", "minhash", "duplicates")
        and storage.join(parent, "documents") in folders
    ):
        return "it holds attributes of the documents in documents/"
    if name in ("blobs", "refs") and storage.join(parent, "snapshots") in folders:
        return "the Hub's cache names its files in snapshots/"
    if f"{folder}/executor.json" in files and not any(f"{folder}/{kept}" in folders for kept in ("output", "data")):
        return "it is among the logs of datatrove"
    if name in ("logs", "stats", "completions") and storage.join(parent, "executor.json") in files:
        return "it is among the logs of datatrove"
    for output in ("output", "deduped_output", "final_output"):
        if name == "removed" and storage.join(parent, output) in folders:
            return f"it holds the documents that a filter removed from {output}/"
    return None


def json_descriptions(files: Mapping[str, File], *, has_index: bool) -> dict[File, str]:
    """JSON files that hold facts about the data beside them, such as `counts.json`, and no records.

    `has_index` says that the folder also holds data with an index, which is not among `files`.
    """
    found = {file: "it describes the dataset" for path, file in files.items() if storage.name(path) == "index.json"}
    doubtful = set(filter(_may_be_description, files))
    suspects = [file for path, file in files.items() if path in doubtful and file not in found]
    others = [file for path, file in files.items() if path not in doubtful]
    records = next((file for file in others if file.size and extension_of(file.path) in _JSON), None)
    if suspects and not (others or has_index):
        records = max(suspects, key=lambda file: (not has_side_name(file.path), file.size))
        suspects = [file for file in suspects if file != records and has_side_name(file.path)]
    if len(suspects) > _MOST_LOOKS:
        suspects = [file for file in suspects if has_side_name(file.path)][:_MOST_LOOKS]
    sample = start_of(records, _SAMPLE_BYTES) if records and suspects else b""
    for file in suspects:
        keys = _keys_of_description(file)
        is_list_of_names = (
            has_side_name(file.path) and _is_plain_list(start_of(file, 64)) and not _is_plain_list(sample)
        )
        if is_list_of_names or not all(json.dumps(key).encode() in sample for key in keys):
            found[file] = "it describes the dataset, and holds none of its records"
    return found


def _is_plain_list(start: bytes) -> bool:
    """Whether JSON starts as an array of strings or numbers, as a list of file names does."""
    return bool(re.match(rb'\s*\[\s*["\d]', start))


def _may_be_description(path: str) -> bool:
    return path.lower().endswith(".json") or (path.lower().endswith(".jsonl") and has_side_name(path))


def _keys_of_description(file: File) -> list[str]:
    """The keys of a file's single object, or under a name like `manifest.jsonl` of its first. A record gives none."""
    text = start_of(file, _SAMPLE_BYTES).decode("utf-8-sig", "replace").lstrip()
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return []
    if not isinstance(value, dict) or (text[end:].strip() and not has_side_name(file.path)):
        return []
    return [] if _RECORD_KEYS & {key.lower() for key in value} else list(value)


def compressed_copies(files: Mapping[str, File]) -> dict[File, str]:
    """Each `a.jsonl.gz` that lies beside the `a.jsonl` that it was unpacked to."""
    found = {}
    for path, file in files.items():
        plain = files.get(COMPRESSION.sub("", path))
        if plain and plain != file and plain.size and start_of(plain, _SAMPLE_BYTES) == start_of(file, _SAMPLE_BYTES):
            found[file] = f"it is a compressed copy of {storage.name(plain.path)}"
    return found
