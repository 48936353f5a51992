"""Packing, converting, streaming and verifying."""

import subprocess

from corpora import script
from release import released
from trial import OUT, printed, tokenbale

EOS = ("--eos", "50256")


def baseline(environment, name, source, *arguments):
    return script(environment, f"baselines/{name}", source, OUT, *arguments)


def packing(source, *options):
    return tokenbale("pack", source, "-o", OUT, *EOS, *options)


def converting(source, target, *options):
    return tokenbale("convert", source, "-o", OUT, "--to", target, *options)


def pack(trial):
    source = trial.input("corpus")
    ours, old, careful, floor, _ = trial.compare(
        "MDS to packed Parquet, 244M tokens",
        {
            "tokenbale pack": packing(source),
            "0.1.0 pack": released("pack", source, "-o", OUT, *EOS),
            "careful.py": baseline("reference", "careful.py", source),
            "floor.py dict": baseline("test", "floor.py", source, "dict"),
            "bytes_only.py": baseline("test", "bytes_only.py", source, "pack"),
        },
        slow=["careful.py"],
    )
    digest = subprocess.check_output(script("reference", "baselines/naive.py", trial.destination("tokenbale pack")))
    trial.require("the rows beside the naive packer's", digest, trial.input("corpus.naive").read_bytes())
    trial.at_least("pack, speed against 0.1.0", old.wall_seconds / ours.wall_seconds, 1.4)
    trial.at_least("pack, speed against careful.py", careful.wall_seconds / ours.wall_seconds, 2.5)
    trial.at_most("pack, time against floor.py dict", ours.wall_seconds / floor.wall_seconds, 1.25)
    trial.memory("pack", [ours], 1)


def repack(trial):
    source, packed = trial.input("corpus"), trial.destination("tokenbale pack")
    there, back, narrow, _ = trial.compare(
        "MDS to packed Parquet, and that to zstd MDS, 244M tokens",
        {
            "tokenbale pack": packing(source),
            "tokenbale convert": converting(packed, "mds"),
            "tokenbale convert --dtype uint16": converting(packed, "mds", "--dtype", "uint16"),
            "bytes_only.py, int32": baseline("test", "bytes_only.py", trial.input("corpus.pairs"), "int32-mds"),
        },
    )
    for dtype, run in (("int32", back), ("uint16", narrow)):
        trial.require("the digest", printed(run)["digest"], printed(there)["digest"])
        trial.at_most(f"packed Parquet to {dtype} MDS, time against pack", run.wall_seconds / there.wall_seconds, 1.2)
    trial.memory("packed Parquet to MDS", [back, narrow], 1)


def wide(trial):
    narrow, ours = trial.compare(
        "MDS to packed Parquet with a larger vocabulary, 244M tokens",
        {
            "tokenbale pack, 50,257 ids": packing(trial.input("corpus")),
            "tokenbale pack, 128,256 ids": tokenbale("pack", trial.input("wide"), "-o", OUT, "--eos", "128255"),
        },
    )
    if not trial.small:  # the small inputs are cut at other documents
        trial.require("the ledger", printed(ours)["ledger"], printed(narrow)["ledger"])
    trial.at_most("pack of 128,256 ids, time against 16-bit ids", ours.wall_seconds / narrow.wall_seconds, 1.6)
    trial.memory("pack of 128,256 ids", [ours], 1)


def text(trial):
    source, gpt2 = trial.input("docs.jsonl"), trial.input("gpt2")
    ours, old, bare, packed, recipe, datatrove, megatron = trial.compare(
        "Text to packed Parquet, 90 MB",
        {
            "tokenbale pack": tokenbale("pack", source, "-o", OUT, "--tokenizer", gpt2),
            "0.1.0 pack": released("pack", source, "-o", OUT, "--tokenizer", gpt2),
            "text.py bare": baseline("test", "text.py", source, "bare", gpt2),
            "text_floor.py": baseline("test", "text_floor.py", source, gpt2),
            "text.py recipe": baseline("test", "text.py", source, "recipe", gpt2),
            "datatrove": baseline("text-peers", "datatrove_text.py", source, gpt2),
            "Megatron": baseline("text-peers", "megatron_text.py", source, gpt2),
        },
        slow=["text.py recipe", "datatrove", "Megatron"],
    )
    ledger = printed(ours)["ledger"]
    trial.require("tokens read", ledger["read"], printed(bare))
    trial.require("tokens from text_floor.py", printed(packed), printed(bare))
    trial.at_most("pack text, time against tokenizing alone", ours.wall_seconds / bare.wall_seconds, 1.4)
    trial.at_least("pack text, speed against 0.1.0", old.wall_seconds / ours.wall_seconds, 1)
    trial.at_least("pack text, speed against the recipe", recipe.wall_seconds / ours.wall_seconds, 2.5)
    for name, peer in (("datatrove", datatrove), ("Megatron", megatron)):
        trial.require(f"tokens from {name}", printed(peer), ledger["read"] + ledger["added"])
        trial.at_least(f"pack text, speed against {name}", peer.wall_seconds / ours.wall_seconds, 1)
    trial.memory("pack text", [ours], 1)


def _direction(trial, name, source, target, data_files, speed):
    ours, old, careful, _ = trial.compare(
        f"{name}, 244M tokens",
        {
            "tokenbale convert": converting(source, target),
            "0.1.0 convert": released("convert", source, "-o", OUT, "--to", target),
            "careful_convert.py": baseline("reference", "careful_convert.py", source, target),
            "bytes_only.py": baseline("test", "bytes_only.py", source, target),
        },
        slow=["careful_convert.py"],
    )
    trial.require("rows converted", printed(ours)["rows"], printed(careful))
    our_bytes, their_bytes = (
        sum(file.stat().st_size for file in trial.destination(label).rglob(data_files))
        for label in ("tokenbale convert", "careful_convert.py")
    )
    trial.require(f"some {data_files} written", our_bytes > 0, True)
    trial.require("the digest", printed(ours)["digest"], printed(old)["digest"])
    trial.at_least(f"{name}, speed against 0.1.0", old.wall_seconds / ours.wall_seconds, 1.3)
    trial.at_least(f"{name}, speed against careful_convert.py", careful.wall_seconds / ours.wall_seconds, speed)
    trial.at_most(f"{name}, size of the token data against it", our_bytes / their_bytes, 1.01, digits=3)
    trial.memory(name, [ours], 1)


def convert(trial):
    _direction(trial, "MDS to .bin/.idx", trial.input("corpus"), "megatron", "*.bin", 4)
    _direction(trial, ".bin/.idx to zstd MDS", trial.input("corpus.pairs"), "mds", "*.mds.zstd", 3.5)
    there = "tokenbale convert --to mds"
    both = trial.compare(
        "Ten million one-token documents, from .bin/.idx and back",
        {
            there: converting(trial.input("one-token"), "mds"),
            "tokenbale convert --to megatron": converting(trial.destination(there), "megatron"),
        },
        once=True,
    )
    trial.require("rows converted", [printed(each)["rows"] for each in both], [10_000_000] * 2)
    trial.memory("ten million one-token documents", both, 1)


def stream(trial):
    source, shard = trial.input("corpus"), trial.input("shard")
    (ours,) = trial.compare("Streaming MDS, 244M tokens", {"tokenbale.load": script("test", "stream.py", source)})
    ours_on_shard, peer = trial.compare(
        "Streaming one MDS shard, 31M tokens",
        {
            "tokenbale.load": script("test", "stream.py", shard),
            "StreamingDataset": baseline("reference", "streaming_dataset.py", shard),
        },
        slow=["StreamingDataset"],
    )
    trial.require("tokens streamed", printed(ours_on_shard), printed(peer))
    our_rate, their_rate = (printed(each) / each.wall_seconds for each in (ours, peer))
    what = f"streaming, tokens a second against StreamingDataset ({our_rate / 1e6:.1f}M and {their_rate / 1e6:.2f}M)"
    trial.at_least(what, our_rate / their_rate, 10)


def shape(trial):
    source, documents = trial.input("corpus"), trial.input("shard.parquet")
    plain, shuffled, fitted = trial.compare(
        "Shuffled and best-fit packing, 244M tokens",
        {
            "tokenbale pack": packing(source),
            "tokenbale pack --shuffle": packing(source, "--shuffle"),
            "tokenbale pack --strategy best-fit": packing(source, "--strategy", "best-fit"),
        },
    )
    plain_ledger, fitted_ledger = printed(plain)["ledger"], printed(fitted)["ledger"]
    trial.require("the shuffled ledger", printed(shuffled)["ledger"], plain_ledger)
    trial.require("tokens that best-fit dropped", fitted_ledger["dropped"], 0)
    for name, run in (("shuffled pack", shuffled), ("best-fit pack", fitted)):
        trial.at_most(f"{name}, time against a plain pack", run.wall_seconds / plain.wall_seconds, 2)
        trial.memory(name, [run], 1.5)
    padding = fitted_ledger["added"] - plain_ledger["added"]
    trial.at_most("best-fit pack, padding", 100 * padding / fitted_ledger["written"], 0.1, "%", digits=3)

    ours, peer = trial.compare(
        "Shuffling Parquet documents, 31M tokens",
        {
            "tokenbale convert --shuffle": converting(documents, "parquet", "--shuffle"),
            "Dataset.shuffle, to_parquet": baseline("test", "reshape.py", documents, "shuffle"),
        },
    )
    trial.require("rows shuffled", printed(ours)["rows"], printed(peer))
    trial.compare(
        "Best-fit from Parquet documents, 31M tokens",
        {
            "tokenbale pack --strategy best-fit": packing(documents, "--strategy", "best-fit", "--tail", "keep"),
            "TRL pack_dataset, to_parquet": baseline("training", "reshape.py", documents, "best-fit"),
        },
        slow=["TRL pack_dataset, to_parquet"],
    )


def verify(trial):
    source = trial.input("corpus")
    ours, floor = trial.compare(
        "Verifying MDS, 244M tokens",
        {
            "tokenbale verify": tokenbale("verify", source),
            "floor.py count": baseline("test", "floor.py", source, "count"),
        },
    )
    trial.at_most("verify, time against floor.py count", ours.wall_seconds / floor.wall_seconds, 1.5)


def full(trial):
    def commands(source):
        return {
            "tokenbale pack": packing(source),
            "tokenbale pack --shuffle": packing(source, "--shuffle"),
            "tokenbale convert --to megatron": converting(source, "megatron"),
            "tokenbale verify": tokenbale("verify", source),
        }

    small, large = commands(trial.input("corpus")), commands(trial.input("full"))
    before = trial.compare("8 shards, 244M tokens", small)
    after = trial.compare("81 shards, 2.5B tokens", large, once=True)
    more_tokens = printed(after[0])["ledger"]["read"] / printed(before[0])["ledger"]["read"]
    for label, one, ten in zip(small, before, after, strict=True):
        name, slowdown = label.removeprefix("tokenbale "), ten.wall_seconds / one.wall_seconds / more_tokens
        trial.at_most(f"{name}, time for each token on 81 shards against 8", slowdown, 1.1)
        trial.at_most(f"{name}, memory on 81 shards against 8", ten.peak_bytes / one.peak_bytes, 1.25)


def plan(trial):
    command = tokenbale("pack", trial.input("sparse"), "-o", OUT, "--eos", "none", "--dry-run")
    (ours,) = trial.compare("Planning 18B tokens in 20 .bin/.idx pairs", {"tokenbale pack --dry-run": command})
    report = printed(ours)
    trial.require("rows and dropped tokens", (report["rows"], report["ledger"]["dropped"]), (17_704_120, 971))
    trial.memory("plan of 18B tokens", [ours], 1)


JOBS = {job.__name__: job for job in (pack, repack, wide, text, convert, stream, shape, verify, full, plan)}
