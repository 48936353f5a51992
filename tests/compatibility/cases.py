"""The grid: calls whose results every release must repeat.

A source is one of the inputs in inputs.py, or `out/NAME` for what the case NAME wrote.
Add cases freely, and record them with record.py. Never change a case that is recorded.
A case that is recorded as an error may be removed once tokenbale learns to do what it asks.
"""

from dataclasses import dataclass

from compatibility.inputs import BOS, EOS, PAD

FORMATS = ("parquet", "mds", "megatron", "fast-llm", "datatrove", "llmc", "jsonl")
TRAINERS = ("llm-foundry", "modernbert", "megatron", "fast-llm", "nanotron", "saelens", "trl")
ROWS = {"eos": EOS, "length": 32}
MIX = ["web", "code"]


@dataclass(frozen=True)
class Case:
    verb: str
    source: str | list[str]
    options: dict
    into: str | None  # start from a copy of this case's output, and write into it
    damage: tuple[str, str] | None  # "cut" or "delete" the first file with this pattern, in a copy of the source


CASES: dict[str, Case] = {}


def case(name, verb, source, /, *, into=None, damage=None, **options):
    assert name not in CASES, name
    CASES[name] = Case(verb, source, options, into, damage)


# Formats
for to in FORMATS:
    case(f"convert-{to}", "convert", "web", to=to)
    case(f"pack-{to}", "pack", "web", to=to, **ROWS)
    case(f"from-{to}", "convert", f"out/convert-{to}")
    case(f"splits-{to}", "convert", "splits", to=to, shard_size="600B")
    case(f"text-{to}", "convert", "texts.jsonl", to=to, tokenizer="bpe")
    case(f"unpack-{to}", "unpack", f"out/pack-{to}")
case("mds-raw-hashed", "convert", "web", to="mds", compression="none", hashes="sha1,xxh64")
case("jsonl-gz", "convert", "code", to="jsonl", compression="gz")
case("parquet-level", "convert", "code", compression="zstd:7")
case("real-mds-convert", "convert", "mds", to="megatron")
case("real-mds-pack", "pack", "mds", eos=50256)
case("npy", "convert", "matrix.npy", to="mds")
case("stream-convert", "convert", "stream.bin", input_dtype="uint16", to="llmc")
case("stream-pack", "pack", "stream.bin", input_dtype="uint16", length=32)

# Strategies, tails and separators
for strategy in ("concat", "best-fit", "single"):
    case(strategy, "pack", "web", strategy=strategy, **ROWS)
    for tail in ("drop", "pad", "keep"):
        case(f"{strategy}-{tail}", "pack", "web", strategy=strategy, tail=tail, **ROWS)
    for bos_at in ("document", "row", "both"):
        case(f"{strategy}-bos-{bos_at}", "pack", "code", strategy=strategy, bos=BOS, bos_at=bos_at, **ROWS)
    case(f"{strategy}-no-eos", "pack", "code", strategy=strategy, eos="none", length=32, tail="pad", pad=PAD)
    case(f"{strategy}-edges", "pack", "edges", strategy=strategy, bos=BOS, tail="pad", **ROWS)
    case(f"unpack-{strategy}-edges", "unpack", f"out/{strategy}-edges")
case("best-fit-megatron", "pack", "web", strategy="best-fit", to="megatron", **ROWS)
case("convert-separators", "convert", "edges", eos=EOS, bos=BOS)
case("pack-small-shards", "pack", "splits", shard_size="1KB", **ROWS)
case("pack-two-workers", "pack", "web", workers=2, shuffle=True, **ROWS)

# Types and columns
for dtype in ("uint8", "int16", "uint16", "int32", "uint32", "int64"):
    case(f"dtype-{dtype}", "convert", "code", dtype=dtype)
case("dtype-pack", "pack", "code", dtype="uint16", **ROWS)
for to in ("mds", "megatron", "datatrove"):
    case(f"wide-{to}", "convert", "wide", to=to)
case("labels-kept", "convert", "labelled", to="mds")
case("labels-dropped", "pack", "labelled", drop_columns="labels", **ROWS)
case("id-dropped", "convert", "code", to="megatron", drop_columns="id")
case("one-split", "pack", "splits", input_split="validation", **ROWS)

# Trainers
for trainer in TRAINERS:
    case(f"pack-for-{trainer}", "pack", "texts.jsonl", consumer=trainer, tokenizer="bpe", length=32)
    case(f"convert-for-{trainer}", "convert", "code", consumer=trainer)

# Shuffles, holdouts and mixes
for verb, rows in (("pack", ROWS), ("convert", {})):
    case(f"{verb}-shuffle", verb, "web", shuffle=True, **rows)
    case(f"{verb}-seed", verb, "splits", shuffle=True, seed=7, **rows)
    case(f"{verb}-holdout", verb, "web", holdout=["validation=0.2", "test=0.1"], **rows)
    case(f"{verb}-sources", verb, ["code", "splits", "web"], **rows)
    case(f"{verb}-sources-shuffled", verb, MIX, shuffle=True, holdout="validation=0.2", seed=3, **rows)
    case(f"{verb}-weights", verb, MIX, weights="70,30", **rows)
    case(f"{verb}-max-tokens", verb, "web", max_tokens=300, **rows)
    case(f"{verb}-max-tokens-shuffled", verb, "web", max_tokens=300, shuffle=True, **rows)
    case(f"{verb}-repeat", verb, MIX, weights="1,3", max_tokens=2000, repeat=True, **rows)
    case(f"{verb}-mix", verb, MIX, weights="2,1", max_tokens=900, shuffle=True, holdout="test=0.1", **rows)
case("repeat-one-source", "pack", "code", max_tokens=1500, repeat=True, **ROWS)
case("best-fit-mix", "pack", MIX, strategy="best-fit", weights="1,1", max_tokens=700, shuffle=True, **ROWS)
case("mixed-formats", "pack", ["out/convert-mds", "out/convert-megatron", "wide"], **ROWS)

# Text
case("text-pack", "pack", "texts.jsonl.gz", tokenizer="bpe", length=32, bos="auto")
case("text-no-eos", "convert", "texts.jsonl", tokenizer="bpe", eos="none")
case("text-csv", "pack", "texts.csv", tokenizer="bpe", column="body", length=32)
case("text-files", "convert", "notes", tokenizer="wordpiece")
case("text-skip", "pack", "broken.jsonl", tokenizer="bpe", on_error="skip", length=32)
case("text-as-table", "convert", "texts.jsonl")
case("text-shuffled", "pack", "texts.jsonl", tokenizer="bpe", length=32, shuffle=True, holdout="test=0.2")
case("text-max-tokens", "pack", "notes", tokenizer="bpe", length=32, max_tokens=100)
case("text-and-ids", "pack", ["texts.jsonl", "code"], tokenizer="bpe", length=32, weights="1,1")
case("ids-with-tokenizer", "pack", "code", tokenizer="bpe", length=32)
case("eos-from-manifest", "pack", "out/text-mds", length=32)
case("retokenize", "convert", "out/text-parquet", from_tokenizer="auto", tokenizer="other-bpe")
case("retokenize-pack", "pack", "out/text-megatron", from_tokenizer="bpe", tokenizer="wordpiece", length=32)
case("decode", "convert", "out/text-megatron", decode=True, to="jsonl")

# Packed sources
case("repack", "pack", "out/concat", length=20)
case("repack-padded", "pack", "out/concat-pad", length=20, tail="keep")
case("repack-best-fit", "pack", "out/best-fit", length=20)
case("repack-foreign", "pack", "foreign", length=20)
case("foreign-as-documents", "pack", "foreign", input_rows="documents", **ROWS)
case("packed-convert", "convert", "out/concat-pad", to="mds")
case("packed-convert-drop", "convert", "out/concat", drop_columns="id")
case("packed-shuffle", "convert", "out/best-fit", shuffle=True)
case("packed-holdout", "convert", "out/concat", holdout="test=0.25")
case("packed-joined", "convert", ["out/concat", "out/pack-mds"])

# Configs
case("config-first", "convert", "code", config="documents")
case("config-second", "pack", "code", into="config-first", config="packed-32", **ROWS)
case("configs-all", "convert", "out/config-second", to="jsonl")
case("configs-one", "convert", "out/config-second", input_config="packed-32", to="megatron")
case("overwrite", "convert", "code", into="concat", overwrite=True)

# Unpacking
for packed in ("concat-pad", "concat-bos-both", "best-fit", "single-keep", "pack-mix", "packed-convert"):
    case(f"unpack-{packed}", "unpack", f"out/{packed}")
case("unpack-shuffled-rows", "unpack", "out/packed-shuffle")
case("unpack-decode", "unpack", "out/text-pack", decode=True, to="jsonl")
case("unpack-seq-lengths", "unpack", "pieces")
case("unpack-at-eos", "unpack", "foreign", eos=EOS)
case("unpack-at-bos", "unpack", "bos-rows", bos=BOS, eos="none")
case("unpack-in-order", "unpack", "foreign", eos=EOS, in_order=True, to="megatron")
case("unpack-stream", "unpack", "stream.bin", eos=EOS, input_dtype="uint16")

# Repairs
case("repair-sound", "repair", "out/concat")
case("repair-configs", "repair", "out/config-second")
case("repair-lost-file", "repair", "out/splits-parquet", damage=("delete", "train-*.parquet"))
case("repair-cut-bin", "repair", "out/convert-megatron", damage=("cut", "*.bin"))
case("repair-lost-shard", "repair", "mds", damage=("delete", "shard.00001.*"))
case("repair-lost-index", "repair", "mds", damage=("delete", "index.json"))
case("repair-stream", "repair", "stream.bin", eos=EOS, input_dtype="uint16")

# Dry runs
case("dry-pack", "pack", "web", dry_run=True, **ROWS)
case("dry-best-fit", "pack", "web", dry_run=True, strategy="best-fit", **ROWS)
case("dry-convert", "convert", "splits", dry_run=True, to="megatron")
case("dry-mix", "pack", MIX, dry_run=True, weights="2,1", max_tokens=900, shuffle=True, holdout="test=0.1", **ROWS)
case("dry-text", "pack", "texts.jsonl", dry_run=True, tokenizer="bpe", length=32)
case("dry-unpack", "unpack", "out/concat", dry_run=True)

# Loading
for mode, streaming in (("load", False), ("stream", True)):
    case(f"{mode}-plain", "load", "splits", streaming=streaming)
    case(f"{mode}-packed", "load", "web", name="packed-32", eos=EOS, streaming=streaming)
    case(f"{mode}-shuffled", "load", "web", shuffle=True, seed=7, holdout="test=0.2", streaming=streaming)
    case(f"{mode}-text", "load", "texts.jsonl", name="packed-32", tokenizer="bpe", streaming=streaming)
case("stream-mix", "load", MIX, name="packed-32", eos=EOS, weights="2,1", shuffle=True, streaming=True)
case("stream-best-fit", "load", "web", name="packed-32", eos=EOS, strategy="best-fit", streaming=True)
case("stream-sub-folder", "load", "mds", name="daybook_0001", streaming=True)
case("stream-config", "load", "out/config-second", name="packed-32", streaming=True)

# Wrong usage and bad data
case("wrong-no-eos", "pack", "web")
case("wrong-no-tokenizer", "pack", "texts.jsonl", **ROWS)
case("wrong-no-source", "convert", "absent")
case("wrong-format", "convert", "web", to="tape")
case("wrong-length", "pack", "web", eos=EOS, length=0)
case("wrong-column", "pack", "web", column="absent", **ROWS)
case("wrong-weights", "pack", MIX, weights="1,2,3", **ROWS)
case("wrong-single-mix", "pack", MIX, weights="1,2", strategy="single", **ROWS)
case("wrong-short-source", "pack", MIX, weights="1,3", max_tokens=2000, **ROWS)
case("wrong-holdout", "convert", "web", holdout="test=1.5")
case("wrong-narrow-dtype", "convert", "wide", dtype="uint16")
case("wrong-past-vocabulary", "pack", "wide", tokenizer="bpe", length=32)
case("wrong-record", "convert", "broken.jsonl", tokenizer="bpe")
case("wrong-trainer-format", "convert", "web", consumer="megatron", to="mds")
case("wrong-destination", "convert", "code", into="concat")
case("wrong-damaged", "convert", "out/convert-megatron", damage=("cut", "*.bin"))
case("wrong-config", "load", "web", name="absent")
