"""Files that are synced while they are written."""

import errno
import os
import threading

import pytest

from tokenbale._storage import storage, syncing


def test_a_failure_of_an_early_sync_stops_the_file_from_appearing(tmp_path, monkeypatch):
    def fails_in_the_background(_):
        if threading.current_thread() is not writer:
            raise OSError(errno.EIO, "Input/output error")

    writer = threading.current_thread()
    monkeypatch.setattr(syncing, "_STEP", 1)
    monkeypatch.setattr(os, "fsync", fails_in_the_background)
    with pytest.raises(OSError, match="Input/output"):
        storage.write(str(tmp_path / "file"), b"data")
    assert not list(tmp_path.iterdir())
