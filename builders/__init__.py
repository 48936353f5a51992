"""`datasets` builders over every format that tokenbale reads."""
