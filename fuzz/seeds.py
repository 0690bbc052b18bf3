"""seeds.py TARGET FOLDER TEARLINE writes sound inputs for a target to start from."""

import gzip
import os
import pathlib
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable

target, folder, tearline = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]


def log(sector: int) -> bytes:
    def entry(at: int, sectors: int, flags: int, text: bytes = b"") -> bytes:
        header = (struct.pack("<4Q", at, sectors, flags, len(text)) + text).ljust(sector, b"\0")
        return header + (b"" if flags & 4 else b"x" * sectors * sector)

    entries = [entry(0, 2, 0), entry(1, 1, 2), entry(0, 0, 1), entry(0, 0, 8, b"m"), entry(3, 9, 4), entry(20, 1, 17)]
    return struct.pack("<3QI", 0x6A736677736872, 1, len(entries), sector).ljust(sector, b"\0") + b"".join(entries)


def export(line: str) -> bytes:
    with tempfile.TemporaryDirectory() as work:
        files = {"log": log(64), "base": bytes(2048), "script": b"pool devices=1 slots=32 journal=4 roots=3\ncommit"}
        for name, contents in files.items():
            pathlib.Path(work, name).write_bytes(contents)
        commands = f'"$0" {line} >/dev/null; "$0" export s export'
        subprocess.run(["sh", "-c", commands, tearline], cwd=work, check=True, env={"PATH": "/usr/bin:/bin"})
        return sections(pathlib.Path(work, "export"))


def sections(path: pathlib.Path) -> bytes:
    body = gzip.decompress(path.read_bytes().split(b"\n", 1)[1][:-32])
    parts: list[bytes] = []
    while body:
        title, body = body[1 : 1 + body[0]], body[1 + body[0] :]
        end = 8 + int.from_bytes(body[:8], "little")
        parts, body = parts + [title, body[8:end]], body[end:]
    return b"\n--8<--\n".join(parts)


def go_tables() -> bytes:
    with tempfile.TemporaryDirectory() as work:
        pathlib.Path(work, "main.go").write_text("package main\nfunc main() {}\n")
        commands = "go build -ldflags=-s main.go && objcopy -j .gopclntab -j .noptrdata -j .go.module -j .rodata main"
        subprocess.run(["sh", "-c", commands], cwd=work, check=True, env={**os.environ, "GOCACHE": f"{work}/cache"})
        return pathlib.Path(work, "main").read_bytes()


def derivation(variables: bytes) -> bytes:
    start = rb'Derive([("out","/store/a-out","","")],[("/store/b.drv",["out"])],["/store/c"],"x86_64-linux","/bin/sh",'
    return start + rb'["-c","echo \"a\"\n"],[' + variables + b"])"


SCRIPT = b"""pool slots=32 fanout=4 record=2 roots=3 journal=4 devices=1
create a\nwrite a 2k\ncommit\nlabel x\ncreate 'b c'\noverwrite a 9 1,000\ntruncate a 5\ncommit
rollback x\nremount\ndelete a\nfloor\ncommit\nunmount # the end
"""
SAVE = "--setup 'echo old > f; mkdir d' --dump 'cat f' -- sh -c 'echo new > t; mv t f; mv d e; ln -s f l'"
seeds: dict[str, Callable[[], list[bytes]]] = {
    "log": lambda: [bytes([tear]) + log(sector) for tear in range(4) for sector in (64, 512)],
    "marks": lambda: [b"0\tstart\n3 one\n\n12\tthe end\n"],
    "script": lambda: [b"\0" + SCRIPT, b"\x80" + SCRIPT, b"\0create a\nwrite a 1\ncommit"],
    "export": lambda: [
        export("pool script --name s --backend reference --fault missing-barrier"),
        export("blocklog log --base base --name s --check 'cksum $TEARLINE_IMAGE'"),
        export("run --name s --free-running " + SAVE),
        export("run --name s --check 'test ! -e f -o -s f' -- sh -c 'echo new > f'"),
    ],
    "test-export": lambda: [sections(pathlib.Path(__file__).parents[1] / "tests/data/frozen/library.tearline")],
    "derivation": lambda: [
        derivation(b'("passAsFile","text"),("text","a")'),
        derivation(rb'("__json","{\"list\":[1,\"a\"],\"set\":{\"a\":true}}")'),
    ],
    "go": lambda: [go_tables()],
    # The first words of each structure in turn, at their largest.
    "pool": lambda: [bytes([at, word, 0]) + b"\xff" * 4 for at in range(48) for word in range(1, 24)],
}
folder.mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(seeds[target]()):
    (folder / f"seed-{index}").write_bytes(seed)
