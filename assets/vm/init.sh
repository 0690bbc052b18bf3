#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It loads drivers, and waits where the snapshot is taken. After that it puts the host's files
# in place, under a layer that takes all writes, and becomes tearline's agent.
/bin/busybox --install -s /bin
export PATH=/bin
set -e
fail() {
    echo "tearline: $*"
    exit 1
}

mkdir -p /dev /proc /sys /host /layer /new
mount -t devtmpfs dev /dev || fail "the kernel has no devtmpfs"
mount -t proc proc /proc
mount -t sysfs sys /sys
while read -r module; do
    modprobe "$module" || echo "tearline: the module $module does not load"
done </modules
for kind in 9p overlay; do
    grep -qw $kind /proc/filesystems || fail "the kernel has no $kind file system"
done
for _ in $(seq 100); do
    set -- /dev/vport*
    [ ! -e "$1" ] || break
    sleep 0.05
done
[ -e "$1" ] || fail "the kernel has no virtio_pci or no virtio_console"
exec 3<>"$1"

# QEMU takes no snapshot while 9p is mounted.
echo ready >&3
read -r agent <&3
read -r libraries <&3
read -r modules <&3

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,noxattr,msize=512000 host /host ||
    fail "the kernel has no 9pnet_virtio"
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new

mkdir /dev/pts /dev/shm /dev/tearline
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
cp /bin/busybox /dev/tearline
ln -s busybox /dev/tearline/modprobe
for folder in dev proc sys; do
    mount --move /$folder /new/$folder
done
if [ -n "$modules" ]; then
    mkdir -p "/new/lib/modules/$(uname -r)"
    mount --bind "/host$modules" "/new/lib/modules/$(uname -r)"
    echo /dev/tearline/modprobe >/new/proc/sys/kernel/modprobe
fi

cd /new
mount --move . /
LD_LIBRARY_PATH=$libraries exec chroot . "$agent" guest-agent <&3 3<&-
