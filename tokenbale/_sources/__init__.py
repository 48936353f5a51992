"""From the path that a user gives to an opened `Source`."""
