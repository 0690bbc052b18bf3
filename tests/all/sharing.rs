//! Bookmarks, exports, imports and consent.

mod files;

use crate::harness::{Project, count};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;
use std::{fs, thread};
use tearline::internals::{BookmarkPlace, Sections, Store, StoredStream, find};
use tearline::model::{Bits, Count, Diagram, Leaf, Verdict};
use tearline::search::FLAKY;

const RED_POOL: &str = "pool tiny --fault missing-barrier --backend reference --name p";
const GREEN_POOL: &str = "pool tiny --backend reference --name p";

/// Its dump leaves the file `ran` in the folder that it is given as its user's.
const RED_RUN: &str = "run --name r --share . --setup 'echo old > f; mkdir d; ln -s f l' --dump 'cat f; : > $TEARLINE_ROOT/ran' \
    -- sh -c 'mv d e; echo new > t; sync t; mv t f'";

const RESULT: [&str; 9] =
    ["stream", "verdict", "states", "green", "red", "unjudged", "by_oracle_bit", "first_red", "segments"];

/// Judges a stream in a project of its own. Gives the report and the export.
fn exported(line: &str, status: i32) -> (Value, Vec<u8>) {
    let project = Project::new();
    let report = project.json(line, status);
    project.json(&format!("export {} out", report["name"]), 0);
    (report, fs::read(project.path("out")).expect("an export"))
}

/// An export with a section changed, and a sound checksum.
fn altered(export: &[u8], section: &str, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut sections = Sections::unpack(export, 1024).expect("an export");
    change(sections.0.entry(section.into()).or_default());
    sections.pack().expect("sections")
}

fn edited<T: Serialize + DeserializeOwned>(export: &[u8], section: &str, change: impl FnOnce(&mut T)) -> Vec<u8> {
    altered(export, section, |bytes| {
        let mut value = postcard::from_bytes(bytes).expect("a section");
        change(&mut value);
        *bytes = postcard::to_stdvec(&value).expect("a section");
    })
}

fn reheaded(export: &[u8], change: impl FnOnce(&mut Value)) -> Vec<u8> {
    altered(export, "stream", |bytes| {
        let mut heading = serde_json::from_slice(bytes).expect("JSON");
        change(&mut heading);
        *bytes = heading.to_string().into();
    })
}

/// Replaces each verdict, given its segment's index.
fn rejudged(export: &[u8], replace: impl Fn(usize, Verdict) -> Leaf) -> Vec<u8> {
    edited(export, "verdicts", |diagrams: &mut Vec<Diagram>| {
        for (at, diagram) in diagrams.iter_mut().enumerate() {
            *diagram = diagram.mapped(|leaf| leaf.verdict().map_or(leaf.clone(), |verdict| replace(at, *verdict)));
        }
    })
}

fn painted_green(export: &[u8]) -> Vec<u8> {
    rejudged(export, |_, verdict| Leaf::Judged(Verdict { bits: Bits::NONE, ..verdict }))
}

fn half(export: &[u8], parity: usize) -> Vec<u8> {
    rejudged(export, |at, verdict| if at % 2 == parity { Leaf::Judged(verdict) } else { Leaf::Open })
}

#[track_caller]
fn assert_same_result(one: &Value, other: &Value) {
    RESULT.iter().for_each(|key| assert_eq!(one[key], other[key], "{key}"));
}

#[test]
fn bookmarks_are_added_listed_and_removed_while_another_tearline_writes() {
    let project = Project::new();
    let red = project.json(RED_POOL, 1)["first_red"].clone();
    let _writer = Store::open(&project.path(".tearline")).unwrap();
    project.json("bookmark p first-red 'first thought'", 0);
    project.json("bookmark p first-red '\x1b[2Jsecond'", 0);
    project.json("bookmark p first-red", 0);
    project.json("bookmark p 0", 0);
    let both = json!([{"state": "0", "note": ""}, {"state": red, "note": "\x1b[2Jsecond"}]);
    assert_eq!(project.json("bookmark p", 0), both);
    let printed = project.run("bookmark p").stdout;
    assert!(printed.contains("[2Jsecond") && !printed.contains('\x1b'), "{printed:?}");
    assert_eq!(project.json("bookmark p 0 --remove", 0), json!([both[1]]));
    project.run("bookmark p 0 --remove").is_refusal("no bookmark on state 0");
    project.run("bookmark p 99999999999999 far").is_refusal("out of range");
}

#[test]
fn two_writers_of_bookmarks_lose_none() {
    let project = Project::new();
    project.json(GREEN_POOL, 0);
    let write = |from: u32| {
        let store = Store::read(&project.path(".tearline")).unwrap();
        let status = find(&store, "p").unwrap();
        let opened = StoredStream::new(Arc::new(store), Arc::new(status)).unwrap();
        (from..from + 10).for_each(|state| opened.bookmark(BookmarkPlace::State(state.into()), "note").unwrap());
    };
    thread::scope(|scope| [0, 10].map(|from| scope.spawn(move || write(from))).map(|it| it.join().unwrap()));
    assert_eq!(project.json("bookmark p", 0).as_array().unwrap().len(), 20);
}

#[test]
fn an_import_has_the_verdicts_and_bookmarks_of_its_export_and_can_be_passed_on() {
    let (from, to, further) = (Project::new(), Project::new(), Project::new());
    let report = from.json(RED_POOL, 1);
    from.json("bookmark p 3 theirs", 0);
    from.json("export p out", 0);
    let import = format!("import {:?}", from.path("out"));
    assert_same_result(&to.json(&import, 0)[0], &report);
    assert_eq!((&report["imported"], &to.json("ls", 0)[0]["imported"]), (&json!(false), &json!(true)));
    assert!(to.run("show p").stdout.contains("imported") && to.run("ls").stdout.contains("imported"));
    assert_eq!(to.json("show p first-red", 1), from.json("show p first-red", 1));
    assert_eq!(to.json("rejudge p first-red", 1)["agrees"], true);

    to.json("bookmark p 3 mine", 0);
    (0..2).for_each(|_| drop(to.json(&import, 0)));
    to.json("export p out", 0);
    assert_same_result(&further.json(&format!("import {:?}", to.path("out")), 0)[0], &report);
    assert_eq!(further.json("bookmark p", 0), json!([{"state": "3", "note": "mine\ntheirs"}]));
}

#[test]
fn a_block_log_and_a_bounded_search_come_back_as_they_went() {
    let project = Project::new();
    project.unpack("ext4-small");
    let judge = "--recover 'e2fsck -p -E journal_only $TEARLINE_IMAGE' --check 'e2fsck -fn $TEARLINE_IMAGE'";
    let line =
        format!("blocklog ext4-small.log --base ext4-small.base.img --tear none --max-missing 0 --name b {judge}");
    let report = project.json(&line, 0);
    assert_eq!(report["verdict"], "bounded");
    project.json("export b out", 0);
    assert_same_result(&project.json("import out --store other", 0)[0], &report);
    project.write("blank", rejudged(&fs::read(project.path("out")).unwrap(), |_, _| Leaf::Open));
    assert_eq!(project.json("import blank --store third", 0)[0]["verdict"], "incomplete");
}

#[test]
fn partial_results_add_up_and_the_gate_waits_for_all() {
    let (report, export) = exported(GREEN_POOL, 0);
    let project = Project::new();
    project.write("even", half(&export, 0));
    project.write("odd", half(&export, 1));
    let part = project.json("import even", 0);
    assert!(count(&part[0]["green"]) > Count::ZERO);
    assert_eq!(project.json("gate", 3)["verdict"], "incomplete");
    assert_same_result(&project.json("import odd", 0)[0], &report);
    assert_eq!(project.json("gate", 0)["streams"].as_array().unwrap().len(), 1);
    assert_same_result(&project.json("import odd even --store together", 0)[0], &report);
}

#[test]
fn an_import_completes_a_local_result_and_the_next_run_reuses_only_what_was_judged_here() {
    let line = "pool tiny --fault missing-barrier --backend reference --no-classes --name p";
    let (report, export) = exported(line, 1);
    let project = Project::new();
    let part = project.json(&format!("{line} --fail-fast"), 1);
    assert_ne!(part["unjudged"], "0");
    project.write("all", export);
    let merged = &project.json("import all", 0)[0];
    assert_same_result(merged, &report);
    assert_eq!(merged["imported"], true);
    let again = project.json(line, 1);
    assert_eq!(count(&again["reused"]), count(&part["green"]) + count(&part["red"]));
    assert_eq!(project.json("import all", 0)[0]["imported"], false);
}

#[test]
fn two_verdicts_for_one_state_are_an_error_that_changes_nothing() {
    let (report, export) = exported(RED_POOL, 1);
    let clash = format!("state {} has two different verdicts", report["first_red"].as_str().unwrap());
    for first in [RED_POOL, "import true"] {
        let project = Project::new();
        project.write("true", &export);
        project.write("false", painted_green(&export));
        project.write("flaky", rejudged(&export, |_, _| Leaf::Unjudged(FLAKY.into())));
        project.write("other", reheaded(&exported(GREEN_POOL, 0).1, |heading| heading["name"] = json!("q")));
        project.run("import true false").is_refusal(&clash);
        assert!(!project.path(".tearline").exists());
        project.run(first);
        let before = project.json("ls", 0);
        project.run("import other false").is_refusal(&clash);
        project.run("import flaky").is_refusal("state 0 has two different verdicts");
        assert_eq!(project.json("ls", 0), before);
    }
}

#[test]
fn an_export_painted_green_changes_no_local_run() {
    let (report, export) = exported(RED_POOL, 1);
    let project = Project::new();
    project.write("false", painted_green(&export));
    assert_eq!(project.json("import false", 0)[0]["verdict"], "green");
    assert_eq!(project.json(&format!("rejudge p {}", report["first_red"]), 1)["agrees"], false);
    let local = project.json(RED_POOL, 1);
    assert_same_result(&local, &report);
    assert_eq!((&local["reused"], &local["imported"]), (&json!("0"), &json!(false)));
    project.json("gate", 1);
}

#[test]
fn an_import_takes_a_name_from_another_stream_only_when_told_to() {
    let (project, (_, green)) = (Project::new(), exported(GREEN_POOL, 0));
    let red = project.json(RED_POOL, 1)["stream"].as_str().unwrap()[..12].to_owned();
    project.write("green", &green);
    project.write("hiding", reheaded(&green, |heading| heading["name"] = json!(red)));
    assert!(project.json("import green", 0)[0]["name"].as_str().unwrap().starts_with("p@"));
    project.json("gate", 1);
    assert_ne!(project.json("import hiding --store other", 0)[0]["name"], red);
    assert!(project.run("import green --name p").stdout.contains(&format!("It replaces {red}")));
    project.json("gate", 0);
}

#[test]
fn imported_commands_are_shown_and_run_only_with_consent_in_the_importers_folder() {
    let (project, (_, export)) = (Project::new(), exported(RED_RUN, 1));
    project.write("in", &export);
    assert!(project.run("import in").stdout.contains("--dump 'cat f; : > $TEARLINE_ROOT/ran'"));
    let stays_idle = || {
        assert_eq!(project.json("show r first-red", 1)["oracle_bits"], json!(["lost"]));
        project.run("rejudge r first-red").is_refusal("consent");
        project.run("explain r");
        assert!(!project.path("ran").exists());
    };
    stays_idle();
    project.json("extract r first-red files", 0);
    assert_eq!(fs::read(project.path("files/l")).unwrap(), b"old\n");

    project.json("allow r", 0);
    assert_eq!(project.json("rejudge r first-red", 1)["agrees"], true);
    fs::remove_file(project.path("ran")).unwrap();
    project.write("swapped", reheaded(&export, |heading| heading["commands"]["dump"] = json!("cat l")));
    project.run("import swapped").is_refusal("another judge");
    project.json("allow r --revoke", 0);
    stays_idle();
    assert_eq!(project.json("import in --allow-commands", 0)[0]["commands_allowed"], true);
    assert_eq!(project.json("rejudge r first-red", 1)["agrees"], true);
}

#[test]
fn an_export_replaces_only_an_export() {
    let project = Project::new();
    project.json(GREEN_POOL, 0);
    project.write("thesis", "years of work");
    project.run("export p thesis").is_refusal("not an export");
    assert_eq!(fs::read(project.path("thesis")).unwrap(), b"years of work");
    project.run("export p .tearline").is_refusal("not a plain file");
    project.run("export p nowhere/out").is_refusal("nowhere/out");
    (0..2).for_each(|_| drop(project.json("export p out", 0)));
}
