"""The one error that a user can mend."""


class InputError(Exception):
    """A file, an option or a folder is not usable. The message names it, the cause and the way out."""
