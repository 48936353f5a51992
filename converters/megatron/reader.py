"""Megatron `.bin/.idx` pairs: a prefix, either file, a folder, or a file that lists a blend."""

import re
from collections.abc import Sequence
from functools import partial

from tokenbale._base import limits
from tokenbale._base.errors import DataError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.base import Claim, Listing
from tokenbale.converters.megatron.index import MAGIC, open_pair
from tokenbale.converters.shared.files import claims
from tokenbale.converters.shared.files.splits import splits_by_name
from tokenbale.converters.shared.ids import flat
from tokenbale.converters.shared.ids.flat import Flat, Missing, companion

_OF_A_KEY = re.compile(r"(.*)_[^_/]+_(document|sentence)")
_WEIGHT = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)


def prefixes_of(listing: Listing) -> dict[str, File]:
    """Each prefix with its `.bin` file, or with its `.idx` file if the listing has no `.bin` for it."""
    prefixes: dict[str, File] = {}
    for file in listing.with_suffix(".bin", ".idx"):
        prefixes.setdefault(file.path[:-4], file)
    return prefixes


def claim(listing: Listing) -> Claim:
    if _blend(listing):
        return Claim(companions=listing.files, evidence="index")
    ruled_out, has_pair = {}, False
    for prefix, file in prefixes_of(listing).items():
        is_index = file.path.lower().endswith(".idx")
        if is_index and not companion(listing, f"{prefix}.bin") and _is_foreign_index(file):
            ruled_out[file] = "it is an index of another kind than Megatron's"
        elif not has_pair:
            has_pair = is_index or bool(companion(listing, f"{prefix}.idx"))
    if not has_pair:
        return Claim(evidence="index")
    indexes = tuple(file for file in listing.with_suffix(".idx") if file not in ruled_out)
    return Claim(tuple(listing.with_suffix(".bin")), indexes, "index", ruled_out)


def _is_foreign_index(file: File) -> bool:
    """Whether an `.idx` file with no `.bin` beside it belongs to some other file, as `a.jsonl.idx` does."""
    return not claims.first_bytes(file, 16).startswith((MAGIC, b"TNTIDX"))


def open_prefix(listing: Listing, notes: list[str], prefix: str, *, use_documents: bool = True) -> Flat:
    index, data = companion(listing, f"{prefix}.idx"), companion(listing, f"{prefix}.bin")
    if data is None:
        raise Missing(f"{prefix}.bin", "this file is missing", "Copy it from where you got it.")
    if index is None:
        fix = "Copy it from where you got it, or rebuild it with `tokenbale repair --eos ID --input-dtype DTYPE`."
        raise Missing(f"{prefix}.idx", "this file is missing", fix)
    return open_pair(index, data, notes, use_documents=use_documents)


def open_source(listing: Listing, options: ReadOptions) -> Source:
    notes: list[str] = []
    opener = partial(open_prefix, listing, notes)
    blend = _blend(listing)
    if blend:
        opened = flat.open_each(opener, [prefix for _, prefix in blend])
        note_weights([weight for weight, _ in blend], opened, notes)
        listed = [(f"{prefix}.bin", item) for (_, prefix), item in zip(blend, opened, strict=True)]
        splits = flat.regrouped(listing, {"train": listed}, notes)
        return flat.source_of("megatron", listing, splits, options, notes, files=listing.files)
    files = [file for file in prefixes_of(listing).values() if not _is_empty_pair(listing, file)]
    by_split = splits_by_name(listing, files or list(prefixes_of(listing).values()), notes)
    _note_other_keys([storage.relative(file.path[:-4], listing.root) for file in files], notes)
    pairs = {split: flat.open_each(opener, [file.path[:-4] for file in items]) for split, items in by_split.items()}
    return flat.source_of("megatron", listing, pairs, options, notes)


def _note_other_keys(prefixes: Sequence[str], notes: list[str]) -> None:
    """Megatron writes one pair for each of its `--json-keys`. Say so if another key's pair joins that of the text."""
    known = set(prefixes)
    for match in filter(None, map(_OF_A_KEY.fullmatch, prefixes)):
        text = f"{match[1]}_text_document"
        if text in known and text != match[0]:
            notes.append(
                f"Both {text} and {match[0]} are read, although their names suggest that they were made from the "
                "same documents. To read only one, give its path as the source."
            )
            return


def _is_empty_pair(listing: Listing, file: File) -> bool:
    """Whether a `.bin` file and its index, if it has one, both have 0 bytes. The listing learns of it."""
    index = None if file.size else companion(listing, file.path[:-4] + ".idx")
    if file.size or (index and index.size):
        return False
    listing.ignore(file, "it is empty")
    return True


def _blend(listing: Listing) -> list[tuple[float | None, str]]:
    """The weights and prefixes in a file like those of `--data-args-path`, or nothing for any other file."""
    file = listing.files[0] if len(listing.files) == 1 and not listing.is_folder else None
    if file is None or file.size > limits.YAML_BYTES or not re.search(r"/[^/.]*$|\.(txt|blend|list)$", file.path, re.I):
        return []
    text = storage.read(file.path).to_pybytes().decode("utf-8-sig", "replace")
    words = [
        word.strip("\"'") for word in re.findall(r"\"[^\"\n]*\"|'[^'\n]*'|[^\s,;]+", re.sub(r"(?m)^\s*#.*", "", text))
    ]
    weighted = len(words) % 2 == 0 and all(map(_WEIGHT.fullmatch, words[::2]))
    names = [re.sub(r"\.(bin|idx)$", "", word) for word in (words[1::2] if weighted else words)]
    prefixes = [name if storage.is_remote(name) else storage.join(listing.root, name) for name in names]
    plausible = (prefix for prefix in prefixes[:4] if len(prefix) < 1024 and prefix.isprintable())
    # A text file that happens to hold URLs must not make us ask those servers.
    near = (prefix for prefix in plausible if not storage.is_remote(prefix) or storage.contains(listing.root, prefix))
    if not any(storage.stat(f"{prefix}.idx") for prefix in near if len(storage.name(prefix).encode()) < 250):
        return []
    return [(float(words[2 * at]) if weighted else None, storage.absolute(item)) for at, item in enumerate(prefixes)]


def note_weights(weights: Sequence[float | None], opened: Sequence[Flat | DataError], notes: list[str]) -> None:
    """Say so where a blend's weights are not simply its files' shares of the tokens."""
    tokens = [item.tokens for item in opened if isinstance(item, Flat)]
    known = [weight for weight in weights if weight is not None]
    if len(known) == len(tokens) == len(opened) and sum(known) > 0 and any(tokens):
        shares = [weight / sum(known) for weight in known]
        if any(abs(share - count / sum(tokens)) > 1e-4 for share, count in zip(shares, tokens, strict=True)):
            listed = ", ".join(f"{share:.4g}" for share in shares[:8])
            if len(shares) > 8:
                listed += ", ..."
            notes.append(
                f"The blend's weights ({listed}) are not applied: each document is read once. "
                "To mix by these weights, give the files as separate sources, with --weights."
            )
