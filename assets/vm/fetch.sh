#!/bin/sh
# Unpacks Debian's package $1, with what it needs that is not installed, as the folder ./$1. It takes no root, and
# installs nothing: QEMU's package, for one, would remove a newer qemu-utils. For a kernel, $2 is busybox.
set -eu
package=$1
busybox=${2:-}
work=$(mktemp -d "$PWD/.fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
cd "$work"

download() {
    if [ -n "$busybox" ]; then
        names=$(apt-cache "$@" depends "$package" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    else
        names="$package $(apt-get "$@" install -qq --no-install-recommends --print-uris "$package" |
            sed -n "s/^'[^']*' \([^_]*\)_.*/\1/p")"
    fi
    # shellcheck disable=SC2086
    [ -n "$names" ] && apt-get "$@" -qq download $names
}

# The system's package lists may be missing or stale, and only root can renew those.
mkdir -p lists/partial
set -- -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/lists"
download || { rm -f ./*.deb && apt-get "$@" -qq update && download "$@"; }

for file in ./*.deb; do
    dpkg-deb --extract "$file" root
done
for base in root root/usr; do
    if [ -n "$busybox" ] && [ -d "$base/lib/modules" ]; then
        "$busybox" depmod -b "$work/$base" "$(ls "$base/lib/modules")"
    fi
done
sync -f root
mv -T root "../$package"
