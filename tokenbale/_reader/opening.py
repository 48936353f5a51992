"""From a location and options to a `Dataset` of the rows as they are stored."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.progress import log
from tokenbale._model import columns
from tokenbale._model.config import Separators
from tokenbale._model.padding import final_runs
from tokenbale._model.parts import ALL_COLUMNS, TOKENS, Part, Source, look_packed
from tokenbale._model.per_token import flat_values, meaning_of
from tokenbale._model.ragged import Ragged, dtype_of, is_integer_list, offsets_of
from tokenbale._model.tables import has_nulls
from tokenbale._model.training_counts import attention_mask_of
from tokenbale._options.options import Options
from tokenbale._reader.dataset import Dataset
from tokenbale._reader.examples import Conventions
from tokenbale._reader.guard import guards_of
from tokenbale._reader.origins import Trace
from tokenbale._reader.store import Store
from tokenbale._reader.stored_origins import StoredTrace
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale._storage.storage import File
from tokenbale.converters.shared.tables.unify import unify

_SAMPLED_ROWS = 32
_NEED_LENGTH = ("strategy", "tail", "bos_at", "seq_lengths", "too_long", "fill", "work_dir")


def open_split(location: str, name: str | None, split: str | None, options: Options) -> tuple[Source, str, str]:
    """The source, and the names of the split to read and of its token column."""
    try:
        source = open_source(location, replace(options.reading, input_config=name))
    except UsageError as error:
        raise UsageError(str(error).replace("--input-config", "name=")) from None
    source.require_sound()
    if split is None:
        split = next(iter(source.splits)) if len(source.splits) == 1 else "train"
    if split not in source.splits:
        raise UsageError(f"{source.label} has no split {split!r}. Give split= one of: {', '.join(source.splits)}.")
    column = columns.token_column(source.schema, options.column, source.label)
    if column is not None:
        return source, split, column
    if text := columns.text_column(source.schema, options.column, source.label):
        holds = f"the column {text!r} holds text, not token ids"
    else:
        holds = f"none of its columns ({', '.join(source.schema.names)}) is clearly token ids, and column= names none"
    raise UsageError(
        f"{source.label}: {holds}. To tokenize it, run `tokenbale pack SRC -o packed --tokenizer NAME` first, "
        "and open the result."
    )


def as_stored(source: Source, split: str, column: str, options: Options, *, hash_files: bool) -> Dataset:
    for name in _NEED_LENGTH:
        if name in options.given:
            raise UsageError(f"{name}= is for packing on the fly. Give length=N as well, or leave it out.")
    if source.rows_are == "stream":
        raise UsageError(f"{source.label} is one stream of tokens, and has no rows. Give length=N to cut it into rows.")
    for note in source.notes:
        log.warning("%s", note)
    parts = source.splits[split]
    counts, schema = _count_rows(source, parts)
    guards = guards_of(source, split, hash_files=hash_files)
    store = Store(parts, guards, offsets_of(counts), _kept_columns(source, schema, column, options), column)
    if not len(store):
        raise DataError(source.label, f"its split {split!r} has no rows", "Check the path and the split.")
    conventions = _conventions(source, split, store, options)
    content, unhashed = content_of(source, split, hash_files=hash_files)
    settings = (store.schema.names, column, conventions.eos, conventions.bos, conventions.trailing_pad)
    facts = (content, (*settings, "pad is EOS") if conventions.pad_is_eos else settings, conventions.fill)
    return Dataset(source.label, store, store.schema.names, conventions, source.parsed, facts, unhashed)


def content_of(source: Source, split: str, *, hash_files: bool) -> tuple[object, Sequence[File]]:
    """What identifies a split's rows on any machine: some facts, and the files whose hashes must join them."""
    if source.config:
        stored = source.config.splits[split]
        files = [file for shard in stored.shards for file in (*shard.files, shard.sidecar) if file]
        files += [origins.file for origins in stored.origins]
        return ([file.sha256 for file in files], stored.padded_rows), ()
    names = [storage.relative(part.where, source.root) for part in source.splits[split]]
    layout = (split, list(dict.fromkeys(names)), [file.size for file in source.files])
    if storage.is_remote(source.root):
        return (layout, [file.version for file in source.files]), ()
    return layout, source.files if hash_files else ()


def _count_rows(source: Source, parts: Sequence[Part]) -> tuple[list[int], pa.Schema]:
    """Each part's rows, and the columns of all of them. Files that state neither are read once."""

    def count(part: Part) -> tuple[int, list[pa.Schema]]:
        known = part.count_rows()
        if known is not None:
            return known, []
        names = ALL_COLUMNS if source.parsed else source.schema.names[:1]
        found = [(len(table), table.schema) for table in part.batches(names)]
        return sum(rows for rows, _ in found), [unify([schema for _, schema in found])]

    with ThreadPoolExecutor(16 if storage.is_remote(source.root) else 2) as pool:
        counted = list(pool.map(count, parts))
    return [rows for rows, _ in counted], unify([source.schema, *(item for _, found in counted for item in found)])


def _kept_columns(source: Source, schema: pa.Schema, column: str, options: Options) -> pa.Schema:
    dropped = {columns.named(schema, name, source.label) for name in options.drop_columns}
    if column in dropped:
        raise UsageError(f"drop_columns names {column!r}, which holds the token ids. Leave it out.")
    if not is_integer_list(schema.field(column).type):
        raise DataError(source.label, f"some rows of {column!r} are not lists of ids", "Find them with `verify`.")
    if column != TOKENS:
        dropped.add(TOKENS)  # the token column takes that name
    kept = pa.schema(field for field in schema if field.name not in dropped)
    for field in kept:
        columns.require_readable(field, source.root)
    return kept


def _conventions(source: Source, split: str, store: Store, options: Options) -> Conventions:
    config = source.config
    separators = _separators(source, options)
    fill = fill_of(separators)
    id_dtype = dtype_of(store.schema.field(store.column).type)
    if config:
        tally = config.splits[split].tally
        if id_dtype.itemsize > 2 and (tally.smallest_id or 0) >= 0 and (tally.largest_id or 0) < 1 << 16:
            id_dtype = np.dtype("uint16")
    kind = options.input_rows or source.rows_are
    if kind is None:
        kind = "packed" if _are_packed(store, options) else "documents"
    if kind == "documents":
        if isinstance(options.bos, int) or (isinstance(options.eos, int) and options.eos != options.pad):
            raise UsageError(
                f"The rows of {source.label} are documents, and are read as they are stored. "
                "Leave out eos= and bos=, or give length=N to pack the documents with them."
            )
        if options.pad is None or attention_mask_of(store.schema):
            return Conventions(id_dtype, fill, are_documents=True)
        pad_is_eos = (
            separators.eos == options.pad if separators.eos is not None else not _look_padded(store, options.pad)
        )
        return Conventions(id_dtype, fill, trailing_pad=options.pad, pad_is_eos=pad_is_eos, are_documents=True)
    has_untracked_padding = config.untracked_padding if config else "pad" in options.given
    conventions = Conventions(
        id_dtype,
        fill,
        width=config.row_length if config else None,
        trace=_trace(source, split, store),
        eos=separators.eos,
        bos=separators.bos if separators.bos_at != "row" else None,
        trailing_pad=separators.pad if has_untracked_padding else None,
        padded_rows=config.splits[split].padded_rows if config else {},
    )
    warn_of_unknown_ends(source.label, store, conventions, options)
    return conventions


def fill_of(separators: Separators) -> int:
    """The id that pads the short rows of a batch."""
    return next(token for token in (separators.pad, separators.eos, 0) if token is not None)


def warn_of_unknown_ends(label: str, store: Store, conventions: Conventions, options: Options) -> None:
    """Warn if nothing says where the documents in these packed rows end."""
    if conventions.trace or conventions.eos is not None or conventions.bos is not None or "eos" in options.given:
        return
    for field in store.schema:
        if field.name == columns.SEQ_LENGTHS or meaning_of(field) == "positions":
            return
    if _mask_places_documents(store):
        return
    log.warning(
        "The rows of %s seem to be packed, but nothing says where their documents end, so each row is treated as "
        'one document. Give eos=ID to restart positions after that id, or eos="none" if this is right.',
        label,
    )


def _separators(source: Source, options: Options) -> Separators:
    """The separators that the manifest records, and those that the user names."""
    known = source.config.separators if source.config else Separators()
    given = {name: getattr(options, name) for name in ("eos", "bos", "pad") if isinstance(getattr(options, name), int)}
    for name, token in given.items():
        if getattr(known, name) not in (None, token):
            raise UsageError(f"{name}={token}: {source.label} was made with {getattr(known, name)}. Leave out {name}=.")
    return replace(known, **given)


def _are_packed(store: Store, options: Options) -> bool:
    """Guess whether the rows are packed, where nothing says so."""
    if isinstance(options.eos, int) or isinstance(options.bos, int) or columns.SEQ_LENGTHS in store.schema.names:
        return True
    if _mask_places_documents(store):
        return False  # padded documents are equally long too
    lengths = store.lengths(np.arange(min(len(store), _SAMPLED_ROWS)))
    return look_packed(len(lengths), int(lengths[:-1].min(initial=lengths[0])), int(lengths.max()))


def _look_padded(store: Store, pad: int) -> bool:
    """Whether the first rows were stored with padding. If not, a single `pad` at the end of a row is its EOS."""
    numbers = np.arange(min(len(store), _SAMPLED_ROWS))
    with_runs = 0
    for piece in store.read([store.column], numbers):
        column = piece.table.column(0).slice(int(piece.wanted[0]) - piece.first, len(piece.wanted))
        if not has_nulls(column):
            with_runs += int(np.count_nonzero(final_runs(Ragged.from_arrow(column), pad) > 1))
    if with_runs > len(numbers) / 2:
        return True
    lengths = store.lengths(numbers)
    return len(lengths) > 1 and bool(lengths.min() == lengths.max())


def _mask_places_documents(store: Store) -> bool:
    """Whether the first rows have an attention mask that holds more than ones, and so shows where documents end."""
    name = attention_mask_of(store.schema)
    if name is None:
        return False
    for piece in store.read([name], np.arange(min(len(store), _SAMPLED_ROWS))):
        masks = piece.table.column(0).slice(int(piece.wanted[0]) - piece.first, len(piece.wanted))
        if has_nulls(masks) or (flat_values(masks) != 1).any():
            return True
    return False


def _trace(source: Source, split: str, store: Store) -> Trace | None:
    config = source.config
    if config is None or not config.splits[split].origins:
        return None
    stored, files = config.splits[split], {file.path: file for file in source.files}
    return StoredTrace(
        store,
        [shard.tally for shard in stored.shards],
        config.packed_from,
        config.row_length or 0,
        [(origins, files[storage.join(source.root, origins.file.path)]) for origins in stored.origins],
        # Rows that state their documents' lengths were filled in any order.
        in_order=not config.untracked_padding and columns.SEQ_LENGTHS not in config.schema.names,
    )
