#!/bin/sh
# Copies the journal, if there is one, to the files a and b.
[ -e journal ] || exit 0
value=$(cat journal)
[ "$1" = unsynced ] || sync .
[ "$1" != dropped-early ] || { rm journal && sync .; }
for file in a b; do
    echo "$value" >$file
    sync $file
done
rm -f journal
