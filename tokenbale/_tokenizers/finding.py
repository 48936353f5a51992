"""Find the tokenizer that a user or a manifest names."""

import json
import os
from dataclasses import replace

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._model.config import TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._tokenizers import companions as companion_files
from tokenbale._tokenizers.companions import Companions
from tokenbale._tokenizers.definition import FILE_NAME, SENTENCEPIECE, TIKTOKEN, Definition, read_file
from tokenbale._tokenizers.hub_models import Snapshot, parse_reference
from tokenbale._tokenizers.kinds import detection, tiktoken, vocab_merges
from tokenbale._tokenizers.kinds.base import Described
from tokenbale._tokenizers.special_tokens import SpecialTokens
from tokenbale._tokenizers.tokenizer import Tokenizer, start_loading


def find_tokenizer(
    name: str, census: str | None, regex: str | None = None, *, load_for: str | None = None
) -> Tokenizer:
    """Return the tokenizer at a path. If there is none, look in `census`, or without a census on the Hub.

    `regex` is the split pattern, for the kinds of file that do not hold one. A caller that will encode text may
    give its `special_tokens` mode as `load_for`. The library then loads the file while this process hashes it.
    """
    name = name.strip()
    if name.lower().startswith(tiktoken.PREFIX):
        detection.refuse_pattern(regex, name)
        return _build(tiktoken.describe_named(name[len(tiktoken.PREFIX) :].strip().lower()), name, name, Companions())
    reference = parse_reference(name)
    is_hub_page = reference is not None and storage.is_remote(name)
    file = None if is_hub_page else _stored_file(storage.absolute(name))
    if file is not None:
        companions = companions_of(file.path)
        described = detection.describe(read_file(file), file.path, companions, regex)
        return _build(described, file.path, storage.name(storage.absolute(name)), companions, load_for=load_for)
    if census is not None:
        detection.refuse_pattern(regex, name)
        return _from_census(census, name)
    if reference is None:
        raise UsageError(
            f"{name}: there is no such tokenizer file or folder, and it is not a Hub id such as openai-community/gpt2."
        )
    return _from_hub(Snapshot.resolve(*reference, detection.USUAL_NAMES), regex, load_for)


def find_for_decoding(name: str, census: str | None) -> Tokenizer:
    """Return a tokenizer that will only decode. How text is split does not matter for that, so it needs no pattern."""
    try:
        return find_tokenizer(name, census)
    except tiktoken.PatternNeeded:
        return find_tokenizer(name, census, r"[\s\S]+")


def recorded_tokenizer(source: Source, census: str | None) -> Tokenizer | None:
    """Return the tokenizer that our manifest names: its stored copy, a census's row, or the Hub's file."""
    record = source.tokenizer
    if record is None:
        return None
    companions = Companions(Snapshot(record.name, record.revision).locate) if record.revision else Companions()
    where, data = f"{record.name}@{record.revision}", None
    if record.file is not None:
        where = storage.join(source.root, record.file.path)
        file = storage.stat(where)
        if file is None:
            raise DataError(where, "the dataset's copy of its tokenizer is missing", RESTORE)
        data = read_file(file)
    elif census is not None:
        data = _census_data(census, record.hash)
    if data is None and record.revision is None:
        return None
    data = data or companions.read(FILE_NAME)
    if data is None:
        raise DataError(where, "the Hub has no tokenizer.json at this commit", "Name the tokenizer with --tokenizer.")
    definition = Definition.parse(data, where)
    if definition.hash != record.hash:
        data = companion_files.with_config_tokens(definition, companions, []) or data
        definition = Definition.parse(data, where)
    if definition.hash != record.hash:
        raise DataError(where, "it is not the tokenizer that the manifest records", "Name that one with --tokenizer.")
    return Tokenizer(record, data, SpecialTokens.of(definition, companions=None), companions=companions)


def tokenizer_from(data: bytes, name: str) -> Tokenizer:
    """Return the tokenizer in a `tokenizer.json` that has no files beside it."""
    return _build(Described(data, is_converted=False), name, name, Companions())


def same_vocabulary(a: TokenizerRecord, b: TokenizerRecord) -> bool:
    """Tell whether every id means the same to both tokenizers.

    Release 0.1.0 ignored the tokens that `tokenizer_config.json` adds, so its record of a tokenizer matches too.
    """
    return a.ids_hash in (b.ids_hash, b.file_ids_hash) or b.ids_hash == a.file_ids_hash


def require_same_vocabulary(a: TokenizerRecord, b: TokenizerRecord, where: str) -> None:
    """Refuse two tokenizers unless every id, added tokens included, means the same to both."""
    if not same_vocabulary(a, b):
        how = "have different added tokens" if a.vocab_hash == b.vocab_hash else "have different vocabularies"
        problem = f"the tokenizers {a.name} ({a.hash[:12]}) and {b.name} ({b.hash[:12]}) {how}"
        raise DataError(where, problem, "Use one tokenizer throughout, or retokenize with --from-tokenizer.")


def companions_of(path: str) -> Companions:
    """Return the files beside a tokenizer file. They describe the folder's own tokenizer, and not any other there."""
    folder, name = storage.parent(path), storage.name(path).lower()
    is_own = name in detection.USUAL_NAMES or detection.candidates(_file_names(folder)) == [storage.name(path)]
    if not is_own:
        return Companions()
    return Companions(lambda companion: storage.join(folder, companion))


def _file_names(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _stored_file(path: str) -> storage.File | None:
    """Return the tokenizer file at this path or in this folder, or None if nothing is there."""
    file = storage.stat(path)
    if file is not None:
        return storage.stat(path.removesuffix(vocab_merges.MERGES) + vocab_merges.VOCAB) if _is_merges(path) else file
    names = detection.candidates(_file_names(path))
    if len(names) > 1:
        raise UsageError(f"{path}: this folder has several tokenizers, such as {names[0]} and {names[1]}. Name one.")
    for name in names or detection.USUAL_NAMES:
        file = storage.stat(storage.join(path, name))
        if file is not None:
            return file
    if os.path.isdir(path):
        raise DataError(path, f"this folder has no {detection.KINDS}", vocab_merges.SAVE_ONE)
    return None


def _is_merges(path: str) -> bool:
    return storage.name(path) == vocab_merges.MERGES


def _from_hub(snapshot: Snapshot, regex: str | None, load_for: str | None) -> Tokenizer:
    companions = Companions(snapshot.locate)
    name = next(name for name in detection.USUAL_NAMES if companions.read(name) is not None)
    where = f"{snapshot.repo_id}/{name}"
    described = detection.describe(companions.read(name) or b"", where, companions, regex)
    if described.is_converted:
        # A record without a revision makes the dataset store a copy, which the Hub's file alone could not replace.
        return _build(described, where, f"{snapshot.repo_id}@{snapshot.commit}", companions, load_for=load_for)
    return _build(described, where, snapshot.repo_id, companions, snapshot.commit, load_for=load_for)


def _from_census(census: str, key: str) -> Tokenizer:
    from tokenbale._tokenizers.census_lookup import look_up

    found = look_up(census, key)
    known = {name: json.dumps(content).encode() for name, content in found.settings.items()}
    return _build(Described(found.data, is_converted=False), found.where, found.name, Companions(known=known))


def _census_data(census: str, key: str) -> bytes | None:
    from tokenbale._tokenizers.census_lookup import NotInCensus, look_up

    try:
        return look_up(census, key).data
    except NotInCensus:
        return None


def _build(
    described: Described,
    where: str,
    name: str,
    companions: Companions,
    commit: str | None = None,
    *,
    load_for: str | None = None,
) -> Tokenizer:
    """Complete a tokenizer with what the files beside it say."""
    warnings = list(described.warnings)
    definition = original = Definition.parse(described.data, where)
    extended = companion_files.with_config_tokens(original, companions, warnings)
    if extended is not None:
        definition = Definition.parse(extended, where)
    data = extended or described.data
    if load_for:
        start_loading(data, name, load_for)
    warnings += _misnumbered_tokens(definition) + companion_files.missing_special_tokens(definition, companions)
    specials = SpecialTokens.of(definition, companions)
    # Many models name a BOS that they never use, and their files often disagree on it.
    bos_warnings = warnings if specials.leading_id is not None else []
    record = TokenizerRecord(
        name=name,
        hash=definition.hash,
        vocab_hash=definition.vocab_hash,
        ids_hash=definition.ids_hash,
        largest_id=max(definition.tokens),
        revision=commit,
        eos=companion_files.separator("eos", definition, companions, described.eos, warnings),
        bos=companion_files.separator("bos", definition, companions, described.bos, bos_warnings),
        special_text=specials.describe("text"),
    )
    if definition.model_type in (SENTENCEPIECE, TIKTOKEN):
        record = replace(record, library=definition.model_type.lower())
    if definition.ids_hash != original.ids_hash:
        record = replace(record, file_ids_hash=original.ids_hash)
    if definition.model.get("dropout"):
        warnings.append("Its BPE dropout was switched off, so that every run gives the same ids.")
    named_warnings = tuple(f"Tokenizer {name}: {warning}" for warning in dict.fromkeys(warnings))
    return Tokenizer(record, data, specials, warnings=named_warnings, companions=companions, tokens=definition.tokens)


def _misnumbered_tokens(definition: Definition) -> list[str]:
    """Return a warning if an added token does not get the id that its file states."""
    for token in definition.added_tokens:
        real = definition.added_ids.get(token["content"])
        if real not in (None, token["id"]):
            return [
                f"The token {token['content']!r} is listed as id {token['id']}. "
                f"It gets id {real}, as it does in the tokenizers library."
            ]
    return []
