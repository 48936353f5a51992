"""What a push must send and delete, so that the Hub holds a folder's configs and card."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tokenbale._base.errors import DataError
from tokenbale._base.quantities import plural
from tokenbale._model.config import Config, StoredFile
from tokenbale._model.folder import CARD, MANIFEST
from tokenbale._model.manifest import Manifest
from tokenbale._publish.card_merge import MergedCard, merge_cards
from tokenbale._publish.commits import FILES_IN_A_COMMIT, Change
from tokenbale._publish.companion_merge import choose_copies
from tokenbale._publish.companions import companions, links_in
from tokenbale._publish.describe import Description
from tokenbale._publish.last_push import LastPush
from tokenbale._publish.published import Published
from tokenbale._publish.removal import outdated_notes
from tokenbale._publish.repository import Repository
from tokenbale._sources.hashed_files import sha256_of
from tokenbale._storage import storage
from tokenbale.cards.details import read_details
from tokenbale.cards.document import parse_card
from tokenbale.cards.markdown import word_list
from tokenbale.cards.render import card_files, obsolete_files, update_card
from tokenbale.converters.shared.files.layouts import matching

_FILES_IN_A_FOLDER, _FILES_IN_A_REPOSITORY = 10_000, 100_000


@dataclass
class PushPlan:
    dataset: Description
    repository: Repository
    winner: str | None  # "local" or "hub": whose card is published instead of a merge; it settles companions too

    def __post_init__(self) -> None:
        self._last_push = LastPush(self.dataset.root, self.repository)
        self._companions: dict[str, StoredFile] = {}
        self._unsettled: list[str] = []
        self._require_within_limits()

    @cached_property
    def _data(self) -> dict[str, StoredFile]:
        return {file.path: file for config in self.dataset.manifest.configs for file in config.files}

    @cached_property
    def _present(self) -> dict[str, storage.File]:
        return {storage.relative(file.path, self.dataset.root): file for file in storage.walk(self.dataset.root)}

    @property
    def left_out(self) -> list[str]:
        """The visible files of the folder that the last `change` did not take for part of the dataset."""
        sent = {CARD, MANIFEST, *self._data, *self._companions}
        return [path for path in self._present if path not in sent]

    def remember(self) -> None:
        """Record in the folder that the push has succeeded."""
        hashes = {path: file.sha256 for path, file in self._companions.items() if path not in self._unsettled}
        self._last_push.remember(self.dataset.card or "", hashes)

    def _require_within_limits(self) -> None:
        folder, count = max(Counter(map(storage.parent, self._data)).items(), key=lambda item: item[1], default=("", 0))
        if len(self._data) > _FILES_IN_A_REPOSITORY or count > _FILES_IN_A_FOLDER:
            problem = (
                f"it has {len(self._data):,} files, {count:,} of them in {folder or 'its top folder'}, and the Hub "
                f"takes {_FILES_IN_A_REPOSITORY:,} in a repository and {_FILES_IN_A_FOLDER:,} in a folder"
            )
            raise DataError(self.dataset.root, problem, "Convert it with a larger --shard-size.")

    def change(self, there: Published) -> Change:
        """What the repository needs, given what it holds."""
        manifest, where = self._manifest_after(there), storage.join(self.repository.url, CARD)
        merged = self._merged_card(there, manifest, where)
        texts = card_files(merged.text, manifest, where, repo_id=self.repository.name)
        if self._has_manifest:
            texts[MANIFEST] = manifest.dump()
        names = [config.name for config in self.dataset.manifest.configs]
        kept = {path for name, paths in there.config_files.items() if name not in names for path in paths}
        notes = self._card_notes(texts[CARD].decode(), merged) + outdated_notes(manifest)
        notes += self._choose_companions(merged.text, {*there.files, *self._data, *texts})

        missing = [file for file in self._data.values() if not there.has_file(self.dataset.root, file)]
        for file in missing:
            if file.path in kept:
                problem = f"{file.path} belongs to another config there"
                raise DataError(self.repository.name, problem, "Write this dataset under another name with --config.")
        earlier = self._last_push.hashes(self._companions)
        copies = choose_copies(self.dataset.root, self._companions.values(), earlier, there, self.winner)
        self._unsettled = copies.unsettled
        missing += copies.sent
        notes += copies.notes
        old = {path for name in names for path in there.config_files.get(name, ())}
        old |= {*obsolete_files(there.card, texts), *there.leftovers}
        needed = {*kept, *self._data, *self._companions, *texts}

        noticed = self._noticed_by_readers(there, missing)
        if len(noticed) > FILES_IN_A_COMMIT:
            notes.append(
                f"{plural(len(noticed), 'file')} replace or join files that the Hub's dataset uses, so they need one "
                f"commit. The Hub advises {FILES_IN_A_COMMIT} files in a commit; a larger --shard-size gives fewer."
            )
        return Change(
            early=[file for file in missing if file.path not in noticed],
            switched=[file for file in missing if file.path in noticed],
            texts={path: data for path, data in texts.items() if not there.has_bytes(path, data)},
            deletions=sorted((old - needed) & there.files.keys()),
            notes=notes + self._other_configs_note(there, names) + self._deleted_here_notes(there),
        )

    @property
    def _has_manifest(self) -> bool:
        return all(config.written_by for config in self.dataset.manifest.configs)

    def _manifest_after(self, there: Published) -> Manifest:
        """The Hub's manifest with this folder's configs in it."""
        manifest = there.manifest
        if manifest.configs and not self._has_manifest:
            fix = "Convert this folder with `tokenbale convert` first, or push to another repository."
            raise DataError(self.repository.name, f"it has a {MANIFEST}, and this folder has none", fix)
        for config in self.dataset.manifest.configs:
            self._require_not_behind(config, manifest.get(config.name))
            manifest = manifest.with_config(config)
        formats = sorted({config.format for config in manifest.configs})
        if len(formats) > 1:
            problem = f"its configs would mix {word_list(formats)}, and `datasets` reads one format in a repository"
            raise DataError(self.repository.name, problem, "Push this dataset to a repository of its own.")
        return manifest

    def _require_not_behind(self, local: Config, there: Config | None) -> None:
        """Refuse to undo what was appended to the same dataset in another folder."""
        if there is None or not there.additions or not _began_alike(local, there):
            return
        rows = sum(shard.tally.rows for shard in there.shards if shard.files[0].path not in self._data)
        if rows:
            name = self.repository.name
            raise DataError(
                name,
                f"its config {there.name!r} has {plural(rows, 'appended row')} that this folder lacks, "
                "and a push would delete them. Nothing was published",
                f"Get the newer dataset with `hf download {name} --repo-type dataset --local-dir FOLDER`, and work "
                f"there. To give those rows up, first run `tokenbale remove {name} --config {there.name}`.",
            )

    def _merged_card(self, there: Published, manifest: Manifest, where: str) -> MergedCard:
        dataset, path = self.dataset, storage.join(self.dataset.root, CARD)
        local = card_files(dataset.card, dataset.manifest, path, findings=dataset.findings)[CARD].decode()
        if there.card is None or there.root is None:
            return MergedCard(local, has_hub_edits=False)
        base = None
        if dataset.card is not None:  # a missing card asks for no deletions
            base = self._last_push.card(there.root, was_pushed_to=bool(parse_card(there.card, where).sections))
        base = update_card(base, dataset.manifest, path)
        return merge_cards(base, local, update_card(there.card, manifest, where), where, self.winner)

    def _card_notes(self, card: str, merged: MergedCard) -> list[str]:
        notes = []
        if merged.has_hub_edits and not self.winner:
            notes.append(
                f"The card on the Hub has edits that the local {CARD} lacks. They stay on the Hub. "
                "To publish the local text instead, add --card local."
            )
        if not read_details(parse_card(card, CARD).header).license:
            notes.append(
                "The card states no licence, so others cannot tell whether they may use the data. "
                "Set one with `tokenbale card DEST --license NAME`, and push again."
            )
        return notes

    def _choose_companions(self, card: str, published: set[str]) -> list[str]:
        """Decide which files go with the data, and return the notes about links that will not work."""
        root = self.dataset.root
        # A link that only the Hub's card has must not make us publish a local file.
        links = links_in(parse_card(self.dataset.card or "", CARD)) & links_in(parse_card(card, CARD))
        chosen = companions(root, self._present, links, published, self.repository.name)
        self._companions = {
            path: StoredFile(path, self._present[path].size, sha256_of(storage.join(root, path)))
            for path in chosen.paths
            if path not in (CARD, MANIFEST) and path not in self._data
        }
        return chosen.notes

    def _noticed_by_readers(self, there: Published, files: list[StoredFile]) -> set[str]:
        """The files whose arrival changes what a reader of the Hub's present card or index gets."""
        new = {file.path: self._present[file.path] for file in files if file.path in self._present}
        globs = [item for patterns in there.patterns.values() for item in patterns if item not in there.files]
        indexes = {file.path for config in self.dataset.manifest.configs for file in config.indexes}
        return {
            *matching(new, globs),
            *(new.keys() & indexes),
            *(file.path for file in files if file.path in there.files),
        }

    def _deleted_here_notes(self, there: Published) -> list[str]:
        """A file such as LICENSE may serve the Hub's other configs too, so a push never deletes it."""
        return [
            f"{path} is no longer in this folder, and the Hub keeps its copy. If it no longer applies, delete it there."
            for path in self._last_push.files()
            if path in there.files and path not in self._present
        ]

    def _other_configs_note(self, there: Published, names: list[str]) -> list[str]:
        others = [name for name in there.config_files if name not in names]
        if not others:
            return []
        return [
            f"The Hub keeps {word_list(others)}, which this folder does not have. "
            f"To delete a config there, run `tokenbale remove {self.repository.name} --config NAME`."
        ]


def _began_alike(one: Config, other: Config) -> bool:
    """Whether the same first run made both configs, whatever was appended to each later."""
    same_start = [shard.files for shard in one.shards[:1]] == [shard.files for shard in other.shards[:1]]
    return same_start and one.recipe == other.recipe and one.first_sources == other.first_sources
