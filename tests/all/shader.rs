//! A user's own shader as the judge, from the command line.
#![cfg(test)]

mod guards;
mod prelude;
mod qcow2;

use crate::harness::{Ended, NO_ADAPTER, Project};
use serde_json::{Value, json};
use std::fs;
use tearline::internals::{Session, Store, StoredStream, find};
use tearline::model::{Count, Exit, Leaf, Recovery};

const TEMPLATE: &str = include_str!("../../shaders/formats/template.wgsl");
const WRITEBACK: &str = "qcow2-writeback.log --base qcow2-writeback.base.img --tear none";
const QEMU_IMG: &str = "qemu-img check -f qcow2 $TEARLINE_IMAGE";
/// Red unless the file starts with `old` or `new`.
const OLD_OR_NEW: &str = "//! red odd: It is neither
    fn judge() -> u32 {
        if file_size() < 4lu || (be32(0) != 0x6f6c640au && be32(0) != 0x6e65770au) { flag(ODD); }
        return 0u;
    }";

/// Two wholly judged streams have the same exit status or outcome in every state.
pub fn assert_same_statuses(project: &Project, one: &str, other: &str) {
    let store = Store::read(&project.path(".tearline")).unwrap();
    let status = |leaf: &Leaf| match leaf.verdict().map(|verdict| verdict.recoveries[0]) {
        Some(Recovery::Commands { check: Some(Exit::Code(code)), .. }) => Leaf::Unjudged(code.to_string()),
        Some(Recovery::Shader { outcome }) => Leaf::Unjudged(outcome.to_string()),
        _ => leaf.clone(),
    };
    let [one, other] = [one, other].map(|name| find(&store, name).unwrap());
    assert_eq!([&one, &other].map(|it| it.entry.totals.unjudged()), [Count::ZERO, Count::ZERO]);
    for (mine, theirs) in one.outlines.iter().zip(other.outlines.iter()) {
        let [mine, theirs] = [mine, theirs].map(|outline| store.diagram(outline).unwrap().unwrap().mapped(status));
        assert_eq!(mine.first_difference(&theirs), None, "{}", one.entry.name);
    }
}

fn writeback() -> Project {
    let project = Project::new();
    project.unpack("qcow2-writeback");
    project
}

fn counts(report: &Value) -> Value {
    json!(["green", "red", "unjudged"].map(|key| &report[key]))
}

fn append(project: &Project, mode: &str, status: i32) -> Value {
    project.write("append.py", include_str!("../../examples/shader/append.py"));
    let script = format!("python3 {}", project.path("append.py").display());
    project.json(&format!("run --name {mode} --setup '{script} create' --shader log.wgsl -- {script} {mode}"), status)
}

#[test]
fn the_template_finds_a_missing_sync_and_its_stream_outlives_the_file() {
    let project = Project::new();
    project.write("log.wgsl", TEMPLATE);
    assert_eq!(append(&project, "careful", 0)["verdict"], "green");
    // Each header can land while its record is absent, torn, zeros, or past the file's size, with its time or without.
    let hasty = append(&project, "hasty", 1);
    assert_eq!([&hasty["red"], &hasty["by_oracle_bit"]["bad-records"]], ["26", "26"]);
    fs::remove_file(project.path("log.wgsl")).unwrap();

    assert_eq!(project.json("show hasty first-red", 1)["oracle_bits"], json!(["bad-records"]));
    let again = project.json("rejudge hasty first-red", 1);
    assert_eq!(json!([again["judge"], again["agrees"]]), json!(["shader", true]));
    assert_eq!(project.json("explain hasty", 1)["proof"]["verdict"], "green");
    project.run("export hasty hasty.tearline");
    project.run("import hasty.tearline --store other");
    project.run("rejudge hasty first-red --store other").is_refusal("consent");
    project.run("allow hasty --store other");
    assert_eq!(project.json("rejudge hasty first-red --store other", 1)["agrees"], true);
}

#[test]
fn verdicts_are_reused_until_the_text_changes_and_line_ends_are_no_change() {
    let (project, text) = (writeback(), include_str!("../../shaders/formats/qcow2.wgsl"));
    let judge = |text: String| {
        project.write("q.wgsl", text);
        project.json(&format!("blocklog {WRITEBACK} --shader q.wgsl"), 1)["reused"].clone()
    };
    assert_eq!(judge(text.into()), "0");
    assert_eq!(judge(format!("\u{feff}{}", text.replace('\n', "\r\n"))), "26");
    assert_eq!(judge(text.replace("0u, 3u, leaks", "0u, 4u, leaks")), "0");
}

#[test]
fn a_stopped_stream_goes_on_from_the_store_alone() {
    let project = Project::new();
    project.unpack("qcow2-unsafe");
    project.write("q.wgsl", include_str!("../../shaders/formats/qcow2.wgsl"));
    let line = "blocklog qcow2-unsafe.log --base qcow2-unsafe.base.img --tear none --shader q.wgsl --fail-fast";
    assert_ne!(project.json(line, 1)["unjudged"], "0");
    fs::remove_file(project.path("q.wgsl")).unwrap();
    let mut session = Session::new(project.path(".tearline"));
    let store = session.read().unwrap();
    let opened = StoredStream::new(store.clone(), find(&store, "qcow2-unsafe").unwrap().into()).unwrap();
    let source = session.resume(opened).unwrap();
    let end = session.start(vec![source]).unwrap().1.finish();
    assert_eq!(end.errors, []);
    assert_eq!(end.streams[0].entry.totals.red, (158_597u32 + 69_111).into());
}

#[test]
fn a_cross_check_passes_where_the_tool_agrees_and_names_a_state_where_not() {
    let project = writeback();
    let line = format!("blocklog {WRITEBACK} --shader qcow2 --cross-check");
    assert_eq!(counts(&project.json(&format!("{line} --check '{QEMU_IMG}'"), 1)), json!(["16", "10", "0"]));
    let again = project.json("rejudge qcow2-writeback first-red", 1);
    assert_eq!(json!([again["judge"], again["agrees"]]), json!(["command", true]));
    assert_eq!(again["recoveries"][0]["outcome"], "check exits 3");

    let leaks_pass = project.json(&format!("{line} --allow LEAK --check '{QEMU_IMG}; test $? != 2'"), 0);
    assert_eq!([&leaks_pass["green"], &leaks_pass["by_oracle_bit"]["leak"]], ["26", "10"]);
    let differs = project.run(&format!("{line} --allow leak --jobs 1 --check '{QEMU_IMG}'"));
    let message = "fails at state 2: the shader gives green (outcome 3, leak), and the commands red (check exits 3";
    assert!(differs.status == 2 && differs.stderr.contains(message), "{differs:?}");
}

#[test]
fn a_bit_named_lost_is_allowed_beside_a_dump() {
    let project = writeback();
    project.write(
        "s.wgsl",
        include_str!("../../shaders/formats/qcow2.wgsl").replace("red leak", "red lost").replace("LEAK", "LOST"),
    );
    let report = project.json(
        &format!("blocklog {WRITEBACK} --shader s.wgsl --cross-check --dump 'head -c4 $TEARLINE_IMAGE' --allow lost"),
        0,
    );
    assert_eq!([&report["green"], &report["by_oracle_bit"]["lost"]], ["26", "10"]);
    let text = project.run("show qcow2-writeback").stdout;
    assert!(text.contains("10 lost (only shown, not red)"), "{text}");
}

#[test]
fn a_finding_counts_the_bits_that_its_example_lacks() {
    let project = Project::new();
    // The first write is red with no crash, and the second makes it worse.
    let body = "if be32(0) == 0x6d6c640au { flag(MILD); } if be32(0) == 0x6261640au { flag(GRAVE); } return 0u;";
    project.write("s.wgsl", format!("//! red mild: Mild\n//! red grave: Grave\nfn judge() -> u32 {{ {body} }}"));
    let program = "sh -c 'for word in mld bad new; do echo $word 1<> f; done; sync f'";
    project.json(&format!("run --name w --tear none --setup 'echo old > f' --shader s.wgsl -- {program}"), 1);
    // With the last write absent, the second shows whatever became of the first.
    let finding = &project.json("explain w", 1)["findings"][0];
    assert_eq!(finding["oracle_bits"], json!(["mild"]));
    assert_eq!(finding["by_oracle_bit"], json!({"grave": "2", "mild": "1"}));
    let text = project.run("explain w").stdout;
    assert!(text.contains("2 grave, 1 mild") && text.contains("--allow mild"), "{text}");
}

#[test]
fn a_state_that_only_one_side_of_a_cross_check_judged_is_unjudged() {
    let project = writeback();
    let shy = include_str!("../../shaders/formats/qcow2.wgsl").replace("flag(LEAK)", "give_up(ALIASED)");
    project.write("shy.wgsl", shy);
    let report = project.json(&format!("blocklog {WRITEBACK} --shader shy.wgsl --cross-check --check '{QEMU_IMG}'"), 3);
    assert_eq!(counts(&report), json!(["16", "0", "10"]));

    // Each failure has a new status, so no red of the tool's repeats.
    let anew = "echo >> $TEARLINE_ROOT/count; exit $(wc -l < $TEARLINE_ROOT/count)";
    let line = format!("--share . --shader qcow2 --cross-check --jobs 1 --check '{QEMU_IMG} || {{ {anew}; }}'");
    assert_eq!(counts(&project.json(&format!("blocklog {WRITEBACK} {line}"), 3)), json!(["16", "0", "10"]));
}

#[test]
fn a_missing_file_is_unjudged_unless_the_shader_asks() {
    let project = Project::new();
    let line = "run --tear none --shader s.wgsl -- sh -c 'echo new > f'";
    project.write(
        "s.wgsl",
        "//! red odd: Odd\nfn judge() -> u32 { if marks() > 9u { flag(ODD); } return u32(file_size()); }",
    );
    let report = project.json(line, 3);
    let reasons = report["unjudged_by_reason"].as_object().unwrap();
    assert_eq!(Vec::from_iter(reasons.keys()), ["f is missing, and the shader did not ask exists()"]);
    project.write("s.wgsl", "//! red gone: Gone\nfn judge() -> u32 { if !exists() { flag(GONE); } return 0u; }");
    assert_eq!(project.json(line, 1)["red"], report["unjudged"]);
}

#[test]
fn a_file_that_is_replaced_by_renaming_is_judged_as_a_command_judges_it() {
    let project = Project::new();
    project.write("s.wgsl", OLD_OR_NEW);
    let line = "run --setup 'echo old > f' --shader s.wgsl --cross-check --check 'grep -qx -e old -e new f'";
    let report = project.json(&format!("{line} -- sh -c 'echo new > t; mv t f'"), 1);
    assert!(report["green"] != "0" && report["unjudged"] == "0", "{report}");
}

#[test]
fn a_program_that_writes_two_files_must_name_one() {
    let project = Project::new();
    project.write("s.wgsl", OLD_OR_NEW);
    let line = |options: &str| {
        format!(
            "run --setup 'mkdir d; echo old > d/f' --shader s.wgsl {options} -- sh -c 'echo new 1<> d/f; echo x > g'"
        )
    };
    project.run(&line("")).is_refusal("the stream writes d/f, g; name the one with --shader-file");
    project.run(&line("--shader-file f")).is_refusal("no state has such a file");
    let notes = project.json(&line("--shader-file ./d/f"), 0)["notes"].to_string();
    assert!(notes.contains("Written, and not read by the shader: g."), "{notes}");
}

#[test]
fn an_image_must_pass_with_each_mark_that_it_was_on_disk_for() {
    let project = Project::new();
    let early = "if be32(0) == 0x6f6c640au && marks() == 1u { flag(EARLY); }";
    project.write("s.wgsl", format!("//! red early: Early\nfn judge() -> u32 {{ {early} return 0u; }}"));
    let program = "sh -c 'echo one; echo two; echo new 1<> f; sync f'";
    let report = project.json(&format!("run --setup 'echo old > f' --shader s.wgsl -- {program}"), 1);
    assert_eq!([&report["red"], &report["first_red"]], ["1", "0"]);
}

#[test]
fn options_that_would_judge_less_than_they_seem_to_are_refused() {
    let project = writeback();
    for (options, cause) in [
        ("--shader absent.wgsl", "cannot read shader absent.wgsl"),
        ("--shader qcow2 --cross-check", "--cross-check needs --check"),
        ("--check true --cross-check", "--cross-check needs --shader"),
        ("--check true --allow leak", "--allow takes only"),
        ("--shader qcow2 --recover true", "--recover needs"),
        ("--shader qcow2 --allow leek", "the bits of qcow2 are corrupt, leak"),
        ("--shader qcow2 --allow leak --allow corrupt", "no red bit"),
        ("--shader qcow2 --max-missing 1", "no bound"),
    ] {
        project.run(&format!("blocklog {WRITEBACK} {options}")).is_refusal(cause);
    }
    project.run("race --shader qcow2 -- true").is_refusal("no --shader");
    let mut command = project.command(&format!("blocklog {WRITEBACK} --shader qcow2"));
    Ended::of(command.env(NO_ADAPTER.0, NO_ADAPTER.1)).is_refusal("no Vulkan adapter");
}

#[test]
fn a_logs_benchmark_times_three_ways_and_fails_if_they_differ() {
    let project = writeback();
    let line = format!("bench {WRITEBACK} --shader qcow2 --sample 4 --check '{QEMU_IMG}'");
    let bench = project.json(&line, 0);
    let ways: Vec<_> = bench["judges"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["judged"]])).collect();
    assert_eq!(json!(ways), json!([["shader", "26"], ["state by state", "4"], ["by classes", "26"]]));
    project.run(&format!("{line} --allow leak")).is_refusal("differ on state");
}
