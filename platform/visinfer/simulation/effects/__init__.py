"""What happens to visibilities between the source and the file, one effect in each module."""
