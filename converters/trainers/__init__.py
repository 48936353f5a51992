"""The trainers that `--for` knows. No code outside this package tests a trainer's name.

To add one, subclass `Trainer`, list it here, and add its name to `formats.TRAINERS`.
"""

from tokenbale._model.manifest import Config
from tokenbale._model.parts import Source
from tokenbale._model.tally import Tally
from tokenbale.converters.trainers.base import Trainer
from tokenbale.converters.trainers.binary import FastLlm, Megatron, Nanogpt, Nanotron, Olmo
from tokenbale.converters.trainers.hugging_face import SaeLens, Trl
from tokenbale.converters.trainers.mosaic import LlmFoundry, ModernBert

__all__ = ["Trainer", "get"]

_TRAINERS = {
    kind.name: kind() for kind in (LlmFoundry, ModernBert, Megatron, FastLlm, Nanotron, Nanogpt, Olmo, SaeLens, Trl)
}


def get(name: str) -> Trainer:
    return _TRAINERS[name]


# The names below remain only until their callers use `get`.
CONSUMERS = _TRAINERS


def usage(name: str, config: Config, folder: str) -> list[str]:
    return get(name).usage(config, folder)


def caveats(name: str | None, config: Config) -> list[str]:
    return get(name).warnings(config) if name else []


def files(name: str | None, config: Config) -> dict[str, bytes]:
    return get(name).files(config) if name else {}


def objections(name: str, source: Source, column: str | None, tally: Tally | None) -> list[str]:
    return get(name).objections(source, column, tally)
