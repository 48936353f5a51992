"""Sum up a census for `inspect`."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenbale._base.quantities import plural
from tokenbale._tokenizers.census_schema import MODELS, TOKENIZERS
from tokenbale._tokenizers.census_tables import open_table

_TYPES = {"families": "model_type", "normalizers": "normalizer_type", "pre_tokenizers": "pre_tokenizer_type"}
_LISTED = 10


def _counted(column: pa.ChunkedArray) -> dict[str, int]:
    counts = Counter({item["values"] or "none": item["counts"] for item in pc.value_counts(column).to_pylist()})
    return dict(counts.most_common())


def summarise(location: str) -> tuple[dict[str, Any], str]:
    """Return the facts about a census, and the text that `inspect` prints."""
    table = open_table(location, MODELS)
    models = table.read(["id", "hash", "vocab_hash", "vocab_size", "downloads", *_TYPES.values()])
    models = models.sort_by([("downloads", "descending")])
    sizes = models["vocab_size"].drop_null().to_numpy()
    marks = np.quantile(sizes, [0, 0.25, 0.5, 0.75, 1], method="lower").tolist() if len(sizes) else [0] * 5
    facts: dict[str, Any] = {
        "format": table.source.format,
        "configs": [MODELS, TOKENIZERS],
        "rows": models.num_rows,
        "tokens": None,
        "digest": None,
        "models": models.num_rows,
        "tokenizers": open_table(location, TOKENIZERS).rows,
        "vocabularies": pc.count_distinct(models["vocab_hash"]).as_py(),
        "most_shared": _most_shared(models),
        "vocab_sizes": dict(
            zip(("smallest", "lower_quartile", "median", "upper_quartile", "largest"), marks, strict=True)
        ),
        **{key: _counted(models[column]) for key, column in _TYPES.items()},
    }
    return facts, _text(table.source.label, facts)


def _most_shared(models: pa.Table) -> list[dict[str, Any]]:
    shared = []
    for key, count in list(_counted(models["hash"]).items())[:_LISTED]:
        row = models.slice(max(pc.index(models["hash"], key).as_py(), 0), 1).to_pylist()[0]
        shared.append({"hash": key, "models": count, "example": row["id"], "vocab_size": row["vocab_size"]})
    return shared


def _text(label: str, facts: dict[str, Any]) -> str:
    sizes = "{smallest:,} to {largest:,}, median {median:,}, middle half {lower_quartile:,} to {upper_quartile:,}"
    lines = [
        f"{label}: a census of {plural(facts['models'], 'model')}, with "
        f"{plural(facts['tokenizers'], 'tokenizer')} and {facts['vocabularies']:,} distinct vocabularies",
        f"  vocabulary sizes  {sizes.format(**facts['vocab_sizes'])}",
    ]
    for key in _TYPES:
        counts = [f"{name} {count:,}" for name, count in facts[key].items()]
        lines.append(f"  {key.replace('_', '-'):<16}  {', '.join(counts[:_LISTED])}")
    lines.append("  most shared")
    for item in facts["most_shared"]:
        lines.append(f"    {item['hash'][:12]}  {plural(item['models'], 'model')}, such as {item['example']!r}")
    lines.append("To see the columns and rows of one table, add --input-config models or --input-config tokenizers.")
    return "\n".join(lines)
