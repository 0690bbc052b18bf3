//! Every path holds a space, both quotes and a byte that is not UTF-8.

use crate::harness::{BINARY, Ended, Project};
use std::process::Command;

/// `is STATUS COMMAND...` keeps the output in `out`. `printed TEXT` finds the command after that text, and `pasted` runs it.
const START: &str = r#"set -e
W=$'a b\'c"\xff'
tearline() { "$T" "$@"; }
is() { local s=0; "${@:2}" > out 2>&1 || s=$?; [ $s = $1 ] || { echo "${*:2} gave $s" | cat -v - out; exit 9; }; }
pasted() { eval "$line"; }
printed() { line=$(sed -n "s/.*$1 *//p" out | head -1); [ -n "$line" ] || { cat -v out; exit 8; }; }
mkdir "$W"; cd "$W"
"#;

#[track_caller]
fn passes(project: &Project, script: &str) {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{START}{script}")]).env("T", BINARY).env("LC_ALL", "C").current_dir(project.path(""));
    let ended = Ended::of(bash.env_remove("DEBUGINFOD_URLS"));
    assert_eq!(ended.status, 0, "{}{}", ended.stdout, ended.stderr);
}

#[test]
fn a_program_is_judged_explained_and_shared_and_the_printed_commands_work() {
    passes(
        &Project::new(),
        r#"mkdir "d$W"; echo old > "d$W/f$W"; printf '#!/bin/sh\necho new > "$1"\n' > "p$W"; chmod +x "p$W"
        is 1 tearline run --name r --store "s$W" --dir "d$W" --dump 'cat f*' -- "$PWD/p$W" "f$W"
        printed 'To see why:'; is 1 pasted; grep -q fsync out
        is 1 tearline rejudge r first-red --store "s$W"; grep -q 'verdicts agree' out
        is 0 tearline extract r 0 "x$W" --store "s$W"; grep -q old "x$W/f$W"
        is 1 tearline show r --store "s$W"; printed '  again '; is 1 pasted
        is 0 tearline export r "e$W" --store "s$W"
        is 0 tearline import "e$W" --store="-i$W"; printed 'until you agree:'; is 0 pasted
        is 1 tearline rejudge r first-red --store="-i$W"; grep -q 'verdicts agree' out"#,
    );
}

#[test]
fn a_log_and_a_suite_are_judged() {
    let project = Project::new();
    project.unpack("qcow2-unsafe");
    passes(
        &project,
        r#"mv ../*.log "$W.log"; mv ../*.img "$W.img"; echo '1 x' > "$W.marks"
        is 0 tearline blocklog "$W.log" --base "$W.img" --marks "$W.marks" --tear none --check 'head -c1 $TEARLINE_IMAGE'
        echo 'cat f' > dump; mkdir d; echo old > d/f
        printf '[[stream]]\nname="s"\ndir="d"\nrun="echo b > f"\ndump="sh \\"$TEARLINE_ROOT/dump\\""' > "$W.toml"
        is 1 tearline suite "$W.toml" --junit "$W.xml"; grep -q 'failures="1"' "$W.xml""#,
    );
}

#[test]
fn scripts_whose_names_differ_in_a_byte_that_is_not_text_never_hide_each_other() {
    passes(
        &Project::new(),
        r#"echo commit > $'\xfe'; printf 'create a\nwrite a 1\ncommit' > $'\xff'
        is 1 tearline pool $'\xff' --backend reference --fault missing-barrier --fail-fast
        "$T" pool $'\xfe' --backend reference --fault missing-barrier --budget 1ms > out || true
        is 1 tearline show '\xff+missing-barrier'
        is 0 tearline ls --json; [ "$(grep -c '"latest": true' out)" = 2 ]"#,
    );
}
