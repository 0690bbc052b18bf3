#!/bin/sh
# Remakes the sample store and exports in tests/data/frozen. Once a format is released, its samples stay as they are.
#
# It works in a folder, a host name and an environment of its own, so that they say nothing of this machine.
set -eu
cd "$(dirname "$0")/.."
if [ "${1-}" != inside ]; then
    mkdir -p tests/data/frozen
    exec unshare -Urmu env -i PATH=/usr/sbin:/usr/bin:/bin sh scripts/freeze.sh inside <target/release/tearline
fi
hostname sample
mount -c -t tmpfs tmpfs /mnt
mkdir /mnt/out /mnt/sample
mount -c --bind tests/data/frozen /mnt/out
cat >/mnt/tearline
chmod +x /mnt/tearline
gunzip <tests/data/qcow2-writeback.log.gz >/mnt/sample/log
gunzip <tests/data/qcow2-writeback.base.img.gz >/mnt/sample/base
cd /mnt/sample

red() { /mnt/tearline "$@" || [ $? = 1 ]; }
/mnt/tearline pool first-write --backend reference --name pool
# shellcheck disable=SC2016
red blocklog log --base base --tear none --check 'qemu-img check -f qcow2 $TEARLINE_IMAGE' --name log
red run --setup 'echo old >f' --dump 'cat f' --tear none --name program -- sh -c 'echo new >f'
/mnt/tearline bookmark program first-red 'the file is empty'
run=$(/mnt/tearline show program --json | sed -n 's/.*"run": "\(.*\)".*/\1/p')
/mnt/tearline bookmark "$run" 1 'a step'
for name in pool log program; do
    /mnt/tearline export $name /mnt/out/$name.tearline
done
tar --owner=0 --group=0 --numeric-owner -czf /mnt/out/store.tar.gz .tearline
