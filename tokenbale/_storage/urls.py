"""Which URLs are allowed, and how to show a URL or an error message without its secrets."""

import os
import re

from tokenbale._base.errors import UsageError

Entry = tuple[str, int, str]  # URL, size, version

# A secret key may hold slashes, so a password runs to the @ unless it reads as a port.
_PASSWORD = re.compile(r"(?<=://)[^/@:\[\s]*:(?!\d+/)[^@\s]*@(?:[^/@\s]*@)*")
_WEB_USER = re.compile(r"(?i)(?:(?<=http://)|(?<=https://))[^/\s]*@")
_WEB_QUERY = re.compile(r"(?i)(https?://[^\s?#]*)[?#][^\s'\"]*")
_SECRET_NAME = re.compile("SECRET|TOKEN$|PASSWORD|KEY(_ID)?$")


def scheme(url: str) -> str:
    return url.partition("://")[0].lower()


def is_web(url: str) -> bool:
    return scheme(url) in ("http", "https")


def public(url: str) -> str:
    """`url` without the password, user or query in which credentials travel."""
    return _WEB_QUERY.sub(r"\1", _WEB_USER.sub("", _PASSWORD.sub("", url)))


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"${name}")
    return public(text)


def check(url: str) -> None:
    """Refuse a URL that is unsafe to repeat: paths are quoted in messages and kept in work files."""
    shown = public(url)
    if shown != url:
        raise UsageError(
            f"{shown} was given with a password, user or query, which would reach logs and work files. Leave that "
            "out: credentials come from the environment. For a signed link, name the store's own URL, such as "
            "s3://bucket/key."
        )
    if "::" in url and not is_web(url):
        raise UsageError(f"{url} chains file systems with '::'. Name the files by one URL, such as s3://bucket/folder.")


def require_writable(url: str) -> None:
    """Refuse a destination that can only be a source."""
    check(url)
    if scheme(url) == "hf":
        raise UsageError(f"{url} can only be read. Write to a folder, then publish it with `tokenbale push`.")
    if is_web(url):
        raise UsageError(f"{url} can only be read. Write to a folder or a bucket.")


def glob_root(pattern: str) -> str:
    """The folder above the first wildcard."""
    return re.split(r"[*?\[]", pattern, maxsplit=1)[0].rpartition("/")[0]
