"""Which format's files are the corpus. Each format claims files, and the choice among the claims is made here."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from tokenbale._base.errors import DataError, TokenbaleError, UsageError
from tokenbale._base.reading import ReadOptions
from tokenbale._model.folder import MANIFEST
from tokenbale._model.parts import ALL_COLUMNS
from tokenbale._storage import remote, storage
from tokenbale._storage.storage import File
from tokenbale.converters import formats
from tokenbale.converters.listing import EVIDENCE, Claim, Listing
from tokenbale.converters.shared.files import conventions, globs, json_shards, table_logs
from tokenbale.converters.shared.files.claims import is_side_array
from tokenbale.converters.shared.files.file_names import some, stem_of
from tokenbale.converters.shared.files.layout_cards import CardConfig, read_card
from tokenbale.converters.shared.files.splits import names_a_split

_CLEARLY_LARGER = 10  # times
_FILE_OVERHEAD = 4096  # the bytes that a format's header may take, which say nothing about the size of a corpus

Claims = dict[str, Claim]  # by the format's name


def choose_format(listing: Listing, options: ReadOptions, location: str) -> tuple[str, Listing, list[str]]:
    """The corpus's format, the listing with that format's claim, and notes on the data of other formats."""
    listing = json_shards.only_listed(table_logs.without_old_versions(listing))
    listing, on_card = _with_files_on_card(listing, options)
    claims = _claims(listing)
    listing = _without_side_files(listing, claims, on_card)
    for name, claim in list(claims.items()):
        claims[name] = replace(claim, data=tuple(file for file in claim.data if file not in listing.set_aside))
        if not (claims[name].files or claim.ruled_out):
            del claims[name]
    if not _without_overlap(claims) or (options.input_format and options.input_format not in claims):
        claims = _claims(replace(listing, names_tell_nothing=True))
    if options.input_format and not claims.get(options.input_format, Claim()).files:
        claims[options.input_format] = _forced_claim(listing, options.input_format, claims)
    rivals = _without_overlap(claims)
    if options.input_format:
        rivals[options.input_format] = claims[options.input_format]
    elif not rivals:
        raise _unknown_format(listing, location)
    name = options.input_format or _choose(listing, rivals, on_card)
    claim, notes = rivals.pop(name), []
    reasons = {file: reason for other in claims.values() for file, reason in other.ruled_out.items()}
    for other, rival in rivals.items():
        unread = [listing.relative(file) for file in rival.data if file not in claim.files]
        reasons |= dict.fromkeys(rival.files, f"it is in the format {other}, and the corpus is read as {name}")
        if unread and not (options.input_format or on_card or _is_side_data(rival)):
            notes.append(
                f"The source is read as the format {name}, which leaves out {some(unread)}. "
                f"To read those instead, give --input-format {other}."
            )
    if claim.ruled_out:
        file, reason = next(iter(claim.ruled_out.items()))
        count = len(claim.ruled_out)
        others = f" In all, {count:,} files that look like {name} files were skipped." if count > 1 else ""
        notes.append(f"Skipped {listing.relative(file)}: {reason}.{others}")
    listing = listing.without({file: reason for file, reason in reasons.items() if file not in claim.files})
    return name, replace(listing, claim=claim), notes


def _with_files_on_card(listing: Listing, options: ReadOptions) -> tuple[Listing, set[File]]:
    """The listing with each file that the card lists, whatever its name suggests, and those files."""
    config = CardConfig()
    if listing.is_folder and listing.card != "none":
        with suppress(DataError):  # a format that needs the card reports its damage
            card = read_card(listing.root)
            if card and card.configs:
                config = card.configs.get(options.input_config or next(iter(card.configs)), config)
    patterns = {pattern: None for patterns in config.patterns.values() for pattern in patterns}
    files = {listing.relative(file): file for file in (*listing.files, *listing.set_aside) if file.version}
    listed = {
        files[path]
        for path in globs.matching(files, patterns)
        if path in patterns or not conventions.NEVER_IN_A_CARDS_GLOB.search(path)
    }
    if config.folder and not patterns:
        listed = {file for file in listing.files if listing.relative(file).startswith(config.folder)}
    return listing.with_files(listed), listed


def _without_side_files(listing: Listing, claims: Claims, on_card: set[File]) -> Listing:
    """Set aside the compressed copies and the JSON descriptions among files that no index or card lists."""
    indexed = {file for claim in claims.values() if claim.evidence == "index" for file in claim.files}
    claimed = {file for claim in claims.values() for file in claim.files}
    files = {listing.relative(file): file for file in listing.files if file in claimed and file not in on_card}
    loose = {path: file for path, file in files.items() if file not in indexed}
    reasons = conventions.compressed_copies(loose)
    if listing.is_folder:
        reasons |= conventions.json_descriptions(loose, has_index=bool(indexed))
    return listing.without(reasons)


def _claims(listing: Listing) -> Claims:
    """What each format claims, the strongest evidence first."""
    claims = {name: formats.get(name).claim(listing) for name in formats.readable()}
    ordered = sorted(claims.items(), key=lambda item: EVIDENCE.index(item[1].evidence))
    return {name: claim for name, claim in ordered if claim.files or claim.ruled_out}


def _without_overlap(claims: Claims) -> Claims:
    """Give each file to the first format that claims it, and drop the claims that this leaves empty."""
    taken: set[File] = set()
    left = {}
    for name, claim in claims.items():
        data = tuple(file for file in claim.data if file not in taken)
        if data or (not claim.data and not taken.issuperset(claim.companions)):
            left[name] = replace(claim, data=data)
            taken.update(claim.files)
    return left


def _choose(listing: Listing, claims: Claims, on_card: set[File]) -> str:
    """The one claim that an index, the names or the sizes show to be the corpus."""
    if len(claims) == 1:
        return next(iter(claims))
    claims = _narrowed(claims, [name for name, claim in claims.items() if not _is_our_output(listing, claim)])
    indexed = [name for name, claim in claims.items() if claim.evidence == "index"]
    if indexed:
        # An index deep inside the folder does not speak for far larger files above it.
        top = min(_depth(claims[name]) for name in indexed)
        indexed = [name for name in indexed if _depth(claims[name]) == top]
        above = [name for name, claim in claims.items() if _depth(claim) < top and _dwarfs(claim, claims[indexed[0]])]
        if above:
            raise _unclear(listing, _narrowed(claims, [*above, *indexed]))
        claims = _narrowed(claims, indexed)
    claims = _narrowed(claims, [name for name, claim in claims.items() if on_card.intersection(claim.data)])
    claims = _narrowed(claims, [name for name, claim in claims.items() if not _is_side_data(claim)])
    leader, *others = sorted(claims, key=lambda name: claims[name].size, reverse=True)
    rivals = [name for name in others if not _beats(listing, claims[leader], claims[name])]
    if all(_are_copies(listing, claims, leader, name) for name in rivals):
        return leader
    raise _unclear(listing, _narrowed(claims, [leader, *rivals]))


def _narrowed(claims: Claims, names: Collection[str]) -> Claims:
    """The claims with these names, or all of them if there are no names."""
    return {name: claims[name] for name in names} or claims


def _depth(claim: Claim) -> int:
    return min(file.path.count("/") for file in claim.files)


def _dwarfs(large: Claim, small: Claim) -> bool:
    return large.size - _FILE_OVERHEAD * min(len(large.data), 4) >= _CLEARLY_LARGER * small.size


def _beats(listing: Listing, large: Claim, small: Claim) -> bool:
    """Whether the larger of two claims is plainly the corpus."""
    has_split_names, rival_has_them = (
        all(names_a_split(listing.relative(file)) for file in claim.data) for claim in (large, small)
    )
    if small.evidence == "documents" and (len(small.data) <= 3 or _dwarfs(large, small)):
        return True  # notes, or the text that the ids were made from
    if large.evidence == "guess":
        return has_split_names and not rival_has_them
    if small.evidence == "guess" and large.evidence != "documents":
        return True
    return _dwarfs(large, small) or (has_split_names and not rival_has_them)


def _is_side_data(claim: Claim) -> bool:
    return all(conventions.has_side_name(file.path) or not file.size for file in claim.data) and bool(claim.data)


def _is_our_output(listing: Listing, claim: Claim) -> bool:
    """Whether the files all lie in sub-folders that tokenbale wrote."""
    folders = tuple(
        storage.parent(file.path) + "/" for file in listing.set_aside if storage.name(file.path) == MANIFEST
    )
    return all(file.path.startswith(folders) for file in claim.files)


def _are_copies(listing: Listing, claims: Claims, *names: str) -> bool:
    """Whether two formats hold one corpus: the files have the same names, and start with the same row."""
    stems = [sorted(storage.name(stem_of(file.path)) for file in claims[name].data) for name in names]
    if stems[0] != stems[1]:
        return False
    rows = []
    for name in names:
        claim = replace(claims[name], data=claims[name].data[:1])
        try:
            source = formats.get(name).open(
                Listing(listing.root, tuple(claim.files), False, claim=claim), ReadOptions()
            )
            columns = ALL_COLUMNS if source.parsed else source.schema.names
            table = next(table for part in source.parts for table in part.batches(columns))
        except (TokenbaleError, StopIteration):
            return False
        rows.append([{key: str(value) for key, value in row.items()} for row in table.slice(0, 1).to_pylist()])
    return rows[0] == rows[1]


def _forced_claim(listing: Listing, name: str, claims: Claims) -> Claim:
    """The files to read as the format `name`, which claims none: those whose names point to no other format."""
    own = formats.get(name).claim(listing)
    if own.ruled_out:
        return replace(own, data=tuple(own.ruled_out), ruled_out={})
    taken = {file for claim in claims.values() if claim.evidence in ("index", "extension") for file in claim.files}
    files = [file for file in listing.files if file not in taken or len(listing.files) == 1]
    if listing.is_folder:
        files = [file for file in files if not conventions.has_side_name(file.path)]
    if own.evidence == "index" or not files:
        found = f" It holds {' and '.join(_without_overlap(claims))} files." if _without_overlap(claims) else ""
        raise UsageError(f"--input-format {name}: {listing.root} holds no such files.{found}")
    return replace(own, data=tuple(files))


def _unclear(listing: Listing, claims: Claims) -> UsageError:
    kinds = [f"{name} ({some([listing.relative(file) for file in claim.data])})" for name, claim in claims.items()]
    flags = " or ".join(f"--input-format {name}" for name in claims)
    return UsageError(
        f"{listing.root} holds files of more than one format, and nothing shows which is the corpus: "
        f"{' and '.join(kinds)}. Give {flags}, or name the files with a glob."
    )


def _unknown_format(listing: Listing, location: str) -> DataError:
    ruled_out = [(file, why, name) for name, claim in _claims(listing).items() for file, why in claim.ruled_out.items()]
    if ruled_out:
        file, reason, name = min(ruled_out, key=lambda item: is_side_array(item[0]))
        fix = f"Give a source that holds token ids or text. To read it anyway, give --input-format {name}."
        return DataError(file.path, reason, fix)
    archives = listing.with_suffix(".zip", ".7z", ".rar")
    if archives:
        return DataError(
            archives[0].path, "tokenbale does not read archives of this kind", "Unpack it, and give its folder."
        )
    names = some([listing.relative(file) for file in listing.files]) or "no data file"
    if listing.set_aside and not listing.files:
        file = max(listing.set_aside, key=lambda file: file.size)
        problem = f"it holds no data file. Its largest file is {listing.relative(file)}: {listing.set_aside[file]}"
        return DataError(remote.public(location), problem, "To read a file anyway, give its own path.")
    fix = f"If it is one of these formats under another name, give --input-format: {', '.join(formats.readable())}."
    return DataError(remote.public(location), f"its format is not recognised (it holds {names})", fix)
