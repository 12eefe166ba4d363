"""How a bundle's command starts and ends."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ..bundle.config import Config
from ..bundle.export import PACKAGE_FOLDER
from ..bundle.options import TEXT
from ..bundle.values import parse_text, typed_options
from ..errors import InputError, telling_cause
from .terminal import escape_what_cannot_be_printed

IS_BUNDLED = __name__.startswith("scripts.")


@contextmanager
def bundle_command(config_name: str) -> Iterator[Config]:
    """Yield the running config. On the command line a failure ends with its cause, not MONAI's wrappers."""
    if _on_command_line():
        escape_what_cannot_be_printed()
    try:
        config = Config.running(config_name)
        if IS_BUNDLED and PACKAGE_FOLDER.resolve().parent != config.bundle:
            raise InputError(f"The code in {PACKAGE_FOLDER} was loaded in place of this bundle's. Run again.")
        if _on_command_line():  # Fire has evaluated these: `1.10` is now 1.1, and `a,b` a tuple.
            typed = {name: text for name, text in typed_options(sys.argv).items() if name in TEXT}
            config = config.with_options({name: parse_text(name, text) for name, text in typed.items()})
        yield config
    except KeyboardInterrupt:
        if not _on_command_line():
            raise
        print("\nStopped. Run the same command again to go on.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if not _on_command_line():
            raise
        cause = telling_cause(error)
        if not isinstance(cause, InputError | OSError):
            traceback.print_exception(cause)
        sys.exit(f"\nError: {cause}")
    finally:
        if IS_BUNDLED:
            forget_scripts()


def _on_command_line() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__"


def forget_scripts() -> None:
    """Every self-contained bundle calls its code `scripts`. The next one in this process must get its own."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
        del sys.modules[name]
