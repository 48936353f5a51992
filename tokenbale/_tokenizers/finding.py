"""From what a user or a manifest calls a tokenizer to the tokenizer itself."""

import os
from dataclasses import replace

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._base.progress import log
from tokenbale._model.manifest import TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._tokenizers.companions import Settings, separator, settings_from
from tokenbale._tokenizers.definition import FILE_NAME, Definition, read_file
from tokenbale._tokenizers.hub_models import Snapshot, parse_reference
from tokenbale._tokenizers.tokenizer import Tokenizer, describe


def find_tokenizer(name: str, census: str | None) -> Tokenizer:
    """The tokenizer at a path; failing that, the one in `census`, or without a census the one on the Hub."""
    name = name.strip()
    reference = parse_reference(name)
    if not (reference and storage.is_remote(name)) and (file := _stored_file(name)):
        folder, is_standard = storage.parent(file.path), storage.name(file.path).lower() == FILE_NAME
        # Companions describe the folder's tokenizer.json, not another file that lies beside it.
        settings = settings_from(lambda companion: storage.join(folder, companion) if is_standard else None)
        return _build(read_file(file), file.path, storage.name(storage.absolute(name)), settings)
    if census is not None:
        from tokenbale._tokenizers.lookup import look_up

        found = look_up(census, name)
        return _build(found.data, found.where, found.name, lambda companion: found.settings.get(companion, {}))
    if reference is None:
        raise UsageError(
            f"{name}: there is no such tokenizer file or folder, and it is not a Hub id such as openai-community/gpt2."
        )
    snapshot = Snapshot.resolve(*reference)
    return _build(_read_snapshot(snapshot), name, snapshot.repo_id, settings_from(snapshot.locate), snapshot.commit)


def recorded_tokenizer(source: Source, census: str | None) -> Tokenizer | None:
    """The tokenizer that our manifest names: its stored copy, a census's row, or the Hub's file at its commit."""
    record = source.tokenizer
    if record is None:
        return None
    if record.file is not None:
        where = storage.join(source.root, record.file.path)
        if (file := storage.stat(where)) is None:
            raise DataError(where, "the corpus's copy of its tokenizer is missing", RESTORE)
        data = read_file(file)
    elif census is not None and (kept := _from_census(census, record.hash)):
        where, data = census, kept
    elif record.revision is not None:
        where, data = f"{record.name}@{record.revision}", _read_snapshot(Snapshot(record.name, record.revision))
    else:
        return None
    if Definition.parse(data, where).hash != record.hash:
        raise DataError(where, "it is not the tokenizer that the manifest records", "Name that one with --tokenizer.")
    return Tokenizer(record, data)


def require_same_vocabulary(a: TokenizerRecord, b: TokenizerRecord, where: str) -> None:
    """Refuse two tokenizers unless every id, added tokens included, means the same to both."""
    if a.ids_hash != b.ids_hash:
        how = "have different added tokens" if a.vocab_hash == b.vocab_hash else "have different vocabularies"
        problem = f"the tokenizers {a.name} ({a.hash[:12]}) and {b.name} ({b.hash[:12]}) {how}"
        raise DataError(where, problem, "Use one tokenizer throughout, or retokenize with --from-tokenizer.")


def _stored_file(name: str) -> storage.File | None:
    path = storage.absolute(name)
    if file := storage.stat(path) or storage.stat(storage.join(path, FILE_NAME)):
        return file
    if os.path.isdir(path):
        cure = "Save one with transformers' `AutoTokenizer.from_pretrained(...).save_pretrained(FOLDER)`."
        raise DataError(path, "this folder has no tokenizer.json", cure)
    return None


def _read_snapshot(snapshot: Snapshot) -> bytes:
    if (file := storage.stat(snapshot.locate(FILE_NAME) or "")) is None:
        raise DataError(snapshot.repo_id, f"it has no tokenizer.json at {snapshot.commit}", "Give another --tokenizer.")
    return read_file(file)


def _from_census(census: str, key: str) -> bytes | None:
    from tokenbale._tokenizers.lookup import NotInCensus, look_up

    try:
        return look_up(census, key).data
    except NotInCensus:
        return None


def _build(data: bytes, where: str, name: str, settings: Settings, revision: str | None = None) -> Tokenizer:
    definition = Definition.parse(data, where)
    for token in definition.added_tokens:
        if (real := definition.added_ids.get(token["content"])) not in (None, token["id"]):
            log.warning(
                "%s: %r is listed as id %d. It gets %d, as in tokenizers.", where, token["content"], token["id"], real
            )
            break
    eos, bos = (separator(role, definition, settings) for role in ("eos", "bos"))
    record = replace(describe(definition, name), revision=revision, eos=eos, bos=bos)
    return Tokenizer(record, data.removeprefix(b"\xef\xbb\xbf"))
