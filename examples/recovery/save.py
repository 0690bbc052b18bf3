"""Replaces the file f by way of a temporary one. The argument names what it does wrong when a call fails."""

import os
import sys

BUG = sys.argv[1]
TEXT = b"new\n" * 10


def write(descriptor: int) -> None:
    done = os.pwrite(descriptor, TEXT, 0)
    while done < len(TEXT) and BUG != "short-write":
        done += os.pwrite(descriptor, TEXT[done:], done)


def main() -> None:
    descriptor = os.open("t", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    write(descriptor)
    try:
        os.fsync(descriptor)
    except OSError:
        if BUG not in ("ignored-fsync", "retried-fsync"):
            write(descriptor)
        if BUG != "ignored-fsync":
            os.fsync(descriptor)
    os.close(descriptor)
    os.rename("t", "f")
    os.fsync(os.open(".", os.O_RDONLY))
    print("saved")


main()
