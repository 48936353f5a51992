"""The trainers that `--for` knows. No code outside this package tests a trainer's name.

To add one, subclass `Trainer`, list it here, and add its name to `formats.TRAINERS`.
"""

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
