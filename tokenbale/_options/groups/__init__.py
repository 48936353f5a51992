"""The options, in the groups that `--help` shows. Each field defines a keyword and its flag."""
