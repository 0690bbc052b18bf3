#!/bin/sh
# Runs the tests or the benchmarks. They trace thousands of small programs, and each would search Cargo's library path
# and load a locale. A version manager's `python3` makes thirty times the system calls of the system's own.

# These tests often wait, so twice as many as there are cores keep those busy. The others each have a guest.
case $1 in */all-*) export RUST_TEST_THREADS="${RUST_TEST_THREADS:-$(($(nproc) * 2))}" ;; esac
exec env -u LD_LIBRARY_PATH LC_ALL=C PATH="/usr/sbin:/usr/bin:$PATH" "$@"
