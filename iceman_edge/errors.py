"""The error that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message is one line, and names the file and the place where there is one."""


def describe(error: Exception) -> str:
    """An error in one line."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())
