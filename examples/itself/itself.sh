#!/bin/sh
# The set-up, the program and the check of tearline.toml. The store is two folders down, so their names are tested too.
set -eu
store=made/here

# Judges the script, which is red, and prints the stream's id, its totals and those of each segment.
judge() {
    report=$(tearline pool "$TEARLINE_ROOT/small.pool" --fault early-mark --backend reference --jobs 1 \
        --name small --json --store "$1") || [ $? = 1 ]
    echo "$report" | grep -E '"(stream|verdict|states|green|red|unjudged|first|first_red)":'
}

case $1 in
expect)
    judge undisturbed >expected
    rm -r undisturbed
    ;;
green)
    tearline pool "$TEARLINE_ROOT/small.pool" --backend reference --name small --store $store
    ;;
killed)
    tearline pool first-write --backend reference --no-classes --jobs 1 --name small --store $store &
    until tearline ls --store $store | grep small; do sleep 0.01; done
    kill -9 $!
    wait
    ;;
run)
    judge $store >/dev/null
    echo judged
    ;;
check)
    # It opens to read. Once the run has ended, its result is there, whole.
    listing=$(tearline ls --store $store)
    if grep -q judged "$TEARLINE_MARKS" || [ "${2-}" = judged ]; then
        echo "$listing" | grep -E ' small +[^ ]+ red .* 0$'
    fi
    # It opens to write, and the verdicts that it reuses add up to those of an undisturbed run.
    [ "$(judge $store)" = "$(cat expected)" ]
    ;;
esac
