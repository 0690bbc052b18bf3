#!/bin/sh
# Makes a set of samples in tests/data/frozen with target/release/tearline: `scripts/freeze.sh basic|models|format-2`.
# Once a format is released, its samples stay as they are.
#
# It works in a folder, a host name and an environment of its own, so that they say nothing of this machine.
set -eu
cd "$(dirname "$0")/.."
if [ "${1-}" != inside ]; then
    mkdir -p tests/data/frozen
    exec unshare -Urmu env -i PATH=/usr/sbin:/usr/bin:/bin XDG_CACHE_HOME=/mnt/cache \
        sh scripts/freeze.sh inside "${1:?the name of a set}" "${XDG_CACHE_HOME:-$HOME/.cache}" <target/release/tearline
fi
hostname sample
mount -c -t tmpfs tmpfs /mnt
mkdir /mnt/out /mnt/sample /mnt/cache
mount -c --rbind "$3" /mnt/cache
mount -c --bind tests/data/frozen /mnt/out
cat >/mnt/tearline
chmod +x /mnt/tearline
gunzip <tests/data/qcow2-writeback.log.gz >/mnt/sample/log
gunzip <tests/data/qcow2-writeback.base.img.gz >/mnt/sample/base
cd /mnt/sample

red() { /mnt/tearline "$@" || [ $? = 1 ]; }

basic() {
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
}

program() {
    name=$1
    shift
    red run --setup 'printf %04000d 0 >f; echo old >g' --dump 'cat f g' --name "$name" "$@" -- sh -c "$edit"
}

edit='printf %01500d 1 | dd of=f bs=1500 seek=2 conv=notrunc status=none; echo new >t; mv t g; sync f; echo done'

# A stream for each crash model of format 1.
models() {
    program half
    program sectors --tear sectors
    program ordered --model ordered
    program bounded --max-missing 1
    red run --setup 'printf %04000d 0 >f; touch g' --dump 'cat f g' --name ranges -- python3 -ISc '
import mmap, os
f = os.open("f", os.O_RDWR)
os.ftruncate(f, 6000)
mapped = mmap.mmap(f, 6000)
mapped[5000:5003] = b"new"
mapped.flush()
os.write(os.open("g", os.O_WRONLY | os.O_APPEND), b"early")
os.write(os.open("g", os.O_WRONLY | os.O_APPEND | os.O_SYNC), b"x" * 600)'
    # shellcheck disable=SC2016
    red blocklog log --base base --check 'qemu-img check -f qcow2 $TEARLINE_IMAGE' --name torn-log
    pack models half sectors ordered bounded ranges torn-log
}

# A stream for each thing that format 2 adds, and a race in the exact machine.
format_2() {
    program pages
    program sectors --tear sectors --depth 1
    program ordered --model ordered
    # shellcheck disable=SC2016
    red blocklog log --base base --check 'qemu-img check -f qcow2 $TEARLINE_IMAGE' --name paged-log
    edit='chmod 600 f; touch -d 2001-01-01 g; echo new 1<>g; sync f; sync; echo done'
    program attributes
    edit='echo >lock; echo new >t; sync t; mv t g && sync .'
    program failing --ignore lock --fail-calls --crashes 2 --then 'echo more >>g'
    red run --fs ext4 --setup 'echo old >f' --dump 'cat f' --name guest -- sh -c 'echo new >f'
    red race --vm --name exact -- sh -c 'echo a >>f & echo b >>f; wait; head -1 f | grep b'
    /mnt/tearline export exact exact.tearline
    pack format-2 pages sectors ordered paged-log attributes failing guest
}

# pack SET NAME... keeps the store, the streams' exports, and what `show` and `extract` say of some states of each.
pack() {
    set=$1
    shift
    for name; do
        mkdir -p "answers/$name"
        /mnt/tearline export "$name" "$name.tearline"
        # Imported, so that `show` runs no command.
        /mnt/tearline import "$name.tearline" --store imported
        /mnt/tearline show "$name" --json --store imported >"answers/$name.json" || :
        states=$(sed -n 's/^  "states": "\(.*\)".*/\1/p' "answers/$name.json")
        # A guest's disk is large.
        [ "$name" = guest ] && most=1 || most=24
        for state in $(seq 0 $((states / most + 1)) $((states - 1))); do
            /mnt/tearline show "$name" "$state" --json --store imported >"answers/$name/$state.json" || :
            /mnt/tearline extract "$name" "$state" state --store imported
            (cd state && sha256sum -- *) >"answers/$name/$state.sha256"
            rm -r state
        done
    done
    tar --owner=0 --group=0 --numeric-owner -czf "/mnt/out/$set.tar.gz" .tearline ./*.tearline answers
}

case $2 in
basic | models) "$2" ;;
format-2) format_2 ;;
*) echo "there is no set of samples named $2" >&2 && exit 2 ;;
esac
