"""Corpora with copies, contamination and repetition, and the naive script that the steps must equal."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

import tokenbale

EOS = 999
OVERLAP = 5
# Each condition in SQL and in Python. The second gives None where SQL gives null.
CONDITIONS = {
    "score >= 2": lambda item, count: None if item["score"] is None else item["score"] >= 2,
    "num_tokens BETWEEN 4 AND 30": lambda item, count: 4 <= count <= 30,
    "meta.lang = 'en' OR num_tokens > 20": lambda item, count: item["meta"]["lang"] == "en" or count > 20,
    "score > 0 AND num_tokens > 6": lambda item, count: count > 6 and (item["score"] and True),
}


def benchmark(seed):
    chance = random.Random(seed)
    return [[chance.randrange(900) for _ in range(size)] for size in (12, 3, 5, 9, 20)]


def records(seed, count, name="doc"):
    """Records of ids. Some are copies, also of other seeds' records, some hold a benchmark's ids, and some repeat."""
    chance, made = random.Random(f"{seed} {name}"), []
    for number in range(count):
        kind = chance.random()
        maker = random.Random(chance.randrange(12)) if kind < 0.3 else chance
        ids = [maker.randrange(900) for _ in range(maker.randint(1, 40))]
        if 0.3 < kind < 0.45:
            ids[1:1] = chance.choice(benchmark(0))[: chance.randint(OVERLAP - 1, OVERLAP + 1)]
        elif 0.45 < kind < 0.55:
            ids += ids[:2] * chance.choice((31, 32))
        if chance.random() < 0.2:
            ids.append(EOS)
        meta = {"lang": chance.choice(["en", "de"])}
        made.append(
            {"id": f"{name}-{number}", "input_ids": ids, "score": chance.choice([None, *range(5)]), "meta": meta}
        )
    return made


def write_records(path, items):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(items)
    if "score" in table.column_names:
        table = table.set_column(table.column_names.index("score"), "score", table["score"].cast(pa.int64()))
    pq.write_table(table, path, row_group_size=7)
    return path


def bare(ids, eos=EOS):
    return ids[:-1] if ids[-1:] == [eos] else ids


def runs(ids, length):
    return {tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)}


def repeats(ids):
    return any(
        ids[start : start + 32 * size] == ids[start : start + size] * 32
        for size in range(1, 14)
        for start in range(len(ids) - 32 * size + 1)
    )


def naive(sources, *, where=None, dedup=False, queries=(), drop_repetitive=False, overlap=OVERLAP, seen=()):
    """The kept records of each split, and a (source, split, row, reason) for each dropped one.

    `sources` has the records by source and split. `seen` has the ids that an earlier run has seen.
    """
    places = [
        (source, split, row, item)
        for source, splits in sources.items()
        for split, items in splits.items()
        for row, item in enumerate(items)
    ]
    seen, forbidden = set(map(tuple, seen)), {run for query in queries for run in runs(query, overlap)}
    kept, dropped = {}, []
    for source, split, row, item in sorted(places, key=lambda place: place[1] == "train"):
        ids, reason = bare(item["input_ids"]), None
        if where and not CONDITIONS[where](item, len(ids)):
            reason = "filtered"
        elif dedup and tuple(ids) in seen:
            reason = "duplicate"
        elif split == "train" and runs(ids, overlap) & forbidden:
            reason = "contaminated"
        elif drop_repetitive and repeats(ids):
            reason = "repetitive"
        if reason != "filtered":
            seen.add(tuple(ids))
        if reason:
            dropped.append((source, split, row, reason))
        else:
            kept.setdefault(split, []).append(item)
    return kept, dropped


def run_as_tasks(function, *arguments, **options):
    for _ in range(30):
        unfinished = 0
        for task in ("1/2", "0/2"):
            try:
                function(*arguments, task=task, **options)
            except tokenbale.Unfinished:
                unfinished += 1
        if not unfinished:
            return
    raise AssertionError("the tasks never finished")
