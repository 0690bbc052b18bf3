# shellcheck shell=sh

build() {
    mkdir -p package/DEBIAN root/var/lib/dpkg
    printf 'Package: p\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: none\n' "$1" >package/DEBIAN/control
    echo "$1" >package/file
    dpkg-deb -Znone --build package "$1.deb" && rm -r package
}

install() {
    set -- "$1" --root=root --log=/dev/null --force-not-root --force-bad-path --refuse-unsafe-io
    version=$1
    shift
    dpkg "$@" --configure -a
    dpkg "$@" --install "$version.deb"
}
