//! Checks that pass by chance or by oversight, and reports that stay what they claim to be.

use super::{GREEN, INCOMPLETE, SAFE_SAVE, reasons};
use crate::harness::Project;

#[test]
fn a_check_that_passes_only_the_first_time_is_flaky() {
    let project = Project::new();
    let line = |save| {
        format!(
            "run --jobs 1 --share . --setup 'echo old > f' --check 'test -e f || mkdir $TEARLINE_ROOT/once' -- sh -c '{save}'"
        )
    };
    let report = project.json(&line("rm f; sync .; echo new > t; sync t; mv t f; sync ."), INCOMPLETE);
    assert!(reasons(&report).contains("flaky"), "{report}");
    project.json(&line(SAFE_SAVE), GREEN);
}

#[test]
fn a_failure_that_a_pipe_hides_comes_first_in_the_report() {
    let project = Project::new();
    let line = |check: &str, save: &str| format!("run --name it --check '{check}' -- sh -c '{save}'");
    for check in ["gzip -t f | cat", "gzip -t f 2> /dev/null | cat"] {
        // The second time it comes from the store.
        for _ in 0..2 {
            let report = project.run(&line(check, "seq 9 | gzip > f")).stdout;
            let first = report.lines().nth(1).unwrap();
            assert!(first.contains("warning") && first.contains("\"gzip\" succeeds with no crash"), "{report}");
        }
        assert!(project.run("gate").stdout.contains("warning for it"));
        let twin = project.json(&line(check, "seq 9 | gzip > t; sync t; mv t f"), GREEN);
        assert_eq!(twin["notes"].as_array().unwrap().len(), 0, "{twin}");
    }
    let either = format!("run --setup 'echo old > f' --check 'grep -q new f || grep -q old f' -- sh -c '{SAFE_SAVE}'");
    assert!(!project.run(&either).stdout.contains("warning"));
}

#[test]
fn json_and_junit_hold_any_text() {
    let (project, name) = (Project::new(), "a\u{9b}\u{7f}\u{202e}\u{2066}\u{200f}\u{ffff}\u{fffe}z");
    let escaped: String = name.chars().map(|c| format!("\\u{:04x}", u32::from(c))).collect();
    project
        .write("tearline.toml", format!("[[stream]]\nname = \"{escaped}\"\nrun = 'echo > f'\ncheck = 'cat f; true'\n"));
    let printed = project.run("suite --json --junit out.xml").stdout;
    assert!(printed.is_ascii() && !printed.contains('\u{7f}'), "{printed}");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap()[0]["name"], name);
    let parse = ["-c", "import xml.dom.minidom as it; it.parse('out.xml')"];
    assert!(
        std::process::Command::new("python3").args(parse).current_dir(project.path("")).status().unwrap().success()
    );
}

#[test]
fn the_first_example_of_the_readme_prints_no_note() {
    let judge = r#"--setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump'"#;
    let report = Project::new().json(&format!("run {judge} -- sqlite3 db 'insert into t values (1)'"), 1);
    assert_eq!(report["notes"], serde_json::json!([]));
}
