"""Which tokens go where: separators, order and packing."""
