"""A planner cuts a corpus into jobs, and a job makes a run of output rows."""
