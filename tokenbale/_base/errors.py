"""The errors that users see. Each names a place, a problem and a fix."""

from tokenbale._base.terminal import escape


class TokenbaleError(Exception):
    """Base of every error that tokenbale raises on purpose."""

    def __str__(self) -> str:
        return escape(super().__str__())


class DataError(TokenbaleError):
    """Data is damaged, missing or unfit for the job. The command exits with 1."""

    def __init__(self, where: str, problem: str, cure: str) -> None:
        super().__init__(where, problem, cure)
        self.where, self.problem, self.cure = where, problem, cure

    def __str__(self) -> str:
        return escape(f"{self.where}: {self.problem.rstrip('.')}. {self.cure}")


class FromNewerRelease(DataError):
    """A later release of tokenbale wrote the data. It is not damaged, so `repair` must leave it alone."""


class UsageError(TokenbaleError):
    """Options are wrong, missing or contradictory. The command exits with 2."""


class NoEffect(UsageError):
    """An option was given where it means nothing. `build` then leaves it out, if it is only a default."""

    def __init__(self, message: str, options: tuple[str, ...] = (), item: str | None = None) -> None:
        super().__init__(message)
        self.options = options
        self.item = item  # set where only this item of the option's list means nothing


class Unfinished(TokenbaleError):
    """A run with `task` did its share, and more work remains. The command exits with 3."""


RESTORE = "Copy the file again from where you got it, or save the undamaged rows with `tokenbale repair`."
CHANGED = "The source changed during the run. Run the command again once nothing writes to it."
