"""URLs, retries and remote streams, as far as they need no S3 server."""

import re
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenbale
from support.corpora import read_rows, write_parquet
from support.hub import Hub
from tokenbale._base.errors import DataError, UsageError
from tokenbale._storage import remote_file, retry, storage
from tokenbale._storage.remote_file import RemoteFile

DATA = bytes(range(251)) * 40


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retry, "answered", set())
    monkeypatch.setattr(retry, "FIRST_PATIENCE_SECONDS", 0.0)


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote_file, "_LEAST_AHEAD", 50)
        patch.setattr(remote_file, "_MOST_AHEAD", 400)
        yield


class Store:
    """One file in memory, and the ranges that were asked of it."""

    def __init__(self):
        self.data, self.version, self.asked = DATA, "1", []

    def stat(self, url):
        return url, len(self.data), self.version

    def fetch(self, url, start, stop):
        self.asked.append((start, stop))
        return self.data[start:stop]

    def open(self):
        return RemoteFile(self.stat("memory://file"), self.fetch, self.stat)


@given(st.lists(st.tuples(st.none() | st.integers(0, 11_000), st.integers(0, 900), st.integers(1, 12)), max_size=12))
def test_a_remote_stream_reads_as_a_file_does(steps):
    file, position = Store().open(), 0
    for target, size, times in steps:
        position = position if target is None else file.seek(target)
        for _ in range(times):
            expected = DATA[position : position + size]
            assert file.read(size) == expected
            position += len(expected)
    assert file.tell() == position
    assert file.read() == DATA[position:]


def test_scattered_reads_fetch_only_their_bytes():
    store = Store()
    file = store.open()
    for start in (9000, 10, 5000, 300):
        file.seek(start)
        file.read(8)
    assert store.asked == [(9000, 9008), (10, 18), (5000, 5008), (300, 308)]


def test_a_stream_is_fetched_once_in_few_requests():
    store = Store()
    assert b"".join(iter(partial(store.open().read, 7), b"")) == DATA
    assert sum(stop - start for start, stop in store.asked) == len(DATA)
    assert len(store.asked) < 40


def test_a_long_stream_asks_for_its_next_block_before_it_is_needed():
    store, arrived = Store(), threading.Event()

    def fetch(url, start, stop):
        if start > 2000:
            arrived.set()
        return DATA[start:stop]

    file = RemoteFile(store.stat("memory://file"), fetch, store.stat)
    for _ in range(200):
        file.read(10)
    assert arrived.wait(30)


@pytest.mark.parametrize("data", [DATA[:5000], DATA[::-1]], ids=["shorter", "same size"])
def test_a_file_replaced_under_a_stream_is_an_error(data):
    store = Store()
    file = store.open()
    file.read(10)
    store.data, store.version = data, "2"
    with pytest.raises(DataError, match="changed while it was read"):
        list(iter(partial(file.read, 100), b""))


@pytest.mark.parametrize(
    "url",
    ["memory://key:se/cret@bucket/a", "http://me:secret@127.0.0.1/a", "http://127.0.0.1/a.jsonl?Signature=secret"],
)
def test_a_url_that_holds_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(UsageError, match="credentials come from the environment") as caught:
        storage.stat(url)
    assert "cret" not in str(caught.value)


def test_a_secret_that_a_library_quotes_is_left_out_of_the_message(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")

    def fail():
        raise ValueError("bad header 'dummy-secret' for http://127.0.0.1/a?Signature=abc")

    with pytest.raises(DataError, match=re.escape("bad header '$AWS_SECRET_ACCESS_KEY' for http://127.0.0.1/a. ")):
        retry.retrying("memory://bucket/a", fail)


@pytest.mark.parametrize(("scheme", "package", "extra"), [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs")])
def test_a_missing_extra_is_named(scheme, package, extra, monkeypatch):
    import fsspec

    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(ImportError):  # or the next call would reach a real service
        fsspec.get_filesystem_class(scheme)
    with pytest.raises(UsageError, match=re.escape(f"pip install 'tokenbale[{extra}]'")):
        storage.stat(f"{scheme}://bucket/file")


def test_an_unknown_scheme_is_a_usage_error():
    with pytest.raises(UsageError, match="s4:// is not a known kind of URL"):
        storage.stat("s4://bucket/file")


@pytest.mark.parametrize("url", ["hf://datasets/user/name/file", "http://127.0.0.1/file"])
def test_a_source_only_url_is_refused_as_a_destination(url):
    with pytest.raises(UsageError, match="can only be read"):
        storage.write(url, b"")


@pytest.fixture
def web():
    """A server with byte ranges, and the URL of a file on it."""
    with Hub() as hub:
        hub.seed("user/name", {"a b.bin": DATA})
        yield hub, f"{hub.url}/datasets/user/name/resolve/main/a b.bin"


def test_a_file_on_a_web_server_is_read_by_ranges(web):
    hub, url = web
    assert storage.stat(url).size == len(DATA)
    assert storage.stat(url + ".idx") is None
    assert storage.read(url, 5000, 5100).to_pybytes() == DATA[5000:5100]
    assert hub.bytes_served < 200


def test_busy_answers_and_dropped_connections_are_outlasted(web, monkeypatch, caplog):
    hub, url = web
    monkeypatch.setattr(retry.time, "sleep", lambda seconds: None)
    storage.stat(url)
    hub.faults["resolve"] += [503, "drop", 429, 500]
    assert storage.read(url).to_pybytes() == DATA
    assert caplog.text.count("trying again") == 1


def test_a_refusal_is_not_repeated(web):
    hub, url = web
    hub.faults["resolve"] += [403]
    with pytest.raises(DataError, match="access was refused"):
        storage.read(url)
    assert len(hub.log) == 1


def test_a_server_that_never_answers_is_given_up():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DataError, match="keeps failing"):
            storage.stat(f"http://127.0.0.1:{closed.getsockname()[1]}/file")


def test_a_server_without_ranges_is_refused_rather_than_misread(tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(DataError, match="cannot send parts"):
            storage.read(f"http://127.0.0.1:{server.server_port}/file", 10, 20)


def test_a_blend_list_in_a_store_names_the_pairs_beside_it(tmp_path):
    tokenbale.convert(write_parquet(tmp_path / "rows", [[1, 2], [3]]), "memory://blends/pairs", to="megatron")
    storage.write("memory://blends/blend.txt", b"1 pairs/shard_00000\n1 pairs/shard_00000\n")
    assert read_rows("memory://blends/blend.txt") == [[1, 2], [3]] * 2
