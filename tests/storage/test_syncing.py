"""Files that are synced while they are written."""

import errno
import os
import threading

import pytest

import tokenbale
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


@pytest.mark.parametrize("failing", ["-0.mds.zstd", "-1.mds.zstd"])
def test_a_shard_that_cannot_be_finished_stops_the_run(tmp_path, monkeypatch, failing):
    def full_disk(source, target):
        if target.endswith(failing):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    replace = os.replace
    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(OSError, match="No space"):
        tokenbale.convert(
            [{"input_ids": [1] * 900}, {"input_ids": [2]}], tmp_path, to="mds", shard_size=1000, workers=1
        )
    assert not (tmp_path / "tokenbale.json").exists()
