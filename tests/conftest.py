import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before any library reads them: no test reports usage or asks a cloud's metadata service.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    RAY_USAGE_STATS_ENABLED="0",
)
_datasets_cache = tempfile.TemporaryDirectory(prefix="tokenbale-tests-")
os.environ["HF_DATASETS_CACHE"] = _datasets_cache.name

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public samples beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "golden").is_dir():
        pytest.skip("the folder of public samples is absent")
    return folder


@pytest.fixture
def small_parts(monkeypatch):
    """Parts, jobs and windows of a few rows, so that a small corpus crosses every boundary that a large one does."""
    monkeypatch.setattr("tokenbale._base.limits.PART_BYTES", 600)
    monkeypatch.setattr("tokenbale._pipeline.plan._SMALLEST_JOB", 300)
    monkeypatch.setattr("tokenbale._pipeline.planners.concat._SLICE_TOKENS", 50)
    monkeypatch.setattr("tokenbale._pipeline.planners.fitting.window_tokens", lambda length: 40 * length)


@pytest.fixture
def new_folder(tmp_path):
    """A new path for each call, also across the examples of one property test."""
    numbers = itertools.count()
    return lambda: tmp_path / f"folder-{next(numbers)}"


@pytest.fixture(scope="session")
def bpe(tmp_path_factory):
    from support.tokenizers import write_tokenizer

    return write_tokenizer(tmp_path_factory.mktemp("tokenizers") / "bpe")
