"""From what a user or a manifest calls a tokenizer to the tokenizer itself."""

import json
import os
from dataclasses import replace

from tokenbale._base.errors import RESTORE, DataError, UsageError
from tokenbale._model.manifest import TokenizerRecord
from tokenbale._model.parts import Source
from tokenbale._storage import storage
from tokenbale._tokenizers.companions import Companions, separator
from tokenbale._tokenizers.definition import FILE_NAME, Definition, read_file
from tokenbale._tokenizers.hub_models import Snapshot, parse_reference
from tokenbale._tokenizers.special_tokens import SpecialTokens
from tokenbale._tokenizers.tokenizer import Tokenizer, describe


def find_tokenizer(name: str, census: str | None) -> Tokenizer:
    """The tokenizer at a path; failing that, the one in `census`, or without a census the one on the Hub."""
    name = name.strip()
    reference = parse_reference(name)
    if not (reference and storage.is_remote(name)) and (file := _stored_file(name)):
        folder, is_standard = storage.parent(file.path), storage.name(file.path).lower() == FILE_NAME
        # Companions describe the folder's tokenizer.json, not another file that lies beside it.
        companions = Companions(lambda companion: storage.join(folder, companion) if is_standard else None)
        return _build(read_file(file), file.path, storage.name(storage.absolute(name)), companions)
    if census is not None:
        from tokenbale._tokenizers.lookup import look_up

        found = look_up(census, name)
        known = {file_name: json.dumps(content).encode() for file_name, content in found.settings.items()}
        return _build(found.data, found.where, found.name, Companions(known=known))
    if reference is None:
        raise UsageError(
            f"{name}: there is no such tokenizer file or folder, and it is not a Hub id such as openai-community/gpt2."
        )
    snapshot = Snapshot.resolve(*reference)
    return _build(_read_snapshot(snapshot), name, snapshot.repo_id, Companions(snapshot.locate), snapshot.commit)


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
    definition = Definition.parse(data, where)
    if definition.hash != record.hash:
        raise DataError(where, "it is not the tokenizer that the manifest records", "Name that one with --tokenizer.")
    companions = Companions(Snapshot(record.name, record.revision).locate) if record.revision else Companions()
    return Tokenizer(record, data, SpecialTokens.of(definition), companions=companions)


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


def _build(data: bytes, where: str, name: str, companions: Companions, revision: str | None = None) -> Tokenizer:
    definition = Definition.parse(data, where)
    warnings = []
    for token in definition.added_tokens:
        real = definition.added_ids.get(token["content"])
        if real not in (None, token["id"]):
            warnings.append(
                f"The token {token['content']!r} is listed as id {token['id']} in tokenizer.json. "
                f"It gets id {real}, as it does in the tokenizers library."
            )
            break
    eos, bos = (separator(role, definition, companions, warnings) for role in ("eos", "bos"))
    record = replace(describe(definition, name), revision=revision, eos=eos, bos=bos)
    tokenizer = Tokenizer(
        record,
        data.removeprefix(b"\xef\xbb\xbf"),
        SpecialTokens.of(definition),
        warnings=tuple(f"{name}: {warning}" for warning in warnings),
        companions=companions,
    )
    return tokenizer.with_special_tokens("text")
