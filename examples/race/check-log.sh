#!/bin/sh
# Each record that was said to be committed is in the log.
while read -r word record; do
    [ "$word" != committed ] || grep -aq "$record" log || exit 1
done <"$TEARLINE_MARKS"
