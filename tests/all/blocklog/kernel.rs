//! What real devices and loggers do: discards that keep their bytes, uncounted entries, and marks that are logged early.

use super::{DISCARD, Log};
use crate::harness::Project;
use serde_json::{Value, json};

const SHOW: &str = "'head -c1 $TEARLINE_IMAGE'";

fn saved(log: &[u8]) -> Project {
    let project = Project::new();
    project.write("log", log);
    project.write("base", [b'.'; 3 * 4096]);
    project
}

#[track_caller]
fn judge(project: &Project, options: &str, status: i32) -> Value {
    project.json(&format!("blocklog log --base base --name log {options}"), status)
}

#[test]
fn a_discarded_range_may_keep_its_bytes_until_it_is_written_again() {
    let discarded = || Log::new(4096).header([0, 2, DISCARD, 0], "").flush();
    // The third block says that the first two are clean.
    let check = "--check '! grep -aq v $TEARLINE_IMAGE || ! grep -aqF . $TEARLINE_IMAGE'";
    let trusting = saved(&discarded().write(2, b'v', 0).flush().bytes());
    let rewritten = saved(&discarded().write(0, b'x', 0).write(1, 0, 0).flush().write(2, b'v', 0).flush().bytes());
    // A torn third block has dots too, so whole blocks land here.
    for (tear, status) in [("none", 0), ("half", 0), ("sectors", 1), ("pages", 1)] {
        judge(&trusting, &format!("{check} --sector 4096 --tear {tear}"), status);
        judge(&rewritten, &format!("{check} --sector 4096 --tear {tear}"), 0);
    }
    let explained = trusting.json("explain log", 1);
    assert_eq!(json!([explained["findings"][0]["cause"], explained["advice"]]), json!(["discard", []]));
}

#[test]
fn each_page_of_each_write_lands_or_tears_on_its_own() {
    let mut log = Log::new(4096).header([0, 2, 0, 0], "");
    log.body.extend([b'a'; 2 * 4096]);
    let report = judge(&saved(&log.write(0, b'b', 0).bytes()), &format!("--check {SHOW}"), 0);
    assert_eq!(json!([report["tear"], report["states"]]), json!(["pages", "64"]));
}

#[test]
fn entries_past_the_count_are_an_error_until_it_is_said_how_many_to_read() {
    let log = Log { entries: 2, ..Log::new(512).write(0, b'a', 0).flush().write(0, b'X', 0).flush() };
    let (project, check) = (saved(&log.bytes()), format!("--check {SHOW}"));
    project.run(&format!("blocklog log --base base {check}")).is_refusal("count of entries is 2, and 2 more follow");
    let states = |entries: &str| judge(&project, &format!("{check} --entries {entries}"), 0)["states"].clone();
    assert_eq!(["2", "3", "all", "ALL"].map(states), ["2", "3", "3", "3"]);
    project.run(&format!("blocklog log --base base {check} --entries 5")).is_refusal("it ends in entry 5 of 5");
    for entries in ["4", "'all'"] {
        project.write("tearline.toml", format!("[[stream]]\nname = 's'\nblocklog = 'log'\nbase = 'base'\nentries = {entries}\nno-marks = true\ncheck = {SHOW}"));
        assert_eq!(project.json("suite", 0)[0]["states"], "3");
    }
}

#[test]
fn the_kernels_last_mark_ends_a_log_and_promises_nothing() {
    let ended = Log::new(512).write(0, b'a', 0).mark("dm-log-writes-end");
    let project = saved(&Log { entries: 2, ..ended.write(0, b'X', 0).flush() }.bytes());
    for entries in ["", "--entries all"] {
        assert_eq!(judge(&project, &format!("--dump {SHOW} {entries}"), 0)["states"], "2");
    }
}

#[test]
fn a_mark_that_may_have_overtaken_its_write_leaves_the_old_state_unjudged() {
    let early = saved(&Log::new(512).mark("saved").write(0, b'a', 0).flush().bytes());
    let dump = format!("--dump {SHOW}");
    let report = judge(&early, &dump, 3);
    assert_eq!(json!([report["red"], report["unjudged"]]), json!(["0", "1"]));
    assert!(report["unjudged_by_reason"].to_string().contains(r#"cannot tell whether the mark \"saved\""#), "{report}");
    assert_eq!(early.json("rejudge log 0", 3)["verdict"], "unjudged");
    judge(&early, &format!("{dump} --no-marks"), 0);
    judge(&early, &format!("{dump} --allow lost"), 0);
    for (entries_before, status) in [(0, 0), (2, 1), (3, 0)] {
        early.write("marks", format!("{entries_before} saved\n"));
        judge(&early, &format!("{dump} --marks marks"), status);
    }
    // A flush follows the mark at once, or the writes before the flush change nothing that the dump shows.
    let sure = [Log::new(512).mark("start").flush(), Log::new(512).mark("start").write(1, b'j', 0).flush()];
    for log in sure {
        judge(&saved(&log.write(0, b'a', 0).flush().mark("saved").bytes()), &dump, 0);
    }
}
