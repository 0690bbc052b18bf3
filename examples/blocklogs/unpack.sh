#!/bin/sh
# Unpacks the test data's block logs into logs/, for the suites beside this script.
set -eu
cd "$(dirname "$0")"
mkdir -p logs
for packed in ../../tests/data/*.gz; do
    gzip -dc "$packed" >"logs/$(basename "$packed" .gz)"
done
