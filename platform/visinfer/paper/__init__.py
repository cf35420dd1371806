"""All that only `reproduce` needs."""
