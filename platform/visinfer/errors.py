"""The exceptions that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class VisinferError(Exception):
    """A fault in the input or the set-up. The message names the cause and, where there is one, the remedy."""


class NodeError(VisinferError):
    """A node is not set up to do its work. It would fail whatever it was given, so the stage stops."""


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Name the file in whatever its decoding raises: third-party decoders fail on damaged files in arbitrary ways."""
    try:
        yield
    except VisinferError as error:
        raise VisinferError(f"{name}: {error}") from error
    except OSError as error:
        cause = error.strerror or " ".join(str(error).split())[:200]
        raise VisinferError(f"{name}: cannot be read as {kind} ({cause})") from error
    except Exception as error:
        raise VisinferError(f"{name}: is damaged, or is not {kind}") from error
