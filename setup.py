"""Finds the subpackages. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

# These folders lie at the top level and install inside tokenbale. The links to them may be absent, as on Windows.
LINKED = ["builders*", "cards*", "converters*"]

inside = find_packages(include=["tokenbale*"], exclude=[f"tokenbale.{name}" for name in LINKED])
setup(packages=inside + [f"tokenbale.{name}" for name in find_packages(include=LINKED)])
