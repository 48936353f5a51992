"""The files of a model on the Hub, read through the user's Hub cache and pinned to one commit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenbale._base.errors import DataError
from tokenbale._storage.retry import status_of
from tokenbale._tokenizers.definition import FILE_NAME

_REFERENCE = re.compile(r"((?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95})(?:@(\S+))?", re.ASCII)
_PAGE = re.compile(r"(?:https?://(?:www\.)?(?:huggingface\.co|hf\.co)/)([^/]+(?:/[^/?#]+)?)(?:/tree/([^?#]+?))?/?")
_CHECK_NAME = "Check the name and the connection, or give a local tokenizer file."


def parse_reference(name: str) -> tuple[str, str | None] | None:
    """Return the id and the revision in `id`, `id@revision` or the address of a model's page."""
    match = _PAGE.fullmatch(name) or _REFERENCE.fullmatch(name)
    if match is None or name.lower().endswith((".json", ".model", ".tiktoken")):
        return None
    return match[1], match[2]


@dataclass(frozen=True)
class Snapshot:
    """A model at one commit."""

    repo_id: str
    commit: str

    @staticmethod
    def resolve(repo_id: str, revision: str | None, names: Sequence[str] = (FILE_NAME,)) -> "Snapshot":
        """Find the commit by fetching the first of `names` that the model has."""
        for name in names:
            path = _download(repo_id, name, revision)
            if path is not None:
                return Snapshot(repo_id, Path(path).parents[name.count("/")].name)
        problem = f"it is no local path, and neither the Hub nor its cache has a {names[0]} or another tokenizer for it"
        raise DataError(_label(repo_id, revision), problem, _CHECK_NAME)

    def locate(self, name: str) -> str | None:
        """Return the local path of a file, or None if the model has no such file. A cached file costs no request."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repo_id, name, revision=self.commit)
        if cached is None:
            return _download(self.repo_id, name, self.commit)
        return cached if isinstance(cached, str) else None


def _label(repo_id: str, revision: str | None) -> str:
    return f"{repo_id}@{revision}" if revision else repo_id


def _download(repo_id: str, name: str, revision: str | None) -> str | None:
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        return str(hf_hub_download(repo_id, name, revision=revision))
    except errors.GatedRepoError:
        problem, fix = "this model is gated", "Accept its terms on the Hub, then log in with `hf auth login`."
    except errors.RevisionNotFoundError:
        problem, fix = "the model has no such revision", "Give a branch, a tag or a full commit hash."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        problem = "there is no such file or folder, and no such model on the Hub"
        fix = "Check the name, and for a private model log in with `hf auth login`."
    except errors.LocalEntryNotFoundError as error:
        # A mirror of the Hub answers a bare 404 for a file that a model lacks.
        if constants.HF_HUB_OFFLINE or status_of(error) == 404:
            return None
        problem, fix = f"it is no local path, the Hub gave no {name} for it, and the Hub cache has none", _CHECK_NAME
    except errors.EntryNotFoundError:
        return None
    except Exception as error:  # the HTTP client, and so its errors, differ between versions of huggingface_hub
        first_line = str(error).strip().partition("\n")[0]
        problem, fix = f"it is no local path, and the Hub gave no {name} for it ({first_line})", _CHECK_NAME
    raise DataError(_label(repo_id, revision), problem, fix)
