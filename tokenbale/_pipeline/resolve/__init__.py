"""From a verb and its options to a `RunSpec`. No later stage sees the verb or the options."""
