# shellcheck shell=dash
# Starts a derivation's builder as Nix's sandbox would, and then copies its outputs into the recorded folder. There the
# folder "root" has the sandbox's own files. $1 is the store, $2 the outputs, and the rest is for env.
set -e
recorded=$PWD store=$1 outputs=$2
shift 2
cp -R root/. /
mkdir -p "$store"
chown -R 1000:100 /build
chmod 666 "/proc/$$/fd/1"
chmod 700 /build
chown 0:100 "$store"
chmod 1775 "$store"
hostname localhost
umask 022
cd /build
env -i -- "$@" 2>&1

for output in $outputs; do
    if [ ! -e "$output" ] && [ ! -L "$output" ]; then
        echo "The builder has not made $output."
        exit 1
    elif find "$output" ! -type f ! -type d ! -type l | grep .; then
        echo "Nix takes no such file."
        exit 1
    elif find "$output" ! -type l -perm /6000 | grep .; then
        echo "Nix lets no build set a set-user-ID or set-group-ID bit."
        exit 1
    elif find "$output" -maxdepth 0 ! -type l -perm /022 | grep .; then
        echo "Nix takes no output that others may write."
        exit 1
    fi
    cp -RP "$output" "$recorded"
done
