//! The script language, and what the built-in scripts record.

use super::{Planned, built_in, recorded};
use std::sync::Arc;
use tearline::internals::{Fault, ReferenceJudge, Script, record_script};
use tearline::model::{Conclusion, Event};
use tearline::search::Judge;

/// The purposes of each commit's writes.
fn commits(name: &str) -> Vec<Vec<String>> {
    let purpose = |event: &Event| match event {
        Event::Operation(operation) => Some(operation.purpose.clone()),
        _ => None,
    };
    let events = recorded(built_in(name), None).stream.events;
    let commits = events.split_inclusive(|event| matches!(event, Event::Mark(_)));
    commits.map(|events| events.iter().filter_map(purpose).collect()).collect()
}

#[test]
fn built_in_scripts_have_their_stated_sizes() {
    let plan = |name| Planned::script(built_in(name), None).plan;
    assert!(plan("tiny").states < 20_000u32.into());
    for (name, least) in [("first-write", 262_165u64), ("to-rollback", 51_773_558), ("full", 2_563_727_926)] {
        assert!(plan(name).states >= least.into(), "{name}");
    }
    let writes: Vec<_> = plan("full").segments.iter().map(|segment| segment.pending.len()).collect();
    assert!(writes.contains(&24) && writes.contains(&28), "{writes:?}");
}

#[test]
fn chained_scripts_share_their_first_segments() {
    let keys = |name| {
        let Planned { plan, promises } = Planned::script(built_in(name), None);
        let judge = ReferenceJudge::new(Arc::clone(&promises), true, 1);
        // The last segment has no cut, and a longer script has one there.
        let cut = &plan.segments[..plan.segments.len() - 1];
        cut.iter().map(|segment| (segment.identity, judge.context(segment))).collect::<Vec<_>>()
    };
    assert!(keys("to-rollback").starts_with(&keys("first-write")));
    assert!(keys("full").starts_with(&keys("to-rollback")));
}

#[test]
fn splits_grows_branches_and_loses_them() {
    let commits = commits("splits");
    for tree in ["inode", "extent"] {
        let writes =
            |commit: &Vec<String>, shape| commit.iter().any(|write| write.ends_with(&format!("{tree} {shape}")));
        let split = commits.iter().position(|commit| writes(commit, "branch")).unwrap();
        assert!(commits[split..].iter().any(|commit| writes(commit, "leaf") && !writes(commit, "branch")), "{tree}");
    }
}

#[test]
fn long_commits_take_several_records_each() {
    for commit in commits("long-commits") {
        assert!(commit.iter().any(|write| write.contains("journal record 2/")), "{commit:?}");
    }
}

#[test]
fn ring_wrap_goes_twice_round_both_rings() {
    let geometry = Planned::script(built_in("ring-wrap"), None).promises.geometry;
    let count = |what| commits("ring-wrap").concat().iter().filter(|write| write.contains(what)).count() as u32;
    assert!(count("dev0 root") >= 2 * geometry.roots);
    assert!(count("dev0 journal record") >= 2 * geometry.journal);
}

#[test]
fn a_bad_script_names_its_line_and_the_cause() {
    let cases = [
        ("create a\n\n# note\nwrtie a 1", 4, "unknown step \"wrtie\""),
        ("create a\r\nwrite a\r\n", 2, "expected `write FILE BYTES`"),
        ("create a\nwrite a -1", 2, "not a size"),
        ("create a\nwrite a 17M", 2, "largest file"),
        ("create a\nwrite a 1\noverwrite a 16M 1\ncommit", 3, "largest file"),
        ("create \"a", 1, "quote"),
        ("commit\npool devices=1", 2, "before every step"),
        ("pool devices=3", 1, "from 1 to 2"),
        ("commit\nwrite a 1\ncommit", 2, "no file \"a\""),
        ("create a\ndelete a\ndelete a\ncommit", 3, "no file \"a\""),
        ("create a\ncommit\ncreate a\ncommit", 3, "exists already"),
        ("commit\nrollback old", 2, "no label \"old\""),
        ("commit\nfloor old\ncommit", 2, "no label \"old\""),
        ("label old\ncreate a\nrollback old", 3, "line 2 needs a `commit`"),
        ("create a\nlabel old\ncommit", 2, "line 1 needs a `commit`"),
        ("label old\ncommit\nfloor\ncommit\nrollback old", 5, "below the floor"),
        ("pool roots=3\nlabel old\ncommit\ncommit\ncommit\nrollback old", 6, "left the root ring"),
        ("commit\ncreate a\nwrite a 1", 2, "never committed"),
        ("commit\nfloor", 2, "never committed"),
        ("unmount\ncommit", 2, "unmounted"),
        ("# nothing\n", 1, "writes nothing"),
    ];
    for (text, line, cause) in cases {
        let error = Script::parse(text).and_then(|script| record_script(&script, None)).map(drop).unwrap_err();
        assert!(error.line == line && error.problem.contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn line_ends_case_comments_and_units_do_not_change_a_recording() {
    let plain = Planned::script("pool devices=1\ncreate a\nwrite a 2048\ncommit", None);
    let dressed = Planned::script("POOL Devices=1\r\n\r\n  Create\t'a' # new\r\nWRITE a 2KiB\r\nCommit\r\n", None);
    assert_eq!(plain.plan.identity, dressed.plan.identity);
}

#[test]
fn the_pool_grows_to_hold_a_script() {
    let planned = Planned::script("pool slots=32 journal=4\ncreate a\nwrite a 1M\ncommit", None);
    assert!(planned.promises.geometry.slots > 32 && planned.promises.geometry.journal > 4);
    assert_eq!(planned.totals().conclusion(), Conclusion::Green);
}

#[test]
fn a_writer_that_cannot_read_its_own_damage_stops_with_a_note() {
    let script = "create a\nwrite a 1500\ncommit\noverwrite a 0 1\ncommit";
    let recording = recorded(script, Some(Fault::DoubledAllocation));
    assert_eq!(recording.stream.marks().count(), 1);
    assert!(recording.notes[0].to_string().contains("line 4"), "{:?}", recording.notes);
}

/// The promises come from a plain map, so green means that the writer and the map agree.
#[test]
fn seeded_random_scripts_are_green() {
    for seed in 0..12u64 {
        let mut state = seed;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) % bound
        };
        let (devices, roots, fanout, named) = (1 + below(2), 3 + below(4), 4 + below(8), 8 + below(20));
        let mut text =
            format!("pool devices={devices} roots={roots} fanout={fanout} record={named} journal=4 slots=32\n");
        let (mut exists, mut labelled) = ([false; 6], None);
        for _ in 0..40 {
            let file = below(6) as usize;
            let step = match below(11) {
                0..6 if !exists[file] => {
                    exists[file] = true;
                    format!("create f{file}")
                }
                0 | 1 => format!("write f{file} {}", below(2000)),
                2 | 3 => format!("overwrite f{file} {} {}", below(4) * 960, below(1500)),
                4 => format!("truncate f{file} {}", below(6) * 480),
                5 => {
                    exists[file] = false;
                    format!("delete f{file}")
                }
                6 => "remount".into(),
                7 => "floor\ncommit".into(),
                8 => {
                    labelled = Some(exists);
                    text += "commit\nlabel old\n";
                    continue;
                }
                _ => match labelled {
                    Some(files) => {
                        exists = files;
                        "commit\nrollback old".into()
                    }
                    None => "commit".into(),
                },
            };
            // A label is used before the floor or the ring can pass it.
            labelled = labelled.filter(|_| step.contains(" f"));
            text += &(step + "\n");
        }
        text += "unmount";
        assert_eq!(Planned::script(&text, None).totals().conclusion(), Conclusion::Green, "{text}");
    }
}
