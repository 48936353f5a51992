"""Which failures of a store are worth waiting for, and what the others mean to a user."""

import errno
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tokenbale._base import progress
from tokenbale._base.errors import DataError, TokenbaleError
from tokenbale._storage.urls import scheme, without_secrets

T = TypeVar("T")

PATIENCE_SECONDS = 300.0
FIRST_PATIENCE_SECONDS = 10.0  # a server that has never answered is more likely misnamed than restarting

# Classes go by name, since most of the libraries that define them are optional.
_BROKEN_LINK = {
    *("ConnectionError", "TimeoutError", "gaierror", "IncompleteRead", "BadStatusLine", "SSLEOFError"),
    *("ClientConnectionError", "ClientPayloadError", "HttpProcessingError"),  # aiohttp
    *("HTTPClientError", "IncompleteReadError"),  # botocore
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
}
_PERMANENT = {"OfflineModeIsEnabled", "SSLCertVerificationError"}
_NO_CREDENTIALS = {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "DefaultCredentialsError"}
_BUSY = {408, 429, 500, 502, 503, 504}
# A repeated upload finds its parts gone when the first attempt succeeded unheard, or the server restarted.
_TEMPORARY_CODES = {"NoSuchUpload", "InvalidPart", "RequestTimeout", "IncompleteBody", "InternalError", "SlowDown"}

_XET_STATUS = re.compile(r"HTTP status client error \((4\d\d)")

_S3_ACCESS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to an account with access; for a public "
    "bucket, set FSSPEC_S3_ANON=true."
)
_GCS_ACCESS = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
HUB_ACCESS = "For a private or gated dataset, get access and run `hf auth login`, or set HF_TOKEN."
_ACCESS = {"s3": _S3_ACCESS, "s3a": _S3_ACCESS, "gs": _GCS_ACCESS, "gcs": _GCS_ACCESS, "hf": HUB_ACCESS}
_ACCESS |= dict.fromkeys(("http", "https"), "Download the file, and name the copy.")
_ENDPOINTS = {"s3": " and AWS_ENDPOINT_URL", "hf": " and HF_ENDPOINT"}

answered: set[str] = set()  # the schemes whose servers have answered this process, or the one that it works for


class Unreachable(DataError):
    """The fault is the server's or the network's, and not this file's."""


def retrying(url: str, action: Callable[[], T]) -> T:
    """Call `action` until it succeeds or fails for good. A failure is FileNotFoundError or one of our errors."""
    deadline, pause = None, 0.25
    while True:
        try:
            result = action()
        except (TokenbaleError, MemoryError):
            raise
        except Exception as error:
            asked = _asked_pause(error)
            if not _is_temporary(error):
                answered.add(scheme(url))
                raise _explain(url, error) from None
            patience = PATIENCE_SECONDS if scheme(url) in answered else FIRST_PATIENCE_SECONDS
            if deadline is None:
                deadline = time.monotonic() + patience
                progress.log.warning("%s: %s; trying again for %.0f seconds", url, reason_of(error), patience)
            elif time.monotonic() > deadline:
                fix = f"Check the network{_ENDPOINTS.get(scheme(url), '')}, then run the same command to resume."
                raise Unreachable(url, f"the server keeps failing: {reason_of(error)}", fix) from None
        else:
            answered.add(scheme(url))
            return result
        progress.advance()
        time.sleep(asked + pause * random.uniform(0.5, 1))
        deadline += asked
        pause = min(2 * pause, 5)


def _asked_pause(error: Exception) -> float:
    """The seconds that a busy server asks for, by `Retry-After` or the Hub's `RateLimit`."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    match = re.fullmatch(r"(\d+)", headers.get("Retry-After", "")) or re.search(
        r"r=0;\s*t=(\d+)", headers.get("RateLimit", "")
    )
    return min(float(match[1]), 2 * PATIENCE_SECONDS) if match else 0.0


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of botocore, aiohttp, httpx, gcsfs, urllib or Xet."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        for status in (
            _s3_answer(cause).get("ResponseMetadata", {}).get("HTTPStatusCode"),
            getattr(response, "status_code", None),
            *(vars(cause).get(name) for name in ("status", "code")),
        ):
            if isinstance(status, int) and status >= 400:
                return status
    return _xet_status(error)


def _xet_status(error: BaseException) -> int | None:
    """The HTTP status in an error from Xet.

    Xet reports a refusal as a ConnectionError, with the status only in its text.
    """
    match = _XET_STATUS.search(str(error))
    return int(match[1]) if match else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        reason = vars(error).get("reason")  # where urllib keeps the cause
        error = reason if isinstance(reason, BaseException) else error.__cause__


def _s3_answer(error: BaseException) -> dict[str, Any]:
    response = getattr(error, "response", None)
    return response if isinstance(response, dict) else {}


def _kinds(error: BaseException) -> set[str]:
    """The names of the classes of an error and its causes, and their S3 error codes."""
    names = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    return names | {_s3_answer(cause).get("Error", {}).get("Code", "") for cause in _causes(error)}


def _is_temporary(error: Exception) -> bool:
    kinds = _kinds(error)
    if kinds & _PERMANENT:
        return False
    if kinds & _TEMPORARY_CODES or status_of(error) in _BUSY:
        return True
    return bool(kinds & _BROKEN_LINK) and _xet_status(error) is None


def reason_of(error: Exception) -> str:
    """Why a request failed, on one line, in the server's own words where it gave some."""
    text = _server_reason(error)
    if not text:
        text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        first, _, rest = text.strip().partition("\n")
        text = f"{first} {rest}" if first.endswith(":") else first
    return without_secrets(" ".join(text.split()))[:600].rstrip(".") or type(error).__name__


def _server_reason(error: Exception) -> str:
    """The message that huggingface_hub found in the Hub's answer."""
    messages = (getattr(cause, "server_message", None) for cause in _causes(error))
    return next((str(message) for message in messages if message), "")


def _explain(url: str, error: Exception) -> Exception:
    kinds, status = _kinds(error), status_of(error)
    if "NoSuchBucket" in kinds:
        return DataError(url, "the bucket does not exist", "Check its name and AWS_ENDPOINT_URL, or create it.")
    if "OfflineModeIsEnabled" in kinds:
        return Unreachable(url, "the Hub is switched off", "Unset HF_HUB_OFFLINE, or name a downloaded folder.")
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return FileNotFoundError(errno.ENOENT, "No such file", url)
    if isinstance(error, PermissionError) or status in (401, 403) or kinds & _NO_CREDENTIALS:
        fix = _ACCESS.get(scheme(url), "Give this store's credentials in the environment or fsspec's configuration.")
        return DataError(url, f"access was refused ({reason_of(error)})", fix)
    return DataError(url, f"the request failed: {reason_of(error)}", "Check the URL and the store's settings.")
