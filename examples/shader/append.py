"""Appends three records to the file `log`, for shaders/formats/template.wgsl to judge.

`create` makes an empty log. `hasty` writes each record and its header with no sync between, and `careful` syncs.
"""

import os
import struct
import sys
import zlib

mode = sys.argv[1]
log = os.open("log", os.O_RDWR | os.O_CREAT, 0o644)
records = b""


def write_header(count: int) -> None:
    header = struct.pack("<4s4I", b"TLOG", 1, count, len(records), zlib.crc32(records))
    os.pwrite(log, header.ljust(512, b"\0"), 0)
    os.fsync(log)


if mode == "create":
    write_header(0)
else:
    for count in range(1, 4):
        record = f"record {count}\n".encode() * 100
        os.pwrite(log, record, 512 + len(records))
        records += record
        if mode == "careful":
            os.fsync(log)
        write_header(count)
        print(f"appended {count}", flush=True)
