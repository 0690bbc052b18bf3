#!/bin/sh
# Captures the qcow2 logs with other cluster sizes, and packs them beside this script. Needs qemu-img and qemu-io.
set -eu
data=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

# capture NAME OPTIONS SIZE, with qemu-io's commands on standard input.
# The qcow2 driver runs with cache=unsafe, so it writes its tables at each flush and passes no flush down.
capture() {
    qemu-img create -q -f qcow2 -o "$2" image "$3"
    cp image "$1.base.img"
    : >"$1.log"
    log="file.log.driver=file,file.log.filename=$1.log,file.log-sector-size=512,file.log-super-update-interval=1"
    qemu-io -t unsafe --image-opts \
        "driver=qcow2,file.driver=blklogwrites,file.file.driver=file,file.file.filename=image,$log" >/dev/null
    for file in "$1.base.img" "$1.log"; do
        gzip -9n <"$file" >"$data/$file.gz"
    done
}

capture qcow2-512 cluster_size=512,refcount_bits=64 1M <<EOF
write -P 1 0 20k
write -P 2 64k 10k
EOF

capture qcow2-2m cluster_size=2M,refcount_bits=2 16G <<EOF
write -P 1 0 2M
flush
write -P 2 8G 2M
EOF

capture qcow2-long cluster_size=64k 4G <<EOF
write -P 1 0 64k
flush
write -P 2 64k 64k
flush
write -P 3 1G 64k
flush
write -P 4 128k 64k
flush
write -P 5 2G 64k
flush
write -P 6 1025M 64k
flush
write -P 7 192k 64k
EOF
