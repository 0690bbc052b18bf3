//! What each kind of sync makes durable. The answers under `ordered` are those of ext4.

use super::{Case, c};

#[test]
fn a_sync_commits_a_rename_only_if_it_must_commit_a_later_change() {
    let overwrite = "printf x 1<> g";
    let cases = [
        (format!("mv a b; {overwrite}; sync -d g"), false),
        ("mv a b; sync g".into(), false),
        ("echo more >> g; mv a b; sync g".into(), false),
        ("mv a b; sync -d b".into(), false),
        ("mv a b; sync b".into(), true),
        (format!("mv a b; {overwrite}; sync g"), true),
        ("mv a b; echo more >> g; sync -d g".into(), true),
        ("mv a b; : > new; sync -d new".into(), true),
        ("mv a b; sync -d d".into(), true),
    ];
    for (program, commits) in cases {
        let case = Case {
            options: "--model ordered",
            setup: "echo > a; echo old > g; mkdir d",
            check: "ls [ab]",
            program: &program,
        };
        assert_eq!(case.endings(), if commits { &["b"][..] } else { &["a", "b"] }, "{program}");
    }
}

#[test]
fn msync_persists_a_size_that_was_set() {
    for grow in ["ftruncate(f, 8192)", "fallocate(f, 0, 0, 8192)"] {
        let (_folder, program) = c(&format!(
            r#"int f = open("f", O_RDWR); OK({grow});
            char *m = mmap(0, 4096, PROT_WRITE, MAP_SHARED, f, 0); m[0] = 'x'; OK(msync(m, 4096, MS_SYNC));"#
        ));
        for options in ["", "--tear half", "--tear sectors"] {
            let case = Case { options, setup: ": > f", check: "head -c1 f; stat -c%s f", program: &program };
            assert_eq!(case.endings(), ["x8192"], "{grow} {options}");
        }
    }
}

#[test]
fn a_synchronous_write_persists_the_truncation_before_it() {
    for flag in ["O_SYNC", "O_DSYNC"] {
        let (_folder, program) = c(&format!(r#"OK(write(open("f", O_WRONLY | O_TRUNC | {flag}), "new", 3));"#));
        for options in ["", "--tear none"] {
            let case = Case { options, setup: "echo a longer text > f", check: "cat f", program: &program };
            assert_eq!(case.endings(), ["new"], "{flag} {options}");
        }
    }
}

#[test]
fn growth_past_a_synced_range_stays_pending() {
    let append = r#"char b[12288]; memset(b, 'x', sizeof b); int f = open("f", O_RDWR); OK(write(f, b, sizeof b));"#;
    let msync = "OK(msync(mmap(0, 8192, PROT_WRITE, MAP_SHARED, f, 0), 8192, MS_SYNC));";
    let (_folder, program) = c(&format!("{append} {msync}"));
    let case =
        Case { options: "", setup: ": > f", check: "stat -c%s f; head -c 8192 f | tr -d x | wc -c", program: &program };
    assert_eq!(case.endings(), ["12288 0", "8192 0"]);
    assert_eq!(Case { options: "--tear none", check: "stat -c%s f", ..case }.endings(), ["12288", "8192"]);
    let (_folder, program) = c(&format!(r#"{append} OK(pwrite(open("f", O_RDWR | O_DSYNC), "y", 1, 5000));"#));
    assert_eq!(Case { check: "stat -c%s f", program: &program, ..case }.endings(), ["12288", "5001", "8192"]);
}

#[test]
fn a_sync_that_fails_covers_nothing_even_of_an_ignored_file() {
    for (sync, endings) in
        [("FAILS(syncfs(open(\".\", O_PATH)))", &["", "000", "new"][..]), ("OK(syncfs(t))", &["new"])]
    {
        let (_folder, program) = c(&format!(
            r#"int t = creat("t", 0644); OK(write(t, "new", 3)); {sync}; OK(rename("t", "f")); OK(fsync(open(".", O_RDONLY)));"#
        ));
        for options in ["", "--ignore t", "--ignore t --free-running"] {
            let case = Case { options, setup: "echo old > f", check: "tr '\\0' 0 < f", program: &program };
            assert_eq!(case.endings(), endings, "{sync} {options}");
        }
    }
}
