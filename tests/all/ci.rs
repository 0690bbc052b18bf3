//! Findings in CI: JUnit, SARIF, accepted findings, and a choice of streams.

use crate::harness::Project;
use serde_json::{Value, json};
use std::fs;

const STORE: &str = include_str!("explain/kv.c");

fn suite(more: &str) -> String {
    format!("[[stream]]\nname = 'kv'\nsetup = ': > log'\nrun = ['./kv']\ndump = 'cat log'\n{more}\n")
}

fn build(project: &Project, source: &str) {
    project.write("src/k v.c", source);
    project.compile("-g 'src/k v.c' -o kv");
}

fn ids(project: &Project, stream: &str) -> Vec<String> {
    let explanation: Value =
        serde_json::from_str(&project.run(&format!("explain {stream} --json")).stdout).expect("JSON");
    explanation["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| it["id"].as_str().map(Into::into))
        .collect()
}

fn accepting(ids: &[String]) -> String {
    ids.iter().map(|id| format!("accept.{id} = 'known'\n")).collect()
}

/// A store with a missing sync, after one run of its suite.
fn red_store() -> Project {
    let project = Project::new();
    build(&project, STORE);
    project.write("tearline.toml", suite(""));
    project.json("suite --junit junit.xml --sarif out.sarif", 1);
    project
}

fn sarif_results(project: &Project) -> Vec<Value> {
    let log: Value = serde_json::from_slice(&fs::read(project.path("out.sarif")).expect("a file")).expect("JSON");
    log["runs"][0]["results"].as_array().cloned().expect("results")
}

#[test]
fn junit_and_sarif_give_each_finding_with_its_file_and_line() {
    let project = red_store();
    let (junit, results) = (fs::read_to_string(project.path("junit.xml")).unwrap(), sarif_results(&project));
    let ids = ids(&project, "kv");
    assert!(junit.contains("file=\"src/k v.c\" line=\"16\"") && junit.contains("from k v.c:11, k v.c:16"), "{junit}");
    assert!(ids.iter().all(|id| junit.contains(id)) && junit.contains("fsync the file `log`"), "{junit}");
    assert_eq!(results.len(), ids.len());
    let is_first_commit = |it: &&Value| it["ruleId"] == "missing-barrier";
    let result = results.iter().find(is_first_commit).unwrap();
    let place = json!({"artifactLocation": {"uri": "src/k%20v.c"}, "region": {"startLine": 16}});
    assert_eq!((&result["locations"][0]["physicalLocation"], &result["level"]), (&place, &json!("error")));
    assert_eq!(result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 11);

    project.write("tearline.toml", "[[stream]]\nname = 'kv'\nrun = 'false'\ndump = 'true'");
    project.json("suite --sarif out.sarif", 2);
    assert_eq!(sarif_results(&project)[0]["ruleId"], "no-result");
}

#[test]
fn accepted_findings_pass_are_listed_and_are_never_green() {
    let project = red_store();
    let ids = ids(&project, "kv");
    project.write("tearline.toml", suite(&accepting(&ids[1..])));
    assert_eq!(project.json("suite", 1)[0]["verdict"], "red");

    project.write("tearline.toml", suite(&accepting(&ids)));
    // The lines move, down and sideways.
    build(&project, &format!("\n\n{}", STORE.replace("    ", "\t")));
    let ended = project.run("suite --junit junit.xml --sarif out.sarif");
    assert!(ended.status == 0 && ended.stdout.starts_with("! kv: accepted"), "{ended:?}");
    assert!(ids.iter().all(|id| ended.stdout.contains(id)), "{ended:?}");
    assert!(fs::read_to_string(project.path("junit.xml")).unwrap().contains("failures=\"0\""));
    let results = sarif_results(&project);
    assert!(results.len() == ids.len() && results.iter().all(|it| it["suppressions"][0]["justification"] == "known"));
    assert_eq!(project.json("gate", 0)["verdict"], "accepted");

    // Neither an export nor a later run has it.
    project.json("export kv kv.tearline", 0);
    project.json("import kv.tearline --store other", 0);
    project.json("gate --store other", 1);
    project.write("tearline.toml", suite(""));
    project.json("suite", 1);
    project.json("gate", 1);
}

#[test]
fn accepting_one_bug_accepts_no_other() {
    let project = Project::new();
    let stream = |run: &str, more: &str| {
        let setup = "setup = 'echo 0 > a1; echo 0 > a2'\ndump = 'cat a1 a2'";
        project.write("tearline.toml", format!("[[stream]]\nname = 's'\n{setup}\nrun = '{run}'\n{more}"));
    };
    let [first, second] = ["a1", "a2"].map(|file| format!("echo 1 > t; mv t {file}; sync {file} .; echo ok"));
    stream(&first, "");
    project.json("suite", 1);
    let known = accepting(&ids(&project, "s"));
    stream(&first, &known);
    project.json("suite", 0);
    // The same code makes the same mistake with another file.
    for run in [format!("{first}; {second}"), second] {
        stream(&run, &known);
        project.json("suite", 1);
    }

    stream(&first, &format!("{known}fail-fast = true"));
    project.run("suite").is_refusal("fail-fast");
    for (accept, cause) in
        [("accept = 'abc'", "accept.ID"), ("accept.x = 'why'", "no id"), ("accept.0123abcd = ' '", "reason")]
    {
        stream(&first, accept);
        project.run("suite").is_refusal(cause);
    }
}

#[test]
fn a_second_bug_among_the_states_of_an_accepted_one_fails() {
    let [data, pointer] = ["pwrite(f, \"D\", 1, 4096); fsync(f);\n", "pwrite(f, \"P\", 1, 0); fsync(f);\n"];
    let program = |steps: &str| {
        let start = "#include <fcntl.h>\n#include <unistd.h>\nint main(void) { int f = open(\"db\", O_RDWR);\n";
        format!("{start}close(creat(\"lock\", 0644)); sync();\n{steps}unlink(\"lock\"); sync(); }}")
    };
    let project = Project::new();
    let stream = |more: &str| {
        let suite =
            "[[stream]]\nname = 's'\nsetup = 'truncate -s 8K db'\nrun = ['./kv']\ncheck = 'sh $TEARLINE_ROOT/check'";
        project.write("tearline.toml", format!("{suite}\n{more}"));
    };
    let check = "grep -qa P db && ! grep -qa D db && exit 1; test ! -e lock";
    project.write("check", check);
    build(&project, &program(&[data, pointer].concat()));
    stream("");
    project.json("suite", 1);
    stream(&accepting(&ids(&project, "s")));
    project.json("suite", 0);

    project.write("check", format!("test -e lock && grep -qa P db && exit 7; {check}"));
    project.json("suite", 1);
    project.write("check", check);
    build(&project, &program(&[pointer, data].concat()));
    project.json("suite", 1);
}

#[test]
fn a_stream_with_accepted_findings_and_unjudged_states_is_incomplete() {
    let project = Project::new();
    let stream = "[[stream]]\nname = 's'\nsetup = 'echo 0 > a'\nrun = 'echo 1 > t; mv t a; sync a .; echo 2 > b; echo 3 > c; sync'";
    project.write("tearline.toml", format!("{stream}\ncheck = 'test -s a'\n"));
    project.json("suite", 1);
    let known = accepting(&ids(&project, "s"));
    project.write("tearline.toml", format!("{stream}\ncheck = 'test -s a'\nno-classes = true\n{known}"));
    let report = &project.json("suite --store shard --shard 2/2", 3)[0];
    assert!(report["verdict"] == "incomplete" && report["red"] != "0", "{report:#}");
}

#[test]
fn only_the_named_streams_are_judged() {
    let project = Project::new();
    let pools = "[[stream]]\nname = 'bad'\npool = 'tiny'\nfault = '{fault}'\nbackend = 'reference'\n\
                 matrix.fault = ['missing-barrier', 'early-mark']\n[[stream]]\nname = 'good'\npool = 'tiny'\nbackend = 'reference'";
    project.write("tearline.toml", pools);
    let names = |rows: Value| Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row["name"].clone()));
    assert_eq!(names(project.json("suite --only good", 0)), ["good"]);
    project.json("gate", 0);
    assert_eq!(names(project.json("suite --only 'bad-*'", 1)), ["bad-missing-barrier", "bad-early-mark"]);
    project.run("suite --only good --only goof").is_refusal("no stream \"goof\"; the nearest is \"good\"");
}
