//! A store that is damaged, or that changes while it is read.

use crate::harness::Project;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};
use tearline::internals::{Store, find, list};
use tearline::model::Conclusion;

type Files = BTreeMap<String, Vec<u8>>;

fn files(folder: &Path) -> Files {
    let paths = fs::read_dir(folder).expect("a folder").flatten().filter(|entry| entry.path().is_file());
    paths.map(|it| (it.file_name().to_string_lossy().into(), fs::read(it.path()).expect("a file"))).collect()
}

/// Enters the stream `p` of one store in another, under a name.
fn copy(from: &Store, to: &Store, name: &str) {
    let mut status = find(from, "p").expect("a stream");
    status.entry.name = name.into();
    let recording = from.recording(status.entry.recording).expect("a recording");
    to.admit(status.entry.clone(), status.outlines.clone(), &recording, false).expect("a write");
    let diagrams: Vec<_> = status.outlines.iter().flat_map(|it| from.diagram(it).expect("verdicts")).collect();
    let outputs = Vec::new();
    to.save(&status, diagrams.iter().enumerate().map(|(at, diagram)| (at, diagram, &outputs))).expect("a write");
}

/// A store in which `p` was green and is red: as a kill leaves it, with the red in the log, and once closed.
fn green_then_red(project: &Project) -> [Files; 2] {
    project.json("pool tiny --backend reference --name p", 0);
    project.json("pool tiny --backend reference --name p --fault early-mark --store red", 1);
    let store = Store::open(&project.path(".tearline")).expect("a store");
    copy(&Store::read(&project.path("red")).expect("a store"), &store, "p");
    let killed = files(&project.path(".tearline"));
    drop(store);
    [killed, files(&project.path(".tearline"))]
}

fn restore(project: &Project, files: &Files) {
    fs::remove_dir_all(project.path(".tearline")).expect("a folder");
    files.iter().for_each(|(name, bytes)| project.write(&format!(".tearline/{name}"), bytes));
}

#[test]
fn no_damage_to_any_file_brings_an_older_green_back() {
    let project = Project::new();
    let gate = || Some(tearline::internals::gate(&project.path(".tearline")).ok()?.verdict);
    for sound in green_then_red(&project) {
        restore(&project, &sound);
        assert_eq!(gate(), Some(Conclusion::Red));
        for (name, bytes) in sound.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            let places = (0..12).map(|part| bytes.len() * part / 12).chain([bytes.len() - 1]);
            let flipped = |at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
            let mut reported = false;
            for damaged in places.flat_map(|at| [Some(bytes[..at].to_vec()), Some(flipped(at))]).chain([None]) {
                let mut files = sound.clone();
                files.remove(name);
                files.extend(damaged.map(|bytes| (name.clone(), bytes)));
                restore(&project, &files);
                let verdict = gate();
                assert!(matches!(verdict, None | Some(Conclusion::Red)), "{name} gives {verdict:?}");
                reported |= verdict.is_none();
            }
            let holds_results = !["IDENTITY", "LOG", "OPTIONS"].iter().any(|start| name.starts_with(start));
            assert_eq!(reported, holds_results, "{name}");
        }
    }
}

#[test]
fn a_lost_log_or_current_file_is_reported_and_a_writer_leaves_the_rest_alone() {
    let project = Project::new();
    let [killed, _] = green_then_red(&project);
    for lost in [".log", "CURRENT"] {
        let mut damaged = killed.clone();
        damaged.retain(|name, _| !name.ends_with(lost));
        restore(&project, &damaged);
        ["gate", "ls", "show p", "pool tiny --backend reference"]
            .iter()
            .for_each(|it| project.run(it).is_refusal("damaged"));
        assert!(files(&project.path(".tearline")) == damaged);
    }
}

#[test]
fn a_reader_sees_every_finished_write_while_a_writer_flushes_and_compacts() {
    const STREAMS: usize = 40;
    let project = Project::new();
    project.json("pool tiny --backend reference --name p", 0);
    project.json("pool tiny --backend reference --name p --store source", 0);
    let (path, written) = (project.path(".tearline"), AtomicUsize::new(1));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let source = Store::read(&project.path("source")).unwrap();
            for number in 1..STREAMS {
                let store = Store::open(&path).unwrap();
                copy(&source, &store, &number.to_string());
                written.fetch_add(1, Ordering::SeqCst);
            }
        });
        while !writer.is_finished() {
            let least = written.load(Ordering::SeqCst);
            let listed = list(&Store::read(&path).unwrap()).unwrap();
            assert!(listed.len() >= least && listed.iter().all(|it| it.status.entry.conclusion() == Conclusion::Green));
        }
    });
    assert!(files(&path).keys().filter(|name| name.ends_with(".sst")).count() < STREAMS);
}

#[test]
fn a_store_of_a_later_format_is_refused_by_name() {
    let project = Project::new();
    project.json("pool tiny --backend reference", 0);
    rocksdb::DB::open_default(project.path(".tearline")).unwrap().put("format", "3").unwrap();
    ["gate", "pool tiny --backend reference"].iter().for_each(|line| project.run(line).is_refusal("it has format 3"));
}

#[test]
fn a_store_without_its_current_file_and_its_seal_is_not_taken_for_an_empty_one() {
    let project = Project::new();
    project.json("pool tiny --fault missing-barrier --backend reference", 1);
    for lost in ["CURRENT", "SEAL"] {
        fs::remove_file(project.path(".tearline").join(lost)).unwrap();
    }
    for line in ["ls", "pool tiny --backend reference", "pool tiny --backend reference", "gate"] {
        project.run(line).is_refusal("CURRENT is damaged or missing");
    }
}

#[test]
fn doctor_finds_damage_in_a_table() {
    let project = Project::new();
    // Random bytes do not compress, so the middle of the one table is the recording.
    project.json(
        "run --free-running --setup 'head -c 900000 /dev/urandom > big' --check 'cat f; true' -- sh -c 'echo > f'",
        0,
    );
    project.json("doctor", 0);
    let (name, mut table) = files(&project.path(".tearline")).into_iter().find(|it| it.0.ends_with(".sst")).unwrap();
    table[450_000] ^= 1;
    project.write(&format!(".tearline/{name}"), table);
    assert!(project.json("doctor", 2)["checks"][3]["detail"].as_str().unwrap().contains(&name));
}

#[test]
fn damage_is_told_by_the_name_of_its_file_and_no_other_path() {
    let project = Project::new();
    let [_, sound] = green_then_red(&project);
    let named = |part: &str| sound.keys().find(|name| name.contains(part)).unwrap();
    let (manifest, table) = (named("MANIFEST"), named(".sst"));
    // A reader opens a store whose manifest is torn through a temporary view.
    let torn = [&sound[manifest][..], &[1, 2, 3, 4, 1, 0, 1, 0]].concat();
    for (lost, contents) in [(manifest, &sound[manifest]), (table, &torn)] {
        restore(&project, &sound);
        project.write(&format!(".tearline/{manifest}"), contents);
        fs::remove_file(project.path(".tearline").join(lost)).unwrap();
        let ended = project.run("gate");
        ended.is_refusal(&format!("it is damaged ({lost} is missing)"));
        assert!(!ended.stderr.contains('/'), "{ended:?}");
    }
}

#[test]
fn a_plain_file_or_another_folder_is_no_empty_store() {
    let project = Project::new();
    project.write("notes", "");
    for line in ["gate --store notes", "ls --store notes", "gate --store .", "pool tiny --name p --store notes"] {
        project.run(line).is_refusal("not a tearline store");
    }
}
