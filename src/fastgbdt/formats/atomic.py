"""Writing a file so that a reader, or a crash, finds either the old one or the whole new one."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a binary file that takes the place of `path` if the block ends without an error."""
    try:
        earlier: int | None = os.stat(path).st_mode
    except FileNotFoundError:
        earlier = None
    if earlier is not None and not stat.S_ISREG(earlier):  # a pipe or a device is not replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)  # a link stays a link
    temporary = os.path.join(os.path.dirname(target), f".fastgbdt-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if earlier is None else stat.S_IMODE(earlier)
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with open(descriptor, "wb") as file:
            if earlier is not None:
                os.fchmod(descriptor, mode)  # the umask applies only to a new file
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        raise
