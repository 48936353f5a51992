"""Import this first, and the real MDS and Megatron readers and writers import without torch.

It is installed only in the environments of those readers, so that no other library sees the false torch.
"""

import importlib.util
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock


def register_without_init(name):
    """The `__init__.py` of these packages imports every cloud client and model, so it must not run."""
    top, *below = name.split(".")
    if below:
        folder = Path(sys.modules[top].__path__[0], *below)
    else:
        folder = next(iter(importlib.util.find_spec(top).submodule_search_locations))
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def plain_class(name):
    return type(name, (), {"__class_getitem__": classmethod(lambda cls, _: cls)})


def false_torch():
    torch = MagicMock(name="torch")
    torch.utils.data.Dataset = plain_class("Dataset")
    torch.utils.data.IterableDataset = plain_class("IterableDataset")
    # Plain functions, since a mock records every call and would slow the reader that is being measured.
    torch.utils.data.get_worker_info = lambda: None
    torch.distributed.is_available = torch.distributed.is_initialized = lambda: False
    return {
        "torch": torch,
        "torch.distributed": torch.distributed,
        "torch.hub": torch.hub,
        "torch.utils": torch.utils,
        "torch.utils.data": torch.utils.data,
    }


sys.modules.update(false_torch())
for package in ("streaming", "streaming.base", "megatron", "megatron.core", "megatron.core.datasets"):
    register_without_init(package)
sys.modules["megatron.core.utils"] = MagicMock(name="megatron.core.utils")
