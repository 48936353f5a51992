"""What is measured, beside what, and the target for each. Every module here lists its jobs in `JOBS`."""

import pkgutil
from importlib import import_module

JOBS = {}
for module in pkgutil.iter_modules(__path__):
    JOBS |= import_module(f"jobs.{module.name}").JOBS
