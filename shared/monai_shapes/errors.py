"""The one error that a user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A file, an option or a folder is not usable. The message names it, the cause and the way out."""


def telling_cause(error: BaseException) -> BaseException:
    """The first `InputError` among the causes, or else the deepest cause. MONAI wraps what it runs."""
    while not isinstance(error, InputError) and error.__cause__:
        error = error.__cause__
    return error


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise an `InputError` that lies among the causes of a failure as itself."""
    try:
        yield
    except Exception as error:
        if isinstance(cause := telling_cause(error), InputError) and cause is not error:
            raise cause from cause.__cause__
        raise
