"""The names of a dataset's files. Only a file with such a name is ever replaced or deleted."""

import re

FORMAT_VERSION = 2
# pyarrow and pandas skip names that start with an underscore, and so read the shards alone.
DESCRIPTION, FRAMES, STAGING, RECEIPTS = "_dataset.json", "_frames.parquet", "_staging", "_blocks"
_RECEIPT = rf"({STAGING}/)?{RECEIPTS}/[0-9a-f]{{16}}\.json"
_SHARD = rf"({STAGING}/)?coverage=[^/]+/part-[0-9a-f]{{16}}\.parquet"
_PASSING = r"(.*/)?\.(visinfer-[0-9a-f]{32}|[0-9a-f]{32}\.tmp)"


def shard_name(coverage: str, block: str) -> str:
    return f"coverage={coverage}/part-{block}.parquet"


def receipt_name(block: str) -> str:
    return f"{RECEIPTS}/{block}.json"


def is_receipt(name: str) -> bool:
    return bool(re.fullmatch(_RECEIPT, name))


def is_part(name: str) -> bool:
    """Whether `observe` wrote this file, given by its path in the dataset: a shard, a receipt or a temporary file."""
    return bool(re.fullmatch(f"{_RECEIPT}|{_SHARD}|{_PASSING}", name))
