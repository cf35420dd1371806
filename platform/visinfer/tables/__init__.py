"""The Parquet format, targets and their prior, folds and samples."""
