#!/bin/sh
# Runs the tests or the benchmarks. They trace thousands of small programs, and each would search Cargo's library path
# and load a locale. A version manager's `python3` makes thirty times the system calls of the system's own.
exec env -u LD_LIBRARY_PATH LC_ALL=C PATH="/usr/sbin:/usr/bin:$PATH" "$@"
