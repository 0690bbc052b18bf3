//! What is wrong with the data, what the commands said, and the order of the findings.

use super::{each, explain, list};
use crate::harness::Project;
use serde_json::json;

const REPLACE: &str = "-- sh -c 'echo new > tmp; mv tmp file; sync'";

#[test]
fn a_dump_is_compared_with_the_nearest_legal_version_however_long_it_is() {
    let project = Project::new();
    let judge = "--setup 'echo old > a; echo old > b; echo old > c' --dump 'seq 20000; cat a b c; seq 20000'";
    let save = "for f in a b; do echo new > t; sync t; mv t $f; sync .; done; echo new > t; sync t; mv t c; sync .";
    project.json(&format!("run --name three {judge} -- sh -c '{save}'"), 1);
    let finding = &explain(&project, "three")["findings"][0];
    let hunk = json!([{"line": 20001, "legal": ["old"], "legal_lines": 1, "found": ["new"], "found_lines": 1}]);
    assert_eq!((&finding["diff"]["version"], &finding["diff"]["hunks"]), (&json!(0), &hunk));

    let first: u32 = finding["example"].as_str().unwrap().parse().unwrap();
    assert_eq!(project.json(&format!("show three {first}"), 1)["diff"], finding["diff"]);
    assert!(project.run(&format!("show three {first}")).stdout.contains("    - old\n    + new\n"));
    // With two of the three changed, the next version is nearer.
    let states = project.json("show three", 1)["states"].as_str().unwrap().parse().unwrap();
    let shown = (first..states).rev().map(|state| project.run(&format!("show three {state} --json")));
    let last: serde_json::Value =
        serde_json::from_str(&shown.into_iter().find(|it| it.status == 1).unwrap().stdout).unwrap();
    assert_eq!((&last["diff"]["version"], &last["diff"]["hunks"][0]["line"]), (&json!(1), &json!(20003)));
    assert_eq!(project.json("show three 0", 0)["diff"], json!(null));
}

#[test]
fn zeros_and_a_difference_far_into_a_line_can_be_read() {
    let project = Project::new();
    let judge = r#"--setup 'echo old > file' --dump 'printf %0500d 0 | tr 0 x; test -s file && cat file || echo old'"#;
    project.json(&format!("run --name zeros {judge} -- sh -c 'echo brand-new > tmp; mv tmp file; sync'"), 1);
    let found = &explain(&project, "zeros")["findings"][0]["diff"]["hunks"][0]["found"];
    assert_eq!(*found, json!([format!("...{}[10 zero bytes] [no line end]", "x".repeat(20))]));
}

#[test]
fn the_end_of_a_long_output_is_shown_and_stored() {
    let project = Project::new();
    let judge = "--setup 'echo old > file' --check 'test -s file || { seq 3000; echo KeyError: name; exit 1; }'";
    project.json(&format!("run --name mv {judge} {REPLACE}"), 1);
    assert!(project.run("explain mv").stdout.contains("KeyError: name"));
    // An imported stream has only what was stored.
    project.json("export mv mv.tearline", 0);
    project.json("import mv.tearline --store other", 0);
    let shown = project.run("show mv first-red --store other").stdout;
    assert!(shown.contains("KeyError: name") && !shown.contains("\n  1500\n"), "{shown}");
}

#[test]
fn a_recovery_that_fails_is_quoted_before_the_client() {
    let project = Project::new();
    let recover = "--recover 'test -s file || { echo bad log; exit 3; }; : > ../up'";
    let dump = "--dump 'test -e ../up && cat file || { echo connection refused; exit 1; }'";
    project.json(&format!("run --name mv --setup 'echo old > file' {recover} {dump} {REPLACE}"), 1);
    let report = project.run("explain mv").stdout;
    assert!(report.contains("  recover    bad log\n  dump       connection refused\n"), "{report}");
}

#[test]
fn every_finding_has_a_line_and_the_worst_come_first() {
    let project = Project::new();
    let steps = "echo 1 > t; sync t; mv t a; echo one; sync .; echo 2 > t; mv t b; sync b .; echo two; \
                 /bin/echo 3 > u; ln -f u c; sync c .; echo three; echo 4 | tee v > /dev/null; mv v d; echo four; sync";
    let judge = "--setup 'for f in a b c d; do echo 0 > $f; done' --dump 'cat a b c d' --allow empty-marks";
    project.json(&format!("run --name four {judge} -- sh -c '{steps}'"), 1);
    let findings = &explain(&project, "four")["findings"];
    let bits = each(findings, "/oracle_bits/0");
    assert!(
        list(&bits).len() > 3 && list(&bits).is_sorted_by_key(|bit| bit == "lost") && bits[0] == "corrupt",
        "{bits}"
    );

    let report = project.run("explain four --jobs 1").stdout;
    for (line, headline) in report.lines().skip(2).zip(list(&each(findings, "/headline"))) {
        assert!(line.contains(headline.as_str().unwrap()), "{report}");
    }
    assert!(report.contains("Finding 3: ") && !report.contains("Finding 4: "), "{report}");
    assert!(project.run("explain four --all").stdout.contains("Finding 4: "));
}

#[test]
fn a_sync_goes_before_the_rename_even_where_only_a_later_crash_is_known_to_be_red() {
    let program =
        "-- sh -c '{ echo a; echo b; } > index.lock; mv index.lock index; sync .; echo saved; echo more; sync'";
    let check = r#"--check '! grep -q more $TEARLINE_MARKS || grep -q b index'"#;
    for bound in ["", "--from-mark 2"] {
        let project = Project::new();
        project.json(&format!("run --name index {check} {bound} {program}"), 1);
        let explanation = explain(&project, "index");
        let sentence =
            "fsync the file `index.lock` after `write index.lock 2+2` and before `rename index.lock -> index`";
        assert_eq!(each(&explanation["advice"], "/sentence"), json!([sentence]), "{bound}");
        assert_eq!(explanation["proof"]["verdict"], "green");
    }
}

#[test]
fn a_sync_that_comes_too_early_or_is_of_another_directory_is_pointed_out() {
    let project = Project::new();
    let script = "import os\nwith open('conf/new', 'w') as file:\n    file.write('new')\n    os.fsync(file.fileno())\n\
                  os.replace('conf/new', 'conf/prefs')\nos.fsync(os.open('.', os.O_RDONLY))\n";
    project.write("prefs.py", script);
    let run = "run --name prefs --setup 'mkdir conf; echo old > conf/prefs' --dump 'cat conf/prefs' -- python3";
    project.run(&format!("{run} prefs.py")).is_refusal("give it as '$TEARLINE_ROOT/prefs.py'");
    project.json(&format!("{run} $TEARLINE_ROOT/prefs.py"), 1);
    let notes = [
        "The sync at prefs.py:4 comes before this write. If the data was in a buffer then, flush that first.",
        "`sync the top directory` at prefs.py:6 does not cover the names in this directory.",
    ];
    assert_eq!(each(&explain(&project, "prefs")["advice"], "/note"), json!(notes));
}
