#!/bin/sh
# A log's records are lines of letters that end in a full stop. Reading ends at the first line that is not one.
records() { tr '\0' '?' <log | sed -n '/^[a-z]*\.$/!q; p'; }

case $1 in
read) records ;;
cut) truncate -s "$(records | wc -c)" log && sync log ;;
esac
