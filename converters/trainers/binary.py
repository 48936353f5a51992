"""Trainers that read flat binary files of ids, and cut their own windows from them."""

from collections.abc import Iterator

from tokenbale._model.config import Config
from tokenbale._storage import storage
from tokenbale.converters.trainers.base import (
    Facts,
    Trainer,
    first_split_folder,
    local_tokenizer_advice,
    quoted,
    tokenizer_name_problems,
)


class Megatron(Trainer):
    name = "megatron"
    formats = ("megatron", "fast-llm")
    dtypes = ("uint8", "int8", "int16", "uint16", "int32", "int64")
    needs_eos = True

    def problems(self, facts: Facts) -> Iterator[str]:
        has_spans = "loss" in facts.visible_columns
        if has_spans or (facts.source and any(_is_fast_llm_only(file.path) for file in facts.source.files)):
            yield "It reads .bin/.idx pairs with an index of version 1, and these files have a later Fast-LLM layout."
        tokenizer = facts.config.tokenizer if facts.config else None
        if tokenizer and tokenizer.largest_id < 65_499 and facts.dtype != "uint16":
            yield (
                f"With --per-dataset-sequences-path it assumes uint16 for this vocabulary, and the ids are "
                f"{facts.dtype}. Give --dtype uint16."
            )


def _is_fast_llm_only(path: str) -> bool:
    if path.lower().endswith(".idx"):
        version = storage.read(path, 9, 10).to_pybytes()
        return bool(version != b"\1")
    return path.endswith(".fast_llm_dataset")


class FastLlm(Trainer):
    name = "fast-llm"
    formats = ("fast-llm",)
    masks = ("loss",)
    needs_eos = True

    def problems(self, facts: Facts) -> Iterator[str]:
        if facts.source is None:
            return
        if not any(file.path.endswith((".yaml", ".yml")) for file in storage.walk(facts.source.root)):
            yield "Its current loader needs a fast_llm_config.yaml, and rejects the JSON manifest."


class Nanotron(Trainer):
    """nanotron cuts each file into windows of `sequence_length + 1` ids, with no overlap and no regard for rows."""

    name = "nanotron"
    formats = ("datatrove",)
    needs_eos = True
    _NAMED_IN = "the .ds.metadata files"

    def usage(self, config: Config, folder: str) -> list[str]:
        path = quoted(storage.join(folder, first_split_folder(config)))
        lines = ["data_stages:", "- data:", "    dataset:", f"      dataset_folder: {path}"]
        length = config.row_length or config.tally.longest
        if config.rows_are == "packed" and length:
            lines.append("tokens:")
            lines.append(f"  sequence_length: {length - 1}  # it reads one more id, so each window is one row")
        return lines

    def problems(self, facts: Facts) -> Iterator[str]:
        yield from self._metadata_problems(facts)
        if facts.is_packed and facts.config and _has_short_inner_rows(facts.config):
            yield (
                "It reads windows of one length, and these packed rows differ in length, so the windows would "
                "drift across the rows. Pack with --tail pad."
            )

    def _metadata_problems(self, facts: Facts) -> Iterator[str]:
        if facts.source is None:
            record = facts.config.tokenizer if facts.config else None
            yield from tokenizer_name_problems(record.name if record else "", self._NAMED_IN)
            return
        path = next((file.path for file in facts.source.files if file.path.endswith(".metadata")), None)
        if path is None:
            yield "It needs a .ds.metadata file beside the ids."
            return
        first_line = storage.read(path, 0, 1 << 12).to_pybytes().decode(errors="replace").partition("\n")[0]
        name, bar, _ = first_line.strip().partition("|")
        if bar:
            yield from tokenizer_name_problems(name, self._NAMED_IN)
        else:
            yield f"It needs `tokenizer|bytes per id` on the first line of {storage.name(path)}."

    def advice(self, config: Config) -> list[str]:
        return local_tokenizer_advice(self.name, config, self._NAMED_IN)


class Nanogpt(Trainer):
    name = "nanogpt"
    formats = ("nanogpt", "raw")
    dtypes = ("uint16",)
    needs_eos = True
    _VOCABULARY = 50_304  # the size that its train.py assumes where there is no meta.pkl

    def problems(self, facts: Facts) -> Iterator[str]:
        names = {storage.name(path) for path in facts.paths}
        if "train.bin" not in names:
            yield "It needs a file named train.bin."
        if "val.bin" not in names:
            yield "It needs a file named val.bin. To hold out some documents for it, give --holdout validation=0.0005."
        largest = (facts.tally.largest_id or 0) if facts.tally else 0
        meta = storage.stat(storage.join(storage.parent(facts.paths[0]), "meta.pkl")) if facts.source else None
        if largest >= self._VOCABULARY and meta is None:
            yield (
                f"It assumes a vocabulary of {self._VOCABULARY:,} tokens, and the ids reach {largest:,}. "
                "Change that number in its train.py, or state vocab_size in a meta.pkl."
            )


class Olmo(Trainer):
    name = "olmo"
    formats = ("olmo", "npy")
    dtypes = ("uint8", "uint16", "uint32", "uint64")
    masks = ("loss",)
    needs_eos = True

    def problems(self, facts: Facts) -> Iterator[str]:
        arrays = [file for file in facts.source.files if file.path.endswith(".npy")] if facts.source else []
        if any(storage.read(file.path, 0, 6).to_pybytes() == b"\x93NUMPY" for file in arrays[:3]):
            yield "It maps each file as bare ids, so it would read the NumPy header as tokens. Convert with --for olmo."


def _has_short_inner_rows(config: Config) -> bool:
    """Whether a row other than the last of its split is shorter than the rest."""
    for split in config.splits.values():
        tally = split.tally
        longest, shortest = tally.longest or 0, tally.shortest or 0
        lacking = tally.rows * longest - tally.tokens
        several_are_short = lacking > longest - shortest
        if several_are_short or (lacking and config.recipe.get("strategy") in ("best-fit", "single")):
            return True
    return False
