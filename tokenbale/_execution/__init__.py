"""Where tasks run, and the receipts that let a stopped run go on."""
