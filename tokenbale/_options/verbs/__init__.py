"""The verbs, grouped by the job that they do."""

from tokenbale._options.verbs import checking, publishing, searching, tokenizers, training, writing

JOBS = {
    "Write a dataset": writing.VERBS,
    "Check a dataset": checking.VERBS,
    "Look inside a dataset": searching.VERBS,
    "Publish a dataset": publishing.VERBS,
    "Study tokenizers": tokenizers.VERBS,
}
VERBS = {verb.name: verb for verbs in (*JOBS.values(), training.VERBS) for verb in verbs}
