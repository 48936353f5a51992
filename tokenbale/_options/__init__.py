"""The verbs and their options, each defined once. It imports no third-party library, so `--help` is quick."""
