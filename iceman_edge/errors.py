"""The error that users are meant to see, and text that is safe to show them."""


class InputError(ValueError):
    """Bad input. The message is one line, and names the file and the place where there is one."""


def describe(error: BaseException) -> str:
    """An error in one line."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(" ".join(str(error).splitlines()))


def printable(text: str) -> str:
    """Text with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
