import pytest

from support.hub import Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in Hub, which the functions of this process talk to."""
    with Hub() as server:
        server.serve_this_process(monkeypatch, tmp_path / "hub-home")
        yield server
