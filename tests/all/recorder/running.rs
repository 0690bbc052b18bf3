//! The working folder, marks, ignored paths and errors.

use super::*;
use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use tearline::model::{Body, Digest};

fn ignoring(globs: &[&str], program: Program) -> Program {
    Program { ignore: globs.iter().map(|&glob| glob.into()).collect(), ..program }
}

#[test]
fn the_base_is_a_copy_of_the_folder_after_the_setup() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("a"), "old").unwrap();
    fs::set_permissions(at("a"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::hard_link(at("a"), at("twin")).unwrap();
    symlink("a", at("link")).unwrap();
    fs::write(folder.path().join(OsStr::from_bytes(b"\xff")), "").unwrap();
    fs::File::create(at("sparse")).unwrap().write_all_at(b"end", 1 << 36).unwrap();
    fs::create_dir(at("store")).unwrap();
    let script = shell("mkfifo fifo; printf set > up", "printf new > link; rm \"$(printf '\\377')\"");
    let recording = record(&Program { dir: Some(folder.path().into()), store: at("store"), ..script });

    assert_story(&recording, "truncate a to 0; write a 0+3; unlink \u{fffd}");
    let base = Image::new(recording.stream.base.clone());
    let names: Vec<_> = base.entries(FileId::ROOT).keys().map(|name| &name[..]).collect();
    assert_eq!(names, [&b"a"[..], b"link", b"sparse", b"twin", b"up", b"\xff"]);
    assert_eq!(base.inode(find(&base, "a").unwrap()).permissions, 0o640);
    assert!(matches!(&base.inode(find(&base, "link").unwrap()).body, Body::Symlink(target) if target == "a"));
    assert_eq!(base.contents(find(&base, "sparse").unwrap()).unwrap().size(), (1 << 36) + 3);
    assert_eq!([text(&base, "twin"), text(&end(&recording.stream), "twin")], ["old", "new"]);
    assert_eq!(fs::read(at("a")).unwrap(), b"old");
    assert!(!at("up").exists());
}

#[test]
fn identical_runs_give_identical_streams() {
    let script = shell("mkdir d; seq 3 | split -l1 - d/", "echo a > d/x; mv d e; cat e/* > all; sync all; pwd");
    assert_eq!(Digest::of(&record(&script).stream), Digest::of(&record(&script).stream));
}

#[test]
fn a_line_is_a_mark_where_it_is_completed() {
    let script = "printf on; mkdir a; echo e; echo noise >&2; mkdir b; echo $PAGER > /dev/stdout; cat; printf half";
    let recording = record(&shell("", script));
    assert_story(&recording, "mkdir a; mark one; mkdir b; mark cat; mark half");
}

#[test]
fn buffered_output_comes_a_line_at_a_time() {
    let recording = record_c("", r#"puts("one"); mkdir("a", 0755); puts("two");"#);
    assert_story(&recording, "mark one; mkdir a; mark two");
}

#[test]
fn a_pattern_narrows_the_marks_however_much_is_printed() {
    let recording = record(&Program { mark: Some("^50000$".into()), ..shell("", "seq 60000; mkdir a") });
    assert_story(&recording, "mark 50000; mkdir a");
}

#[test]
fn several_marks_in_one_write_are_noted() {
    let recording = record(&shell("printf 'a\\nb\\n' > lines", "mkdir d; cat lines"));
    assert_story(&recording, "mkdir d; mark a; mark b");
    assert_note(&recording, &["several marks"]);
}

#[test]
fn processes_left_behind_get_a_grace_period_and_are_then_named() {
    let script = "mkdir a; setsid sleep 600 & (while kill -0 $$; do sleep 0.05; done; mkdir b) 2>/dev/null &";
    let recording = record(&shell("", script));
    assert_eq!(story(&recording.stream), ["mkdir a", "mark exit", "mkdir b"]);
    assert_note(&recording, &["ended", "sleep"]);
}

#[test]
fn ignored_paths_keep_their_base_contents() {
    let script = "echo new > d/db-shm; mkdir -p cache/x; echo y > cache/x/y; rm d/old.log; echo z > old.log";
    let setup = "mkdir d; printf old > d/db-shm; touch d/old.log";
    let recording = record(&ignoring(&["*-shm", "cache/", "d/*.log"], shell(setup, script)));
    assert_story(&recording, "create old.log; write old.log 0+2");
    assert_eq!(text(&end(&recording.stream), "d/db-shm"), "old");
    assert_note(&recording, &["cache, d/db-shm, d/old.log"]);
}

#[test]
fn files_that_leave_an_ignored_path_come_with_their_data() {
    let script = "printf 1 > a.tmp; mv a.tmp a; printf 22 > b.tmp; sync b.tmp; ln b.tmp b; printf 3 >> b.tmp
        mkdir d.tmp; printf 4 > d.tmp/c; mv d.tmp d; mv a gone.tmp";
    let recording = record(&ignoring(&["*.tmp"], shell("", script)));
    assert_story(
        &recording,
        "write a 0+1; rename a.tmp -> a; link b; write b 2+1; write d/c 0+1; create d/c; rename d.tmp -> d;
         rename a -> gone.tmp",
    );
    let image = end(&recording.stream);
    assert_eq!([text(&image, "b"), text(&image, "d/c")], ["223", "4"]);
    assert_eq!(image.entries(FileId::ROOT).len(), 2);
}

#[test]
fn writes_outside_the_folder_are_noted() {
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let script = shell("", "echo x > $TEARLINE_ROOT/log; echo y > /dev/null; mkdir a");
    let recording = record(&Program { root: outside.path().into(), ..script });
    assert_story(&recording, "mkdir a");
    assert_note(&recording, &["outside", outside.path().join("log").to_str().unwrap()]);
}

#[test]
fn a_change_that_was_not_recorded_is_an_error_that_names_the_file() {
    // What the set-up leaves running is not traced.
    let setup = "printf old > victim; mkfifo go done; (read _ < go; printf odd 1<> victim; echo > done) &";
    let message = failure(&shell(setup, "mkdir a; echo > go; read _ < done"));
    assert!(message.contains("victim differs from the recording at byte 1"), "{message}");
}

#[test]
fn each_way_to_fail_names_its_cause() {
    let fine = || shell("", "mkdir a");
    let cases = [
        (program("", &["no-such-program"]), "no-such-program"),
        (program("", &["./no/such"]), "no/such"),
        (program("", &[]), "no program"),
        (shell("", "mkdir a; echo out of luck >&2; exit 7"), "exits 7:\nout of luck"),
        (shell("", "mkdir a; kill -9 $$"), "signal 9"),
        (shell("echo unready; exit 3", "mkdir a"), "exits 3:\nunready"),
        (shell("touch a", "cat a; sync"), "working folder"),
        (Program { dir: Some("/no/folder".into()), ..fine() }, "/no/folder"),
        (Program { dir: Some("/dev/null".into()), ..fine() }, "/dev/null"),
        (Program { mark: Some("(".into()), ..fine() }, "--mark"),
        (ignoring(&["[a"], fine()), "--ignore"),
    ];
    for (program, cause) in cases {
        let message = failure(&program);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_recording_can_be_stopped() {
    let asked = Cell::new(0);
    let stopped = || asked.replace(asked.get() + 1) > 10;
    let error = record_program(&shell("", "while sleep 600; do :; done"), &stopped).unwrap_err();
    assert_eq!(error.to_string(), "stopped");
}
