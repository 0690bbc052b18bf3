#!/bin/sh
# Cargo's wrapper for rustc on this package alone, so that dependencies are built without coverage.
case " $* " in
*" --crate-name build_script_build "* | *" -vV "* | *" --print"*) exec "$@" ;;
esac
exec "$@" -C debug-assertions -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3 \
    -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
    -C llvm-args=-sanitizer-coverage-trace-compares
