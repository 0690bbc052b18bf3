#!/bin/sh
# Fills the folder "toolchain" with the static busybox $1, and with what the host's gcc needs to build tellers.c.
set -e
mkdir -p toolchain/bin toolchain/lib toolchain/include
cp "$1" toolchain/bin/busybox
for applet in $("$1" --list | grep -vx busybox); do ln -s busybox "toolchain/bin/$applet"; done
cp -R toolchain tools

for program in "$(gcc -print-prog-name=cc1)" "$(command -v as)" "$(command -v ld)"; do
    ldd "$program" | grep -o '/[^ ]*' | xargs cp -t toolchain/lib "$program"
done
for file in crt1.o crti.o crtbeginT.o crtend.o crtn.o libc.a libgcc.a libgcc_eh.a; do
    cp "$(gcc -print-file-name=$file)" toolchain/lib
done
gcc -M tellers.c | grep -o '/[^ ]*' | while read -r header; do
    name=${header##*/include/}
    install -D "$header" "toolchain/include/${name#x86_64-linux-gnu/}"
done

cat >toolchain/bin/cc <<'END'
# sh cc SOURCE PROGRAM
set -e
lib=${0%/bin/cc}/lib
run="$lib/ld-linux-x86-64.so.2 --library-path $lib $lib"
$run/cc1 -quiet -g -nostdinc -isystem "$lib/../include" "$1" -o "$2.s"
$run/as --gdwarf-5 "$2.s" -o "$2.o"
$run/ld -static --build-id -L "$lib" -o "$2" "$lib/crt1.o" "$lib/crti.o" "$lib/crtbeginT.o" "$2.o" \
    '-(' -lc -lgcc -lgcc_eh '-)' "$lib/crtend.o" "$lib/crtn.o"
END
