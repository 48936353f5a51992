"""The public interface of release 0.1.0, spelled out. Later releases add to it, and take nothing away."""

POSITIONAL = {
    "pack": "sources destination",
    "convert": "sources destination",
    "unpack": "source destination",
    "inspect": "source",
    "verify": "source",
    "repair": "source destination",
    "census": "models destination",
    "identify": "source",
    "card": "dataset",
    "push": "dataset repo_id",
    "load": "source name split streaming",
}

KEYWORDS = {
    "pack": """
        column drop_columns input_config input_split input_dtype input_rows on_error tokenizer from_tokenizer census
        to dtype compression hashes shard_size consumer config overwrite length eos bos bos_at pad tail strategy
        shuffle seed holdout weights max_tokens repeat workers work_dir ray task dry_run""",
    "convert": """
        column drop_columns input_config input_split input_dtype input_rows on_error tokenizer from_tokenizer census
        decode to dtype compression hashes shard_size consumer config overwrite eos bos shuffle seed holdout weights
        max_tokens repeat workers work_dir ray task dry_run""",
    "unpack": """
        column drop_columns input_config input_split input_dtype input_rows in_order tokenizer census decode to dtype
        compression hashes shard_size consumer config overwrite eos bos workers work_dir ray task dry_run""",
    "inspect": """
        column input_config input_split input_dtype input_rows on_error tokenizer census consumer eos quick row
        workers""",
    "verify": """
        column drop_columns input_config input_split input_dtype input_rows tokenizer census eos against quick workers
        ray""",
    "repair": "input_config input_dtype overwrite eos workers",
    "census": "census to shard_size overwrite author search limit export workers",
    "identify": "column input_config input_split input_dtype census workers",
    "card": "column input_dtype tokenizer census check revision push workers",
    "push": "private revision workers dry_run",
    "load": """
        num_proc cache_dir column drop_columns input_config input_split input_dtype input_rows on_error tokenizer
        from_tokenizer census dtype length eos bos bos_at pad tail strategy shuffle seed holdout weights max_tokens
        repeat workers work_dir""",
}

# Every function but `load` is also a command, with a flag for each keyword.
COMMANDS = [verb for verb in KEYWORDS if verb != "load"]


def flag_for(keyword):
    return "--for" if keyword == "consumer" else "--" + keyword.replace("_", "-")


# The keys that a report of each verb always has. The grid holds those of the verbs that write a dataset.
REPORT_KEYS = {
    "inspect": """
        ok format configs schema column rows_are tokenizer ledger files bytes raw_bytes rows tokens digest splits read
        smallest_id largest_id shortest longest histogram separators samples problems missing skipped warnings notes""",
    "inspect of a census": """
        ok format configs rows tokens digest models tokenizers vocabularies most_shared vocab_sizes families
        normalizers pre_tokenizers""",
    "verify": "ok format configs quick files rows tokens findings warnings notes",
    "census": "ok models tokenizers skipped replaced without_metadata",
    "identify": "ok verdict best candidates largest_id sampled_tokens steps notes",
    "card": "ok changed diff card",
    "push": "ok dry_run repo_id commit uploaded deleted bytes",
}
