//! What a real disk can leave of a program's files, and what it cannot, from the command line.

#![cfg(test)]

mod attributes;
mod barriers;
mod mappings;
mod times;

use crate::harness::Project;
use crate::recorder::compile;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use tearline::internals::Store;
use tearline::model::Diagram;

const GREEN: i32 = 0;
const RED: i32 = 1;

/// A program, and how it is judged.
#[derive(Clone, Copy, Default)]
struct Case<'a> {
    options: &'a str,
    setup: &'a str,
    check: &'a str,
    program: &'a str,
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap().into()
}

impl Case<'_> {
    fn line(&self) -> String {
        let [setup, check, program] = [self.setup, self.check, self.program].map(quoted);
        format!("run --name case {} --setup {setup} --check {check} -- sh -c {program}", self.options)
    }

    /// Every state is judged, and classes give each the verdict that it gets alone.
    #[track_caller]
    fn is(&self, status: i32) -> Project {
        let (project, alone) = (Project::new(), Project::new());
        let report = project.json(&self.line(), status);
        alone.json(&self.line().replacen("run", "run --no-classes --jobs 1", 1), status);
        assert_eq!(report["unjudged"], "0");
        assert_eq!(verdicts(&project), verdicts(&alone));
        project
    }

    /// What the check prints, in all the states that follow the program's exit.
    #[track_caller]
    fn endings(&self) -> Vec<String> {
        let check = format!(
            "({}) > out; ! grep -qx exit $TEARLINE_MARKS || echo $(cat out) >> $TEARLINE_ROOT/seen",
            self.check
        );
        let project = Project::new();
        project.json(&Case { check: &check, ..*self }.line().replacen("run", "run --share .", 1), GREEN);
        let seen = fs::read_to_string(project.path("seen")).unwrap();
        seen.lines().map(String::from).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn verdicts(project: &Project) -> Vec<Diagram> {
    let store = Store::read(&project.path(".tearline")).unwrap();
    store.statuses().unwrap()[0].outlines.iter().map(|outline| store.diagram(outline).unwrap().unwrap()).collect()
}

/// Compiles the body of `main`, and gives the command that runs it.
fn c(body: &str) -> (tempfile::TempDir, String) {
    let folder = compile("", &[], "#include <sys/xattr.h>\n#include <linux/openat2.h>\n", body).0;
    let command = format!("exec {}/a.out", folder.path().display());
    (folder, command)
}

fn explanation(project: &Project) -> Value {
    project.json("explain case", RED)
}

#[test]
fn an_append_can_stop_at_every_page_boundary_that_it_crossed() {
    let (setup, program) = ("head -c 4000 /dev/zero > log", "head -c 200 /dev/zero >> log; sync log");
    let case = Case { options: "", setup, check: "s=$(stat -c%s log); [ $s = 4000 -o $s = 4200 ]", program };
    case.is(RED);
    Case { options: "--tear sectors", ..case }.is(RED);
    Case { options: "--tear half", ..case }.is(GREEN);
    let program = "dd if=/dev/zero bs=16384 count=1 status=none >> log";
    let sizes = Case { check: "stat -c%s log", program, ..case }.endings();
    assert_eq!(sizes, ["12288", "16384", "20384", "4000", "4096", "8192"]);
}

#[test]
fn the_middle_page_of_a_write_can_be_missing() {
    let (_folder, program) = c(r#"char b[12288]; memset(b, 'n', sizeof b); int f = open("f", O_RDWR);
        OK(pwrite(f, b, sizeof b, 0)); OK(fsync(f));"#);
    let check = r#"f=$(cat f); case $f in n*o*n) exit 1;; esac"#;
    let case = Case { options: "", setup: "printf %12288s | tr ' ' o > f", check, program: &program };
    let project = case.is(RED);
    let finding = &explanation(&project)["findings"][0];
    assert_eq!(finding["cause"], "torn-write");
    assert!(
        finding["sentence"].as_str().unwrap().contains("`write f 0+12288` landed but for its second page"),
        "{finding}"
    );
    Case { options: "--tear half", ..case }.is(GREEN);
    // One write is one missing operation, whatever it lacks.
    project.json(&Case { options: "--max-missing 1", ..case }.line(), RED);
}

#[test]
fn appends_land_in_order_within_a_sector_unless_they_bypass_the_cache() {
    let case = Case {
        options: "",
        setup: "printf ... > f",
        check: "cat f",
        program: "for c in a b c; do printf $c; done 1<> f",
    };
    assert_eq!(case.endings(), ["...", "a..", "ab.", "abc"]);
    let (_folder, program) = c(r#"char *b = aligned_alloc(4096, 4096); int f = OK(open("f", O_RDWR | O_DIRECT));
        for (int i = 0; i < 4; i++) { memset(b, 'a' + i, 512); OK(pwrite(f, b, 512, 512 * i)); }"#);
    let direct = Case { setup: "truncate -s 2048 f", check: "tr -d '\\0' < f | tr -s a-d", program: &program, ..case };
    assert_eq!(direct.endings().len(), 16);
}

#[test]
fn twenty_unsynced_appends_take_few_executions() {
    let (_folder, program) = c(r#"int f = open("log", O_WRONLY | O_APPEND);
        for (int i = 0; i < 20; i++) { char b[100]; memset(b, 'a' + i, 99); b[99] = 99 * ('a' + i); OK(write(f, b, 100)); }"#);
    // It keeps the records up to the first with a wrong sum, and those must be the ones that were written.
    let (_reader, check) = c(r#"char b[4096]; int n = read(open("log", O_RDONLY), b, sizeof b);
        for (int i = 0; i < n / 100; i++) {
            char sum = 0, *r = b + 100 * i; for (int j = 0; j < 99; j++) sum += r[j];
            if (!r[0] || sum != r[99]) break;
            if (r[0] != 'a' + i) return 1;
        }"#);
    let report =
        Project::new().json(&Case { options: "", setup: ": > log", check: &check, program: &program }.line(), GREEN);
    assert!(report["executions"].as_u64().unwrap() <= 2000, "{report}");
}

#[test]
fn a_check_that_reads_a_large_unsynced_write_whole_is_incomplete_unless_writes_are_halved() {
    let program = "yes | dd of=f bs=1200000 count=1 iflag=fullblock status=none conv=fsync,notrunc";
    let case = Case { options: "--budget 2s", setup: ": > f", check: "cksum f", program };
    assert_eq!(Project::new().json(&case.line(), 3)["red"], "0");
    Case { options: "--tear half", ..case }.is(GREEN);
}

#[test]
fn a_truncation_through_openat2_is_recorded_where_it_happened() {
    let (_folder, program) = c(r#"struct open_how how = { .flags = O_WRONLY | O_TRUNC, .resolve = RESOLVE_IN_ROOT };
        int d = open("d", O_PATH);
        OK(write(OK(syscall(SYS_openat2, d, "/../link", &how, sizeof how)), "new", 3));"#);
    let setup = "mkdir d; printf old > d/f; printf top > f; ln -s /f d/link";
    let case = Case { options: "", setup, check: "cat f; tr '\\0' 0 < d/f", program: &program };
    assert_eq!(case.endings(), ["top", "top000", "topnew", "topold"]);
}

#[test]
fn a_range_can_be_zeroed_by_a_program_and_by_a_check() {
    let case =
        Case { options: "", setup: "printf abcd > f", check: "tr '\\0' 0 < f", program: "fallocate -z -o 2 -l 4 f" };
    for options in ["", "--free-running"] {
        // `fallocate` syncs.
        assert_eq!(Case { options, ..case }.endings(), ["ab0000"]);
    }
    let kept = Case { program: "fallocate -z -n -o 2 -l 4 f", check: "fallocate -z -l 1 f; tr '\\0' 0 < f", ..case };
    assert_eq!(kept.endings(), ["0b00"]);
}
