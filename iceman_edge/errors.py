"""The error that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message is one line, and names the file and the place where there is one."""
