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
