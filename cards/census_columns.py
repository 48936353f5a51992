"""What each column of a tokenizer census holds."""

from collections.abc import Sequence

_HASH = "The SHA-256 of the tokenizer's definition. It joins the tables `models` and `tokenizers`."
_TOKENIZER_ID = "The tokenizer's number in this census. Numbers are given in order of discovery and never change."

MODELS = {
    "_id": "The Hub's internal id of the model's repository.",
    "hash": _HASH,
    "vocab_hash": "The SHA-256 of the vocabulary alone, without scores, merges or added tokens.",
    "vocab_size": "The number of tokens in the vocabulary, without added tokens.",
    "model_type": "The tokenizer's algorithm: BPE, Unigram, WordPiece or WordLevel.",
    "num_merges": "The number of merges. It is null unless the algorithm is BPE.",
    "has_normalizer": "Whether the tokenizer has a normalizer.",
    "has_pre_tokenizer": "Whether the tokenizer has a pre-tokenizer.",
    "has_post_processor": "Whether the tokenizer has a post-processor.",
    "has_decoder": "Whether the tokenizer has a decoder.",
    "num_added_tokens": "The number of added tokens, special or not.",
    "normalizer_type": "The type of the normalizer. It is `Sequence` if there are several.",
    "pre_tokenizer_type": "The type of the pre-tokenizer. It is `Sequence` if there are several.",
    "decoder_type": "The type of the decoder. It is `Sequence` if there are several.",
    "normalizer_types": "The type of each normalizer, in order.",
    "pre_tokenizer_types": "The type of each pre-tokenizer, in order.",
    "decoder_types": "The type of each decoder, in order.",
    "tokenizer_id": _TOKENIZER_ID,
    "id": "The model's name on the Hub, or the name of a local file or folder.",
    "author": "The user or organization that owns the model.",
    "base_models": "The models that this one was made from, and how it relates to them.",
    "downloads": "The number of downloads in the 30 days before the model was listed.",
    "downloads_all_time": "The number of downloads since the model was created.",
    "gated": "How access is granted: `False` (open to all), `auto` or `manual`.",
    "created_at": "When the repository was created.",
    "last_modified": "When the repository last changed.",
    "library_name": "The library that the model is made for, such as transformers.",
    "likes": "The number of likes on the Hub.",
    "trending_score": "The Hub's trending score when the model was listed.",
    "model_index": "The evaluation results in the model's card, as JSON.",
    "pipeline_tag": "The model's main task on the Hub, such as `text-generation`.",
    "safetensors": "The Hub's summary of the safetensors weights, as JSON.",
    "siblings": "The paths of the files in the repository.",
    "sha": "The commit that the tokenizer was read from.",
    "tags": "The model's tags on the Hub.",
    "gguf": "The Hub's summary of the GGUF weights, as JSON.",
    "config": "The Hub's excerpt of the model's configuration, as JSON.",
    "transformers_info": "The classes with which transformers loads the model.",
    "card_data": "The YAML header of the model's card, as JSON.",
    "card": "The text of the model's card.",
    "spaces": "Always null. It keeps the schema equal to that of the published Tokenizer Census.",
    "licenses": "The licences that the model's card states.",
    "datasets": "The training datasets that the model's card names.",
    "languages": "The languages that the model's card states.",
    "safetensors_params": "The number of parameters in the safetensors weights.",
    "gguf_params": "The number of parameters in the GGUF weights.",
    "metrics": "The metrics that the model's card names.",
    "architectures": "The model classes that its configuration names.",
    "tasks": "The model's tasks, taken from `pipeline_tag`.",
    "modalities": "The kinds of data that the task reads or writes: text, image, audio or video.",
    "input_modalities": "What the task reads. It is null if the task is unknown.",
    "output_modalities": "What the task writes, such as text, logits or embeddings. It is null if the task is unknown.",
}

TOKENIZERS = {
    "hash": _HASH,
    "version": "The format version of `tokenizer.json`.",
    "truncation": "The stored truncation settings, as JSON.",
    "padding": "The stored padding settings, as JSON.",
    "added_tokens": "The added tokens, with their ids and flags, as JSON.",
    "normalizer": "How text is cleaned before it is split, as JSON.",
    "pre_tokenizer": "How text is split into words, as JSON.",
    "post_processor": "Which special tokens are put around an encoded text, as JSON.",
    "decoder": "How tokens are joined into text again, as JSON.",
    "model": "The algorithm with its vocabulary and merges, as JSON.",
    "tokenizer_id": _TOKENIZER_ID,
}


def descriptions_for(names: Sequence[str]) -> dict[str, str]:
    """The descriptions of the census table that has these columns, or none for any other table."""
    for descriptions in (MODELS, TOKENIZERS):
        if descriptions.keys() <= set(names):
            return descriptions
    return {}
