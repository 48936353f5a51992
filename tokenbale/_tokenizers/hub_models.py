"""Files of a model on the Hub, through the user's Hub cache and pinned to one commit."""

import os
import re
from dataclasses import dataclass

from tokenbale._base.errors import DataError
from tokenbale._storage.retry import status_of
from tokenbale._tokenizers.definition import FILE_NAME

_REFERENCE = re.compile(r"((?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95})(?:@(\S+))?", re.ASCII)
_PAGE = re.compile(r"(?:https?://(?:www\.)?(?:huggingface\.co|hf\.co)/)([^/]+(?:/[^/?#]+)?)(?:/tree/([^?#]+?))?/?")


def parse_reference(name: str) -> tuple[str, str | None] | None:
    """The id and revision in `id`, `id@revision` or the address of a model's page."""
    match = _PAGE.fullmatch(name) or _REFERENCE.fullmatch(name)
    return (match[1], match[2]) if match and not name.lower().endswith(".json") else None


@dataclass(frozen=True)
class Snapshot:
    repo_id: str
    commit: str

    @staticmethod
    def resolve(repo_id: str, revision: str | None) -> "Snapshot":
        """One request finds the commit and fetches `tokenizer.json`. Files cached at that commit then cost none."""
        path = _download(repo_id, FILE_NAME, revision)
        return Snapshot(repo_id, os.path.basename(os.path.dirname(path or "")))

    def locate(self, name: str) -> str | None:
        """The local path of a file, or None where the model has no such file."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repo_id, name, revision=self.commit)
        if cached is None:
            return _download(self.repo_id, name, self.commit)
        return cached if isinstance(cached, str) else None


def _download(repo_id: str, name: str, revision: str | None) -> str | None:
    from huggingface_hub import constants, errors, hf_hub_download

    where = f"{repo_id}@{revision}" if revision else repo_id
    try:
        return str(hf_hub_download(repo_id, name, revision=revision))
    except errors.GatedRepoError:
        problem, cure = "this model is gated", "Accept its terms on the Hub, then log in with `hf auth login`."
    except errors.RevisionNotFoundError:
        problem, cure = "the model has no such revision", "Give a branch, a tag or a full commit hash."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        problem = "there is no such file or folder, and no such model on the Hub"
        cure = "Check the name, and for a private model log in with `hf auth login`."
    except errors.LocalEntryNotFoundError as error:
        # A mirror of the Hub answers a bare 404 for a file that a model lacks.
        if name != FILE_NAME and (constants.HF_HUB_OFFLINE or status_of(error) == 404):
            return None
        problem = f"it is no local path, the Hub gave no {name} for it, and the Hub cache has none"
        cure = "Check the name and the connection, or give a local tokenizer.json."
    except errors.EntryNotFoundError:
        if name != FILE_NAME:
            return None
        problem = "this model has no tokenizer.json"
        cure = "Save one with transformers' `AutoTokenizer.from_pretrained(...).save_pretrained(FOLDER)`."
    except Exception as error:  # the HTTP client, and so its errors, differ between versions of huggingface_hub
        problem = f"it is no local path, and the Hub gave no {name} for it ({str(error).strip().splitlines()[:1]})"
        cure = "Check the name and the connection, or give a local tokenizer.json."
    raise DataError(where, problem, cure)
