"""The two tables of a tokenizer census. Names, order and types are those of the published Tokenizer Census."""

import pyarrow as pa

from tokenbale._tokenizers.definition import FIELDS

MODELS, TOKENIZERS = "models", "tokenizers"

_TEXT, _LARGE, _TEXTS = pa.string(), pa.large_string(), pa.list_(pa.string())
_INT, _FLOAT, _TIME = pa.int64(), pa.float64(), pa.timestamp("us", "UTC")


def _texts(names: str) -> pa.DataType:
    return pa.struct([(name, _TEXT) for name in names.split()])


def _schema(*runs: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema([(name, kind) for names, kind in runs for name in names.split()])


SCHEMAS = {
    MODELS: _schema(
        ("_id hash vocab_hash", _LARGE),
        ("vocab_size", _INT),
        ("model_type", _LARGE),
        ("num_merges", _FLOAT),
        ("has_normalizer has_pre_tokenizer has_post_processor has_decoder", pa.bool_()),
        ("num_added_tokens", _INT),
        ("normalizer_type pre_tokenizer_type decoder_type", _LARGE),
        ("normalizer_types pre_tokenizer_types decoder_types", _TEXTS),
        ("tokenizer_id", _INT),
        ("id", _LARGE),
        ("author", _TEXT),
        ("base_models", pa.struct([("models", pa.list_(_texts("_id id"))), ("relation", _TEXT)])),
        ("downloads downloads_all_time", _INT),
        ("gated", _TEXT),
        ("created_at last_modified", _TIME),
        ("library_name", _TEXT),
        ("likes", _INT),
        ("trending_score", _FLOAT),
        ("model_index pipeline_tag safetensors", _TEXT),
        ("siblings", _TEXTS),
        ("sha", _TEXT),
        ("tags", _TEXTS),
        ("gguf config", _TEXT),
        ("transformers_info", _texts("auto_model custom_class pipeline_tag processor")),
        ("card_data card", _TEXT),
        ("spaces", pa.null()),
        ("licenses datasets languages", _TEXTS),
        ("safetensors_params gguf_params", _FLOAT),
        ("metrics architectures tasks modalities input_modalities output_modalities", _TEXTS),
    ),
    TOKENIZERS: _schema((" ".join(("hash", *FIELDS)), _TEXT), ("tokenizer_id", _INT)),
}
