"""The keywords of each public function, for editors and type checkers. scripts/generate.py writes this file."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from tokenbale._base.locations import Data, Location


class PackOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    special_tokens: str | None
    from_tokenizer: Location | None
    census: Location | None
    chat_template: Location | None
    train_on: str | None
    to: str | None
    dtype: str | None
    compression: str | None
    hashes: str | Sequence[str] | None
    shard_size: int | float | str | None
    consumer: str | None
    config: str | None
    overwrite: bool | None
    append: bool | None
    length: int | float | str | None
    eos: int | str | None
    bos: int | str | None
    bos_at: str | None
    pad: int | str | None
    tail: str | None
    strategy: str | None
    seq_lengths: bool | None
    too_long: str | None
    fill: str | Sequence[str] | Mapping[str, float] | None
    where: str | None
    dedup: bool | None
    decontaminate: Location | None
    drop_repetitive: bool | None
    dropped: Location | None
    shuffle: bool | None
    seed: int | float | str | None
    holdout: str | Sequence[str] | Mapping[str, float | str] | None
    holdout_by: str | None
    weights: str | Sequence[float | str] | None
    max_tokens: int | float | str | None
    repeat: bool | None
    reshuffle: bool | None
    query_column: str | None
    query_config: str | None
    query_split: str | None
    overlap: int | float | str | None
    workers: int | float | str | None
    work_dir: Location | None
    ray: str | None
    task: str | Sequence[int] | None
    dry_run: bool | None


class ConvertOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    special_tokens: str | None
    from_tokenizer: Location | None
    census: Location | None
    decode: bool | None
    chat_template: Location | None
    train_on: str | None
    to: str | None
    dtype: str | None
    compression: str | None
    hashes: str | Sequence[str] | None
    shard_size: int | float | str | None
    consumer: str | None
    config: str | None
    overwrite: bool | None
    append: bool | None
    eos: int | str | None
    bos: int | str | None
    fill: str | Sequence[str] | Mapping[str, float] | None
    where: str | None
    dedup: bool | None
    decontaminate: Location | None
    drop_repetitive: bool | None
    dropped: Location | None
    shuffle: bool | None
    seed: int | float | str | None
    holdout: str | Sequence[str] | Mapping[str, float | str] | None
    holdout_by: str | None
    weights: str | Sequence[float | str] | None
    max_tokens: int | float | str | None
    repeat: bool | None
    reshuffle: bool | None
    query_column: str | None
    query_config: str | None
    query_split: str | None
    overlap: int | float | str | None
    workers: int | float | str | None
    work_dir: Location | None
    ray: str | None
    task: str | Sequence[int] | None
    dry_run: bool | None


class UnpackOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    in_order: bool | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    decode: bool | None
    to: str | None
    dtype: str | None
    compression: str | None
    hashes: str | Sequence[str] | None
    shard_size: int | float | str | None
    consumer: str | None
    config: str | None
    overwrite: bool | None
    eos: int | str | None
    bos: int | str | None
    workers: int | float | str | None
    work_dir: Location | None
    ray: str | None
    task: str | Sequence[int] | None
    dry_run: bool | None


class BuildOptions(TypedDict, total=False):
    overwrite: bool | None
    check: bool | None
    workers: int | float | str | None
    work_dir: Location | None
    ray: str | None
    task: str | Sequence[int] | None
    dry_run: bool | None


class LoadOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    special_tokens: str | None
    from_tokenizer: Location | None
    census: Location | None
    chat_template: Location | None
    train_on: str | None
    dtype: str | None
    length: int | float | str | None
    eos: int | str | None
    bos: int | str | None
    bos_at: str | None
    pad: int | str | None
    tail: str | None
    strategy: str | None
    seq_lengths: bool | None
    too_long: str | None
    fill: str | Sequence[str] | Mapping[str, float] | None
    where: str | None
    dedup: bool | None
    decontaminate: Location | None
    drop_repetitive: bool | None
    dropped: Location | None
    shuffle: bool | None
    seed: int | float | str | None
    holdout: str | Sequence[str] | Mapping[str, float | str] | None
    holdout_by: str | None
    weights: str | Sequence[float | str] | None
    max_tokens: int | float | str | None
    repeat: bool | None
    reshuffle: bool | None
    query_column: str | None
    query_config: str | None
    query_split: str | None
    overlap: int | float | str | None
    revision: str | None
    workers: int | float | str | None
    work_dir: Location | None


class InspectOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    consumer: str | None
    eos: int | str | None
    quick: bool | None
    row: int | float | str | range | None
    files: bool | None
    workers: int | float | str | None


class VerifyOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    eos: int | str | None
    against: Location | None
    quick: bool | None
    workers: int | float | str | None
    ray: str | None


class RepairOptions(TypedDict, total=False):
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_dtype: str | None
    overwrite: bool | None
    eos: int | str | None
    workers: int | float | str | None


class SearchOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    in_order: bool | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    eos: int | str | None
    bos: int | str | None
    pad: int | str | None
    ids: str | Sequence[int] | None
    queries: Location | None
    query_column: str | None
    query_config: str | None
    query_split: str | None
    workers: int | float | str | None
    ray: str | None
    limit: int | float | str | None


class AuditOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    input_rows: str | None
    in_order: bool | None
    on_error: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    eos: int | str | None
    bos: int | str | None
    pad: int | str | None
    queries: Location | None
    query_column: str | None
    query_config: str | None
    query_split: str | None
    overlap: int | float | str | None
    strict: bool | None
    html: Location | None
    workers: int | float | str | None
    work_dir: Location | None
    ray: str | None


class CardOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    input_dtype: str | None
    tokenizer: Location | None
    tokenizer_regex: str | None
    census: Location | None
    eos: int | str | None
    check: bool | None
    title: str | None
    license: str | Sequence[str] | None
    language: str | Sequence[str] | None
    describe: str | Sequence[str] | Mapping[str, str] | None
    revision: str | None
    push: bool | None
    workers: int | float | str | None


class PushOptions(TypedDict, total=False):
    private: bool | None
    revision: str | None
    card: str | None
    workers: int | float | str | None
    dry_run: bool | None


class RemoveOptions(TypedDict, total=False):
    config: str | None
    revision: str | None
    dry_run: bool | None


class CompareOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    tokenizer_regex: str | None
    census: Location | None
    text: Data | None
    workers: int | float | str | None


class CensusOptions(TypedDict, total=False):
    tokenizer_regex: str | None
    census: Location | None
    to: str | None
    shard_size: int | float | str | None
    overwrite: bool | None
    author: str | None
    search: str | None
    export: bool | None
    workers: int | float | str | None
    limit: int | float | str | None


class IdentifyOptions(TypedDict, total=False):
    column: str | None
    input_format: str | None
    split_files: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    input_config: str | None
    input_split: str | None
    input_dtype: str | None
    census: Location | None
    workers: int | float | str | None


class OpenRowsOptions(TypedDict, total=False):
    column: str | None
    drop_columns: str | Sequence[str] | None
    input_dtype: str | None
    input_rows: str | None
    length: int | float | str | None
    eos: int | str | None
    bos: int | str | None
    bos_at: str | None
    pad: int | str | None
    tail: str | None
    strategy: str | None
    seq_lengths: bool | None
    too_long: str | None
    fill: str | Sequence[str] | Mapping[str, float] | None
    work_dir: Location | None
