//! Suite files, and JUnit output.

use crate::harness::Project;
use serde_json::json;
use std::fs;

const SUITE: &str = r#"[[stream]]
name = "a<b"
setup = "echo old > f"
run = """
last=.
echo new > t; sync t; mv t f; sync {synced} ${last:+t2} 2>/dev/null || true
"""
dump = "cat f"
matrix.synced = ["f", "."]

[[stream]]
name = "pool"
pool = "tiny"
"#;

#[test]
fn a_matrix_gives_a_stream_for_each_value_however_the_file_was_saved() {
    for text in [SUITE.into(), format!("\u{feff}{}", SUITE.replace('\n', "\r\n"))] {
        let project = Project::new();
        project.write("tearline.toml", text);
        let reports = project.json("suite --junit out.xml", 1);
        let results: Vec<_> = reports.as_array().unwrap().iter().map(|it| [&it["name"], &it["verdict"]]).collect();
        assert_eq!(results, [["a<b-f", "red"], ["a<b-.", "green"], ["pool", "green"]]);
        let xml = fs::read_to_string(project.path("out.xml")).unwrap();
        assert!(xml.contains(r#"tests="3" failures="1" errors="0""#) && xml.contains("a&lt;b-f"), "{xml}");
    }
}

#[test]
fn a_stream_that_fails_is_an_error_and_the_rest_are_judged() {
    let project = Project::new();
    let streams = "[[stream]]\nname='bad'\nrun='exit 4'\ncheck='ls'\n[[stream]]\nname='good'\npool='tiny'";
    project.write("tearline.toml", streams);
    let rows = project.json("suite --junit out.xml", 2);
    let results = [0, 1].map(|at| json!([rows[at]["name"], rows[at]["verdict"], rows[at]["stream"].is_null()]));
    assert_eq!(results, [json!(["bad", "incomplete", true]), json!(["good", "green", false])]);
    assert!(rows[0]["error"].as_str().unwrap().contains('4'), "{rows}");
    assert_eq!(project.json("gate", 3)["attempts"], json!([rows[0]]));
    assert!(fs::read_to_string(project.path("out.xml")).unwrap().contains(r#"tests="2" failures="0" errors="1""#));
}

#[test]
fn a_mistake_in_a_suite_is_named_with_its_line() {
    let project = Project::new();
    for (settings, cause) in [
        ("pool='tiny'\nchekc='x'", "chekc"),
        ("pool='tiny'\ndump='x'", "dump does not apply"),
        ("pool='tiny'\nmodel='ordered'", "model does not apply"),
        ("pool='tiny'\ntear='halve'", "one of none, half, sectors"),
        ("pool='tiny'\nmatrix.x=[1]", "no setting uses {x}"),
        ("pool='tiny'\nbudget='${x}'\nmatrix.x=[1]", "no setting uses {x}"),
        ("pool='{x}'\nfault='{X}'\nmatrix.x=['tiny']", "{X} would stay as it is; write {x}"),
        ("pool='tiny'\nPool='tiny'", "pool is given twice"),
        ("pool='tiny'\njobs='{x}'\nmatrix.x=[1.10]", "jobs: it takes a whole number"),
        ("run='true'", "give --check or --dump"),
        ("check='true'", "exactly one of"),
        ("pool='mirrored'\n[[stream]]\nname='first'\npool='tiny'", "also named"),
    ] {
        project
            .write("s.toml", format!("[[stream]]\nname='first'\npool='tiny'\n[[stream]]\nname='second'\n{settings}"));
        let ended = project.run("suite s.toml");
        ended.is_refusal(cause);
        assert!(ended.stderr.contains("line 4") || ended.stderr.contains("line 7"), "{ended:?}");
    }
}

#[test]
fn a_number_in_a_matrix_is_used_as_it_was_typed() {
    let project = Project::new();
    let stream = "name='s'\nsetup='touch f'\nrun='echo {v} > f'\ncheck='cat f'\ndepth='{d}'\nmatrix={v=[1.10],d=[0]}";
    project.write("tearline.toml", format!("[[stream]]\n{stream}"));
    let rows = project.json("suite", 0);
    assert_eq!((&rows[0]["name"], &rows[0]["bound"]["depth"]), (&"s-0-1.10".into(), &0.into()));
}

#[test]
fn a_red_is_cleared_by_its_own_suite_and_not_by_another_with_the_same_name() {
    let project = Project::new();
    let suite = |run| format!("[[stream]]\nname='save'\nsetup='echo old > f'\ndump='cat f'\nrun='{run}'");
    let safe = suite("echo new > t; sync t; mv t f; sync .");
    project.write("a/tearline.toml", suite("echo new > f"));
    project.write("b/tearline.toml", &safe);
    project.json("suite a/tearline.toml", 1);
    project.json("suite b/tearline.toml", 0);
    let gate = project.run("gate");
    assert!(gate.status == 1 && gate.stdout.contains("of b/tearline.toml, and not of a/tearline.toml"), "{gate:?}");
    project.write("a/tearline.toml", &safe);
    project.json("suite ./a/tearline.toml", 0);
    project.json("gate", 0);
}
