"""What a run reads: its sources, their columns, the tokenizers and the separators. No row is read here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from tokenbale._base.errors import DataError, UsageError
from tokenbale._base.quantities import plural
from tokenbale._model import columns
from tokenbale._model.manifest import Separators, TokenizerRecord
from tokenbale._model.parts import TOKENS, Source
from tokenbale._options.options import Options
from tokenbale._sources import origins
from tokenbale._sources.opening import open_source
from tokenbale._storage import storage
from tokenbale.converters import formats
from tokenbale.converters.trainers import CONSUMERS

if TYPE_CHECKING:
    from tokenbale._pipeline.planners.decoding import Decoder
    from tokenbale._tokenizers.tokenizer import Tokenizer

T = TypeVar("T")


@dataclass(frozen=True)
class Input:
    source: Source
    ids: str | None  # its token column
    text: str | None = None  # the column to tokenize, in the place of any `ids`
    decoder: "Decoder | None" = None  # of `ids`, where they are retokenized
    dropped: tuple[str, ...] = ()

    @property
    def tokenizes(self) -> bool:
        return bool(self.text or self.decoder)

    @property
    def separators(self) -> Separators:
        config = self.source.config
        return config.separators if config and not self.tokenizes else Separators()

    @property
    def has_segments(self) -> bool:
        """Whether its rows state the lengths of the documents in them."""
        name = columns.SEQ_LENGTHS
        return name in self.source.schema.names and name not in self.dropped and not self.text

    @property
    def is_traced(self) -> bool:
        """Whether sidecars name the documents in its packed rows."""
        config = self.source.config
        return config is not None and all(split.origins for split in config.splits.values())


@dataclass(frozen=True)
class Intake:
    verb: str
    options: Options
    inputs: tuple[Input, ...]
    column: str | None  # the output's token column
    tokenizer: "Tokenizer | None"
    record: TokenizerRecord | None
    notes: list[str] = field(default_factory=list)

    @property
    def tokenizes(self) -> bool:
        return any(item.tokenizes for item in self.inputs)

    @property
    def label(self) -> str:
        return self.inputs[0].source.label

    @property
    def recorded(self) -> Separators:
        """The separators that all the sources' manifests agree on."""
        known = [vars(item.separators) for item in self.inputs]
        shared: dict[str, Any] = {key: agreed([facts[key] for facts in known]) for key in known[0]}
        return Separators(shared["eos"], shared["bos"], shared["bos_at"] or "document", shared["pad"])

    def separator(self, role: str) -> int | None:
        """The id of "eos" or "bos", or None where there is to be none or `auto` finds none."""
        asked = getattr(self.options, role)
        if asked != "auto":
            return asked if isinstance(asked, int) else None
        known = {getattr(item.separators, role) for item in self.inputs} - {None}
        if len(known) > 1 and self.adds(role):
            raise UsageError(
                f"The sources have different {role.upper()} ids, {sorted(known)}. Choose one with --{role} ID."
            )
        return known.pop() if len(known) == 1 else getattr(self.record, role, None)

    def adds(self, role: str) -> bool:
        """Whether documents get this separator. A plain `convert` leaves ids as they are."""
        if self.verb == "unpack" or self.column is None or getattr(self.options, role) == "none":
            return False
        return self.verb == "pack" or self.tokenizes or role in self.options.given


def agreed(values: Sequence[T]) -> T | None:
    return values[0] if all(value == values[0] for value in values) else None


def take_in(verb: str, locations: Sequence[str | Source], options: Options) -> Intake:
    sources, notes = (
        [open_source(item, options.reading) if isinstance(item, str) else item for item in locations],
        list[str](),
    )
    for source in sources:
        source.require_sound()
        if not source.parts or not len(source.schema):
            raise DataError(source.root, "it holds no rows", "Check the path, and that its writer finished.")
        notes += source.notes
        if source.strays:
            first = storage.relative(source.strays[0], source.root)
            notes.append(
                f"{source.label}: {plural(len(source.strays), 'file')} not listed, such as {first}, went unread."
            )
    tokenizer = None
    if options.tokenizer:
        from tokenbale._tokenizers.finding import find_tokenizer

        tokenizer = find_tokenizer(options.tokenizer, options.census)
    _require_known(options.drop_columns, sources)
    inputs = tuple(_input(verb, source, options, tokenizer, notes) for source in sources)
    with_tokens = [item for item in inputs if item.ids or item.text]
    needs_tokens = verb != "convert" or formats.writer(options.to).needs_tokens or options.tokenizer or options.consumer
    for item in inputs:
        if item not in with_tokens and (with_tokens or needs_tokens or _asks_for_tokens(options)):
            if options.tokenizer and columns.text_column(item.source.schema, options.column, item.source.label):
                raise UsageError(
                    f"{item.source.label} holds text, and unpacking, --decode and --from-tokenizer need ids."
                )
            raise columns.no_tokens(item.source.schema, item.source.label)
    column = None
    if with_tokens:
        column = TOKENS if verb == "pack" or inputs[0].text else inputs[0].ids
        wanted = CONSUMERS[options.consumer].columns if options.consumer else ()
        column = wanted[0] if wanted and column not in wanted else column
    record = tokenizer.record if tokenizer else _shared_record(sources, notes)
    if record and not any(item.tokenizes for item in inputs):  # only a source's manifest can say how its text was read
        record = replace(record, special_text=getattr(sources[0].tokenizer, "special_text", ""))
    if tokenizer is None and record and (record.file or options.decode):
        from tokenbale._tokenizers.finding import recorded_tokenizer

        tokenizer = recorded_tokenizer(sources[0], options.census)
    if options.decode and tokenizer is None:
        raise UsageError(f"--decode: nothing records the tokenizer of {sources[0].label}. Give it with --tokenizer.")
    return Intake(verb, options, inputs, column, tokenizer, record and replace(record, file=None), notes)


def _asks_for_tokens(options: Options) -> bool:
    return bool(options.given & {"weights", "max_tokens", "decode", "dtype", "eos", "bos"})


def _require_known(dropped: Sequence[str], sources: Sequence[Source]) -> None:
    if not dropped or any(source.parsed for source in sources):
        return
    names = dict.fromkeys(field.name for source in sources for field in (*source.schema, *origins.fields_of(source)))
    for name in dropped:
        if name.casefold() not in map(str.casefold, names):
            raise UsageError(f"--drop-columns {name}: there is no such column. The columns are: {', '.join(names)}.")


def _shared_record(sources: Sequence[Source], notes: list[str]) -> TokenizerRecord | None:
    known = [(source, record) for source in sources if (record := source.tokenizer)]
    for source, record in known[1:]:
        from tokenbale._tokenizers.finding import require_same_vocabulary

        require_same_vocabulary(known[0][1], record, source.label)
    if 0 < len(known) < len(sources):
        notes.append("Only some sources record their tokenizer, so none is recorded. Name it with --tokenizer.")
    return known[0][1] if len(known) == len(sources) else None


def _input(verb: str, source: Source, options: Options, tokenizer: "Tokenizer | None", notes: list[str]) -> Input:
    schema, where = source.schema, source.label
    unwanted = options.unwanted
    dropped = tuple(name for name in schema.names if name.casefold() in unwanted and name not in (options.column,))
    for name in dropped:
        schema = schema.remove(schema.get_field_index(name))
    ours = (
        source.config.column if source.config and not options.column and source.config.column in schema.names else None
    )
    reads_ids = ours or options.from_tokenizer or options.decode or verb == "unpack"
    if tokenizer and not reads_ids and (text := columns.text_column(schema, options.column, where)):
        replaced = [name for name in schema.names if name.casefold() in columns.TOKEN_NAMES[:3] and name != text]
        notes += [
            f"The column {name!r} gives way to new ids for {text!r}; --column {name} keeps it." for name in replaced
        ]
        return Input(source, None, text, dropped=(*dropped, *replaced))
    is_table = source.config is not None and source.config.column is None and not options.column
    ids = ours or (None if is_table else columns.token_column(schema, options.column, where))
    record = source.tokenizer
    differs = tokenizer and record and record.ids_hash != tokenizer.record.ids_hash
    if not (ids and tokenizer and (options.from_tokenizer or differs)):
        return Input(source, ids, dropped=dropped)
    decoder = _old_decoder(verb, source, options, tokenizer)
    lossy = "" if decoder.tokenizer.lossless else " It is lossy: the ids can differ from those of the original text."
    notes.append(f"{where} was decoded with {decoder.tokenizer.record.name} and tokenized again.{lossy}")
    return Input(source, ids, decoder=decoder if decoder.lasts else _guessing_eos(decoder, notes), dropped=dropped)


def _guessing_eos(decoder: "Decoder", notes: list[str]) -> "Decoder":
    firsts, lasts = decoder.tokenizer.likely_separators
    if not lasts:
        return decoder
    firsts = decoder.firsts or firsts
    first, last = (", ".join(map(str, ids[:8])) + ", ..." * bool(ids[8:]) or "none" for ids in (firsts, lasts))
    notes.append(
        f"Nothing names the EOS of {decoder.tokenizer.record.name}, so a special id that starts a document "
        f"({first}) or ends it ({last}) is taken for a separator, and is no part of the text."
    )
    return replace(decoder, firsts=firsts, lasts=lasts)


def _old_decoder(verb: str, source: Source, options: Options, new: "Tokenizer") -> "Decoder":
    from tokenbale._tokenizers.finding import find_tokenizer, recorded_tokenizer, require_same_vocabulary

    record = source.tokenizer
    if record and (options.decode or verb == "unpack"):
        require_same_vocabulary(record, new.record, source.label)
    if options.from_tokenizer not in (None, "auto"):
        old = find_tokenizer(str(options.from_tokenizer), options.census)
    elif (recorded := recorded_tokenizer(source, options.census)) is None:
        raise UsageError(f"Nothing records the tokenizer of {source.label}. Name it with --from-tokenizer.")
    else:
        old = recorded
    if record:
        require_same_vocabulary(record, old.record, source.label)
    return decoder_of(old, source.config.separators if source.config else Separators())


def decoder_of(tokenizer: "Tokenizer", known: Separators) -> "Decoder":
    from tokenbale._pipeline.planners.decoding import Decoder

    bos = tokenizer.record.bos if known.bos is None else known.bos
    eos = tokenizer.record.eos if known.eos is None else known.eos
    return Decoder(tokenizer, () if bos is None else (bos,), () if eos is None else (eos,))
