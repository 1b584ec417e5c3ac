"""Errors that the user can correct, and their handling at the entry points."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

EXTERNAL_PACKAGES: set[str] = set()  # user packages that were imported to resolve a `_target_`


class UserError(Exception):
    """The input or the config is invalid."""


class UnreadableError(UserError):
    """An image or video cannot be decoded. Jobs over many files report it and continue."""


class SizeLimitError(UnreadableError):
    """An image or a video frame has more pixels than the limit."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """On a `UserError`, or an `OSError` that user code did not raise, print its message and exit with status 2."""
    try:
        yield
    except (UserError, OSError) as error:
        if not isinstance(error, UserError) and _is_from_external_code(error):
            raise
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _is_from_external_code(error: BaseException) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.partition(".")[0] in EXTERNAL_PACKAGES for module in modules)
