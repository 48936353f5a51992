"""Brings a folder up to date with a recipe, one config after another."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from tokenbale._base.errors import DataError, NoEffect, TokenbaleError, Unfinished, UsageError
from tokenbale._model.config import DEFAULT_CONFIG, Config
from tokenbale._model.folder import MANIFEST
from tokenbale._model.manifest import EMPTY, Manifest, read_manifest
from tokenbale._options.options import DEFINITIONS, Options, definitions_for, flag_of
from tokenbale._pipeline.dry_run import Forecast, dry_run
from tokenbale._pipeline.output import replacing
from tokenbale._pipeline.output.destination import Destination
from tokenbale._pipeline.resolve import appending, defaults
from tokenbale._pipeline.resolve.request import Request
from tokenbale._pipeline.run import Extras, Outcome, destination_of, run
from tokenbale._recipes import freshness, texts
from tokenbale._recipes.freshness import Verdict
from tokenbale._recipes.recipe import ConfigRecipe, Recipe
from tokenbale._recipes.requests import Resolved, request_for, resolved
from tokenbale._sources.listing import listing_of
from tokenbale._storage import remote, storage

_RUNNING = frozenset({"workers", "work_dir", "ray", "task"})
_AGAIN = "Run every task again until they exit with 0."


@dataclass(frozen=True)
class ConfigResult:
    verdict: Verdict
    result: Outcome | Forecast | None = None  # None where nothing was run or planned
    trainer: str | None = None


@dataclass(frozen=True)
class BuildResult:
    configs: dict[str, ConfigResult]
    manifest: Manifest
    texts: list[str] = field(default_factory=list)  # the files beside the data that were out of date


@dataclass(frozen=True)
class Build:
    recipe: Recipe
    folder: str
    options: Options

    @property
    def _running(self) -> Options:
        return replace(self.options, given=self.options.given & _RUNNING)

    @property
    def _destination(self) -> Destination:
        return Destination(self.folder, DEFAULT_CONFIG, is_shared=bool(self.options.task))

    @property
    def _is_follower(self) -> bool:
        """Whether this is one of the tasks that leave all publishing to task 0."""
        return bool(self.options.task and self.options.task[0])

    def _manifest(self) -> Manifest:
        return read_manifest(self.folder) or EMPTY

    def preview(self) -> BuildResult:
        """What `carry_out` would do. A dry run also plans each config whose sources are ready."""
        if self._destination.is_committing:
            interrupted = ConfigResult(Verdict("write", "a run was stopped while it replaced the dataset's files"))
            return BuildResult(dict.fromkeys(self.recipe.order, interrupted), EMPTY)
        configs = {}
        judged = self._survey()
        if self.options.dry_run:
            self._require_allowed(judged)
        for name, (verdict, found) in judged.items():
            configs[name] = ConfigResult(verdict)
            if self.options.dry_run and found and verdict.action != "keep":
                with _naming(self.recipe.configs[name]):
                    configs[name] = ConfigResult(verdict, dry_run(self._request(found, verdict), self.folder))
        manifest = self._manifest()
        changed = texts.outdated_texts(self.recipe, self.folder, manifest)[0] if manifest.configs else {}
        return BuildResult(configs, manifest, list(changed))

    def carry_out(self) -> BuildResult:
        self._finish_commit()
        with self._beside_other_tasks():
            judged = self._survey()
            self._require_allowed(judged)
        configs = {}
        for name, (verdict, found) in judged.items():
            with _naming(self.recipe.configs[name]):
                if found is None:
                    with self._beside_other_tasks():
                        verdict, found = self._judge(name)
                        self._require_allowed({name: (verdict, found)})
                outcome = None if verdict.action == "keep" else self._run(found, verdict)
                configs[name] = ConfigResult(verdict, outcome, found.request.options.consumer)
        changed = self._write_texts()
        return BuildResult(configs, self._manifest(), changed)

    def _finish_commit(self) -> None:
        destination = self._destination
        if not destination.is_committing:
            return
        if self._is_follower:
            raise Unfinished(f"Task 0 is publishing a config. {_AGAIN}")
        with destination.locked():
            destination.finish_commit()

    @contextmanager
    def _beside_other_tasks(self) -> Iterator[None]:
        """Turn an error into `Unfinished` if task 0 was replacing the folder's files at the time."""
        before = self._manifest()
        try:
            yield
        except (TokenbaleError, FileNotFoundError):
            if self._is_follower and (self._destination.is_committing or self._manifest() != before):
                raise Unfinished(f"Task 0 published a config meanwhile. {_AGAIN}") from None
            raise

    def _survey(self) -> dict[str, tuple[Verdict, Resolved | None]]:
        """A verdict on every config, before any work. One that waits for a parent cannot be resolved yet."""
        self._require_consistent()
        texts.require_publishable(self.recipe, self.folder, overwrite=self.options.overwrite or self.options.check)
        judged: dict[str, tuple[Verdict, Resolved | None]] = {}
        for name in self.recipe.order:
            config = self.recipe.configs[name]
            stale = {parent: judged[parent][0] for parent in config.parents if judged[parent][0].action != "keep"}
            with _naming(config):
                judged[name] = (self._waiting(config, stale), None) if stale else self._judge(name)
        return judged

    def _require_consistent(self) -> None:
        """Refuse options that contradict each other, in every config, whether or not its sources exist yet."""
        formats = {}
        for name, config in self.recipe.configs.items():
            with _naming(config):
                options = request_for(self.recipe, name, self.folder, self._running).options
                options = defaults.for_data(config.verb, defaults.for_trainer(config.verb, options), False)
                if options.append:
                    appending.require_appendable(options)
                with suppress(NoEffect):  # that can depend on the data
                    defaults.require_consistent(options, len(config.sources))
                formats[options.to] = name
                if len(formats) > 1:
                    first, other = next(iter(formats.items()))
                    raise UsageError(
                        f"it is written as {options.to} and {other} as {first}, but a folder holds one format. "
                        "Set `to` in the defaults, or move one config to another recipe."
                    )
        # The configs are replaced one by one, so the first new one must fit beside the old ones.
        for old in self._manifest().configs:
            if old.name != self.recipe.order[0] and old.format not in formats:
                raise UsageError(
                    f"The recipe writes {next(iter(formats))}, and {remote.public(self.folder)} holds {old.format}. "
                    "A folder holds one format, so give -o a new folder."
                )

    def _waiting(self, config: ConfigRecipe, parents: dict[str, Verdict]) -> Verdict:
        """The verdict on a config whose `parents` are stale."""
        for source in config.sources:
            if source.path:
                listing_of(source.path)  # a wrong path should not show only after the parents are built
        old = self._manifest().get(config.name)
        if old and not freshness.is_as_built(old):
            return Verdict("write", *freshness.protection_of(old))
        if old is None:
            return Verdict("write", freshness.NEW)
        parent = next(iter(parents))
        options = request_for(self.recipe, config.name, self.folder, self._running).options
        if all(verdict.action == "append" for verdict in parents.values()):
            return Verdict("append" if options.append else "write", f"it is made from {parent}, which grows")
        return Verdict("write", f"it is made from {parent}, which comes first")

    def _judge(self, name: str) -> tuple[Verdict, Resolved]:
        found = resolved(self.recipe, name, self.folder, self._running)
        sources = [(item.location, item.source) for item in found.spec.sources if item.location]
        destination_of(found.request, self.folder).require_apart(sources, found.spec.execution.work_dir)
        return freshness.verdict_on(found, self.folder), found

    def _require_allowed(self, judged: dict[str, tuple[Verdict, Resolved | None]]) -> None:
        for name, (verdict, _) in judged.items():
            if verdict.protected and not self.options.overwrite:
                raise UsageError(
                    f"The config {name} in {remote.public(self.folder)} would be replaced, because {verdict.reason}. "
                    f"{verdict.protected}. To replace it, add --overwrite. To keep it, rename the recipe's config."
                )

    def _request(self, found: Resolved, verdict: Verdict) -> Request:
        options = found.request.options
        appends = verdict.action == "append"
        exists = self._manifest().get(options.config or "") is not None
        overwrite = not appends and (exists or self.options.overwrite)
        return replace(found.request, options=replace(options, append=appends, overwrite=overwrite))

    def _run(self, found: Resolved, verdict: Verdict) -> Outcome:
        manifest = self._manifest()

        def amend(config: Config) -> Config:
            return freshness.with_record(config, found, manifest)

        extras = Extras(
            amend, texts.card_details(self.recipe, self.folder), texts.recipe_files(self.recipe, self.folder)
        )
        outcome = run(self._request(found, verdict), self.folder, extras)
        if outcome.was_complete and amend(outcome.config) != outcome.config:
            # The same run was made before, by hand or from another recipe, so only its record is missing.
            self._write({MANIFEST: self._manifest().with_config(amend(outcome.config)).dump()}, [])
        # The configs that were made from this one are built next, so these warnings would be wrong by the end.
        needless = set(replacing.on_derived_configs(self._manifest(), outcome.config.name))
        return replace(outcome, notes=(*(note for note in outcome.notes if note not in needless), *found.notes))

    def _write_texts(self) -> list[str]:
        with self._beside_other_tasks():
            changed, obsolete = texts.outdated_texts(self.recipe, self.folder, self._manifest())
        if changed or obsolete:
            self._write(changed, obsolete)
        return list(changed)

    def _write(self, files: dict[str, bytes], deletions: list[str]) -> None:
        """Write and delete files beside the data. After a kill, the next `build` finds the rest out of date."""
        if self._is_follower:
            raise Unfinished(f"Every config is built, and task 0 writes the card. {_AGAIN}")
        destination = self._destination
        with destination.locked():
            storage.require_inside(self.folder, [destination.path(name) for name in (*files, *deletions)])
            for name, data in files.items():
                storage.write(destination.path(name), data)
            storage.remove([destination.path(name) for name in deletions], up_to=self.folder)


@contextmanager
def _naming(config: ConfigRecipe) -> Iterator[None]:
    """Say which config an error is about, and name options by their keys."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{config.place}, config {config.name}: {_with_keys(error.args[0])}") from None
    except DataError as error:
        raise DataError(error.where, error.problem, _with_keys(error.cure)) from None


def _with_keys(message: str) -> str:
    keys = {flag_of(name): f"`{name}`" for name in DEFINITIONS if name not in definitions_for("build")}
    return re.sub(r"`[^`]*`|(?<!\S)--[a-z-]+", lambda match: keys.get(match[0], match[0]), message)
