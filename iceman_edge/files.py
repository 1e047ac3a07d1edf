"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]

_drafts: set[Path] = set()


def is_regular(path: StrPath) -> bool:
    """Whether an input can be read twice. "-" is standard input, whatever the folder holds."""
    return os.fspath(path) != "-" and Path(path).is_file()


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path` only if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/null must be written to, never replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    _drafts.add(draft)
    try:
        with draft.open("wb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def write_together(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced before all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stream = stack.enter_context(atomic_write(path))
            stream.write(content)
            stream.flush()


def remove_drafts() -> None:
    """For a process that has to end without unwinding."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
