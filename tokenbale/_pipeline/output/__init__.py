"""Writing the jobs' rows, and committing the files to the destination."""
