//! The times that a program is shown for files.

use super::*;
use crate::harness::Project;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

fn age(path: &Path, days: u32) {
    let time = SystemTime::now() - Duration::from_secs(86_400) * days;
    File::create(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn an_update_of_an_older_file_is_made_judged_and_replayed() {
    let project = Project::new();
    let line = "run --name update --setup 'echo old > dst; touch -d 2020-01-01 dst; echo new > src; echo 0 > n' \
        --check 'cat n; grep -qx -e old -e new dst' -- sh -c 'cp -u src dst; echo 1 >> n'";
    project.json(line, 1);
    assert_eq!(project.json("replay update", 0)["same"], true);
}

#[test]
fn files_keep_their_order_and_ages_and_two_set_ups_give_one_id() {
    let setup = "echo 1 > b; echo 2 > c; echo 3 > a; cp -p a twin; touch -d '10 days ago' old; touch -d '1 hour' next";
    let script = "ls -1t next a b c old; [ a -nt twin -o a -ot twin ] || echo twins
        for f in old next; do echo $(($(date +%s) - $(stat -c %Y $f))); done";
    let [one, other] = [(); 2].map(|()| play(&stage(&program(setup, &["sh", "-c", script])), &Schedule::default()));
    assert_eq!(one.stdout.text, "next\na\nc\nb\nold\ntwins\n864000\n-3600\n");
    assert_eq!(one.id, other.id);
}

#[test]
fn a_copied_folder_keeps_its_ages_which_are_in_the_id() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("logs")).unwrap();
    age(&folder.path().join("logs/new"), 1);
    let find = Program { dir: Some(folder.path().into()), ..program("", &["find", "logs", "-mtime", "+7"]) };
    let [old, young] = [10, 5].map(|days| {
        age(&folder.path().join("logs/old"), days);
        play(&stage(&find), &Schedule::default())
    });
    assert_eq!((old.stdout.text.as_str(), young.stdout.text.as_str()), ("logs/old\n", ""));
    assert_ne!(old.id, young.id);
}

#[test]
fn the_time_of_an_outside_file_is_in_the_id() {
    let folder = tempfile::tempdir().unwrap();
    let script = "[ $TEARLINE_ROOT/src -nt $TEARLINE_ROOT/obj ]";
    let stage = stage(&Program { root: folder.path().into(), ..program("", &["sh", "-c", script]) });
    age(&folder.path().join("obj"), 2);
    let [stale, fresh] = [1, 3].map(|days| {
        age(&folder.path().join("src"), days);
        play(&stage, &Schedule::default())
    });
    assert!(stale.passed() && !fresh.passed() && stale.id != fresh.id);
}

#[test]
fn a_program_that_reads_the_date_beside_copied_files_is_noted() {
    let project = crate::harness::Project::new();
    project.write("in/lease", "1800000000");
    let notes = |dir, script| {
        project.json(&format!("run {dir} --check 'cat f; true' -- sh -c '{script}'"), 0)["notes"].to_string()
    };
    let noted = notes("--dir in", "date > f");
    assert!(noted.contains("2033") && noted.contains("asked for the date: date."), "{noted}");
    assert_eq!(
        [notes("", "date > f"), notes("--dir in", "echo > f"), notes("--dir in --free-running", "date > f")],
        ["[]"; 3]
    );
}
