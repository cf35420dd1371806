"""One training, from a job to its weights."""
