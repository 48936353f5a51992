"""The one rule that gives each data file its split, in every format. docs/sources.md states it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

from tokenbale._base.errors import UsageError
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.listing import Listing
from tokenbale.converters.shared.files import globs
from tokenbale.converters.shared.files.file_names import COMPRESSION, extension_of, some, stem_of

Splits = dict[str, list[File]]
# What the files are: shards of a dataset; documents, whose names may be titles; parts of folders that are each a
# dataset with an index; or parts of such folders that one index has merged.
Kind = Literal["shards", "documents", "datasets", "merged"]

_WORDS = {
    "train": "train|training|trn",
    "validation": "validation|validate|valid|vali|dev|val",
    "test": "test|testing|tst|devtest|eval|evals|evaluation",
    "holdout": "hold[-_]?out|held[-_]?out",
}
_ANY_WORD = "(?:" + "|".join(f"(?P<{split}>{words})" for split, words in _WORDS.items()) + ")(?:set)?"
_MENTION = re.compile(rf"(?<![^-._ 0-9]){_ANY_WORD}(?![^-._ 0-9])", re.I)
_HELD_OUT_WORD = re.compile("|".join(words for split, words in _WORDS.items() if split != "train"))
_PLAIN = re.compile(rf"{_ANY_WORD}(?:[-._ 0-9]|-of-)*", re.I)
_HUB_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*")
_SPLIT_KEY = re.compile(r"split|(^|_)(data|sub)?set$|fold$|partition|stage|phase", re.I)
_FLAG = re.compile(rf"is_?{_ANY_WORD}=(?P<value>true|false|1|0)", re.I)  # a partition such as `is_test=true`
_VARIANT = re.compile(r"train(_[a-z]+)?(?=$|[-._]\d)", re.I)  # `train_sft` in `train_sft-00000-of-00001`
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z]|data(?![a-z]))")  # between the words of `StoriesValid` or `testdata`
_UNION = re.compile(r"(all|full|combined|merged|train(val|dev))([-._ ]?data(set)?)?", re.I)
_OVERRIDE = "To choose the splits yourself, give --split-files NAME=GLOB."


@dataclass(frozen=True)
class _Mention:
    split: str
    is_plain: bool  # the name holds nothing else but numbers, as `val-00` does and `unit_test_code` does not


def splits_by_name(listing: Listing, files: Sequence[File], notes: list[str], kind: Kind = "shards") -> Splits:
    """The files by split, as their names and `--split-files` say."""
    return final_splits(listing, named_splits(listing, files, notes, kind), notes, unlisted=files)


def named_splits(listing: Listing, files: Sequence[File], notes: list[str], kind: Kind = "shards") -> Splits:
    """The files by the split that their paths name. A file whose path names none is training data."""
    if not listing.is_folder and kind in ("shards", "documents"):
        return {"train": list(files)}
    hub_splits = _hub_splits(listing, files, notes) if kind in ("shards", "documents") else {}
    if hub_splits:
        return hub_splits
    paths = {file: tuple(_stem(listing.relative(file)).split("/")) for file in files}
    rule = _Rule(list(paths.values()), kind)
    named = {file: rule.split_of(path) for file, path in paths.items()}
    unions = [file for file, path in paths.items() if named[file] is None and rule.is_union(path)]
    for file in unions:
        listing.ignore(file, "its name suggests that it repeats the rows of all splits")
        del named[file]
    if unions and not listing.split_files:
        left_out = some([listing.relative(file) for file in unions])
        notes.append(
            f"Left out {left_out}. Such a name suggests a file that repeats the rows of all splits. {_OVERRIDE}"
        )
    unnamed = [listing.relative(file) for file in _only_unnamed(listing, named)]
    if unnamed and any(named.values()) and not listing.split_files:
        notes.append(
            f"Some file or folder names show a split. The files whose names show none are read as train: "
            f"{some(unnamed)}. {_OVERRIDE}"
        )
    if not listing.split_files:
        _note_variants([paths[file] for file, split in named.items() if split == "train"], notes)
    splits: Splits = {split: [] for split in _WORDS}
    for file, split in named.items():
        splits.setdefault(split or "train", []).append(file)
    return {split: members for split, members in splits.items() if members} or {"train": []}


def _only_unnamed(listing: Listing, named: Mapping[File, str | None]) -> list[File]:
    """The files whose paths name no split, apart from those that a link also reaches under a held-out name."""
    identities = {file: listing.same_files[file.path].identity for file in named if file.path in listing.same_files}
    held_out = {identity for file, identity in identities.items() if named[file] not in (None, "train")}
    return [file for file, split in named.items() if split is None and identities.get(file) not in held_out]


def _note_variants(training_paths: Sequence[tuple[str, ...]], notes: list[str]) -> None:
    """Say so where names such as `train_sft` and `train_gen`, which may be meant as two splits, become one."""
    matches = (_VARIANT.match(name) for name in {name for path in training_paths for name in path})
    variants = sorted({match[0].lower() for match in matches if match})
    if len(variants) > 1:
        notes.append(f"The files with these names are all read into the one split train: {some(variants)}. {_OVERRIDE}")


def _hub_splits(listing: Listing, files: Sequence[File], notes: list[str]) -> Splits:
    """The splits of files named `data/SPLIT-00000-of-00001`. As on the Hub, no other file counts beside them."""
    matches = {file: _HUB_SHARD.fullmatch(listing.relative(file)) for file in files}
    if not any(matches.values()):
        return {}
    splits: Splits = {split: [] for split in _WORDS}
    others = []
    for file, match in matches.items():
        if match:
            splits.setdefault(match[1], []).append(file)
        else:
            listing.ignore(file, "it is not one of the numbered shards in data/")
            others.append(listing.relative(file))
    if others and not listing.split_files:
        notes.append(f"Only the numbered shards in data/ are read, which leaves out {some(others)}. {_OVERRIDE}")
    return {split: members for split, members in splits.items() if members}


def final_splits(listing: Listing, splits: Splits, notes: list[str], *, unlisted: Sequence[File] = ()) -> Splits:
    """Apply `--split-files`, read linked files once, and say where held-out names still end up in train.

    `--split-files` may also choose from `unlisted`, which are data files that need not be in any split.
    """
    chosen: dict[File, str] = {}
    if listing.split_files:
        splits, chosen = _overridden(listing, splits, unlisted)
    splits = _without_repeats(listing, splits)
    warn_of_held_out(listing, [file for file in splits.get("train", ()) if file not in chosen], notes)
    return splits


def warn_of_held_out(listing: Listing, training_files: Sequence[File], notes: list[str]) -> None:
    names = [listing.relative(file) for file in training_files]
    suspects = [name for name in names if _HELD_OUT_WORD.search(name.lower()) and _looks_held_out(_stem(name))]
    root = _mention(storage.name(listing.root), is_folder=True)
    if not suspects and names and root and root.is_plain and root.split != "train":
        suspects = [storage.name(listing.root) + "/"]
    if suspects:
        notes.append(f"Read as train, although the name suggests held-out data: {some(suspects)}. {_OVERRIDE}")


def held_out_split(name: str) -> str | None:
    """The held-out split that a name such as `dev` or `test_sft` stands for, if any."""
    mention = _mention(name)
    return mention.split if mention and mention.split != "train" else None


def names_a_split(path: str) -> bool:
    return any(_mention(step.rpartition("=")[2]) for step in _stem(path).split("/"))


def _stem(path: str) -> str:
    """The path without its file extension, unless that names a split, as in `corpus.valid`."""
    return COMPRESSION.sub("", path) if _mention(extension_of(path)) else stem_of(path)


def partition_keys(path: str) -> dict[str, str | None]:
    """The keys and values in folder names such as `lang=en`."""
    pairs = (step.partition("=") for step in path.split("/")[:-1])
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, sign, value in pairs
        if key and sign
    }


def _looks_held_out(path: str) -> bool:
    names = [step.rpartition("=")[2] for step in _JOINT.sub("_", path).split("/")]
    mentions = list(filter(None, map(_mention, names)))
    return bool(mentions) and mentions[-1].split != "train"


@lru_cache(maxsize=4096)
def _mention(name: str, *, is_folder: bool = False) -> _Mention | None:
    """The split that a name mentions last: `train_test` is a test set."""
    key, sign, value = name.partition("=")
    flag = _FLAG.fullmatch(name) if is_folder else None
    if flag:
        split = next(split for split in _WORDS if flag[split])
        opposite = "holdout" if split == "train" else "train"
        return _Mention(split if flag["value"].lower() in ("true", "1") else opposite, True)
    if is_folder and sign and _SPLIT_KEY.search(key):
        name = unquote(value)
    words = list(_MENTION.finditer(name))
    if not words:
        return None
    return _Mention(str(words[-1].lastgroup), bool(_PLAIN.fullmatch(name)))


class _Rule:
    """Reads each path from the top. The first name that mentions a split decides, unless a later one is clearer."""

    def __init__(self, paths: Sequence[tuple[str, ...]], kind: Kind) -> None:
        self.kind = kind
        self.children: dict[tuple[str, ...], dict[str, _Mention | None]] = defaultdict(dict)
        for path in paths:
            for depth, name in enumerate(path):
                self.children[path[:depth]][name] = _mention(name, is_folder=depth < len(path) - 1)
        # Folders that hold a name for the training set, and those that hold the bare name of any split.
        self.with_train = set()
        self.with_bare_name = set()
        for folder, names in self.children.items():
            self._read_partition_values(names)
            self._read_joined_words(names)
            for name, mention in names.items():
                if mention and mention.split == "train":
                    self.with_train.add(folder)
                if mention and re.fullmatch(_ANY_WORD, name.rpartition("=")[2], re.I):
                    self.with_bare_name.add(folder)
        self.with_both = {  # a name for the training set, and one for held-out data
            folder
            for folder in self.with_train
            if any(mention and mention.split != "train" for mention in self.children[folder].values())
        }
        self.all_are_named = all(self.children[path[:-1]][path[-1]] for path in paths)

    @staticmethod
    def _read_partition_values(names: dict[str, _Mention | None]) -> None:
        """Under any key, values name splits if one of them is `train`."""
        values = {name: _mention(unquote(name.partition("=")[2])) for name in names if "=" in name}
        if _Mention("train", True) in values.values():
            names.update(values)

    @staticmethod
    def _read_joined_words(names: dict[str, _Mention | None]) -> None:
        """`StoriesValid` names a split where `StoriesTrain` lies beside it. `WebDev` alone names none."""
        spaced = {name: names[name] or _mention(_JOINT.sub("_", name)) for name in names if "=" not in name}
        if any(mention and mention.split == "train" for mention in spaced.values()):
            names.update(spaced)

    def is_union(self, path: tuple[str, ...]) -> bool:
        """Whether this is a file such as `all.jsonl` beside the training and held-out files that were cut from it."""
        return self.kind == "shards" and path[:-1] in self.with_both and bool(_UNION.fullmatch(path[-1]))

    def split_of(self, path: tuple[str, ...]) -> str | None:
        split, may_change = None, True
        for depth, name in enumerate(path):
            folder, is_file = path[:depth], depth == len(path) - 1
            mention = self._own_name(folder, name, is_file) or self.children[folder][name]
            if mention is None or not may_change or self._is_by_chance(mention, folder, is_file):
                continue
            if split is None or mention.is_plain or folder in self.with_train:
                split = mention.split
                may_change = split == "train" or not mention.is_plain or self._only_wraps(path, depth)
        return split

    def _only_wraps(self, path: tuple[str, ...], depth: int) -> bool:
        """Whether a folder such as `test/` only wraps the real splits.

        Nothing inside `test/` leaves the test set, unless `test/` is all that there is and has splits of its own.
        """
        holds_everything = all(len(self.children[path[:above]]) == 1 for above in range(depth + 1))
        return holds_everything and any(path[:below] in self.with_both for below in range(depth + 1, len(path)))

    def _own_name(self, folder: tuple[str, ...], name: str, is_file: bool) -> _Mention | None:
        """Beside `train/`, a dataset `train_small/` or a partition `split=extra/` is a split of its own."""
        value = name.rpartition("=")[2]
        if is_file or folder not in self.with_bare_name or re.fullmatch(_ANY_WORD, value, re.I):
            return None
        is_partition = name.lower().startswith("split=")
        # Lower down, only a dataset that mentions a split is told apart: `en/val/` may lie beside `en/0001/`.
        is_dataset = self.kind == "datasets" and (not folder or self.children[folder][name])
        if is_partition or (is_dataset and not self._holds_splits((*folder, name))):
            return _Mention(re.sub(r"\W", "_", value, flags=re.ASCII), True)
        return None

    def _holds_splits(self, folder: tuple[str, ...]) -> bool:
        return folder in self.with_bare_name

    def _is_by_chance(self, mention: _Mention, folder: tuple[str, ...], is_file: bool) -> bool:
        """Whether a name only happens to hold a split's word, as the document `test results.txt` does."""
        if self.kind == "documents" and is_file and not self.all_are_named:
            is_beside_few = len(self.children[folder]) <= len(_WORDS)
            return not (mention.is_plain and is_beside_few)
        if self.kind == "merged":
            return not (mention.is_plain or folder in self.with_train)
        return False


def _overridden(listing: Listing, splits: Splits, unlisted: Sequence[File]) -> tuple[Splits, dict[File, str]]:
    """The splits under `--split-files`, and the files that it names. If it names train, it lists all that is read."""
    given = [entry.partition("=")[0] for entry in listing.split_files]
    files = dict.fromkeys([*(file for members in splits.values() for file in members), *unlisted])
    answers = {file: _given_split(listing, file) for file in files}
    chosen = {file: split for file, split in answers.items() if split}
    result: Splits = {split: [] for split in ("train", *splits, *given)}
    usual = {file: split for split, members in splits.items() for file in members}
    for file in files:
        if file in chosen:
            result[chosen[file]].append(file)
        elif "train" in given:
            listing.ignore(file, "no glob of --split-files matches it")
        elif file in usual:
            result[usual[file]].append(file)
    if files and not any(result.values()):
        example = listing.relative(next(iter(files)))
        raise UsageError(f"--split-files matches no data file of {listing.root}. Its paths look like {example}.")
    return {split: members for split, members in result.items() if members}, chosen


def _given_split(listing: Listing, file: File) -> str | None:
    """The split that `--split-files` gives a file. A held-out split wins over train."""
    names = {}
    for entry in listing.split_files:
        name, _, pattern = entry.partition("=")
        if _is_named_by(listing, pattern, listing.relative(file)):
            listing.matched_split_files.add(entry)
            names[name] = True
    held_out = [name for name in names if name != "train"]
    if len(held_out) > 1:
        raise UsageError(f"--split-files puts {file.path} in both {held_out[0]} and {held_out[1]}. Narrow one glob.")
    return next(iter(held_out or names), None)


def _is_named_by(listing: Listing, pattern: str, path: str) -> bool:
    """Whether a glob matches a file, its name without the extension, or a folder above it."""
    steps = pattern.removeprefix("./").rstrip("/").split("/")
    forms = [[*steps, "**"]]
    if len(steps) == 1:
        forms.append(["**", *steps, "**"])
    elif storage.absolute(pattern).startswith(listing.root + "/"):  # typed from the current folder
        forms.append([*storage.relative(storage.absolute(pattern), listing.root).split("/"), "**"])
    return any(globs.matches(name.split("/"), form) for name in (path, stem_of(path)) for form in forms)


def _without_repeats(listing: Listing, splits: Splits) -> Splits:
    """Keep one path to each file that links reach twice: a held-out one first, then one that is no link."""
    candidates = [
        ((split == "train", listing.same_files[file.path].is_link), file)
        for split, files in splits.items()
        for file in files
        if file.path in listing.same_files
    ]
    kept: dict[object, File] = {}
    repeats = set()
    for _, file in sorted(candidates, key=lambda candidate: candidate[0]):
        first = kept.setdefault(listing.same_files[file.path].identity, file)
        if first != file:
            listing.ignore(file, f"it is the same file as {listing.relative(first)}, which is read once")
            repeats.add(file)
    return _without(splits, repeats)


def _without(splits: Mapping[str, Sequence[File]], unwanted: set[File]) -> Splits:
    left = {split: [file for file in files if file not in unwanted] for split, files in splits.items()}
    return {split: files for split, files in left.items() if files or not splits[split]}
