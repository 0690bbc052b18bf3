//! Real programs.

use super::*;

/// The events without those that repeat the kind and the file of the one before.
fn outline(recording: &Recording) -> Vec<String> {
    let brief = |line: &String| line.split(' ').take(2).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = story(&recording.stream).iter().map(brief).collect();
    lines.dedup();
    lines
}

#[test]
fn sqlite_syncs_the_unlink_of_its_journal_only_under_extra() {
    let insert = |level: &str| {
        let sql = format!("pragma synchronous={level}; insert into t values (1)");
        outline(&record(&program("sqlite3 db 'create table t(v)'", &["sqlite3", "db", &sql]))).join("; ")
    };
    let commit = "create db-journal; write db-journal; datasync db-journal; datasync .; write db-journal; \
                  datasync db-journal; write db; datasync db; unlink db-journal";
    assert_eq!(insert("full"), format!("{commit}; mark exit"));
    assert_eq!(insert("extra"), format!("{commit}; datasync .; mark exit"));
}

#[test]
fn the_index_of_a_write_ahead_log_can_be_ignored() {
    let setup = "sqlite3 db 'pragma journal_mode=wal' 'create table t(v)'";
    let insert = program(setup, &["sqlite3", "db", "insert into t values (1)", "select 'done'"]);
    let mentions_index = |program| outline(&record(program)).iter().any(|line| line.contains("db-shm"));
    let ignoring = Program { ignore: vec!["*-shm".into()], ..insert.clone() };
    assert_eq!((mentions_index(&insert), mentions_index(&ignoring)), (true, false));
    let outline = outline(&record(&ignoring)).join("; ");
    assert!(outline.contains("write db-wal; datasync db-wal; mark done"), "{outline}");
}

#[test]
fn sed_renames_a_file_that_it_never_syncs() {
    let recording = record(&program("echo old > a; chmod 644 a", &["sed", "-i", "s/old/new/", "a"]));
    let story = story(&recording.stream);
    let name = story[0].strip_prefix("create ").unwrap();
    assert_story(&recording, &format!("create {name}; give {name} mode 644; write {name} 0+4; rename {name} -> a"));
    assert_eq!(text(&end(&recording.stream), "a"), "new\n");
}

#[test]
fn gdbm_writes_through_its_mapping() {
    let recording =
        record(&program("gdbmtool -n db store k short", &["gdbmtool", "db", "store", "k", "a-longer-value"]));
    assert_note(&recording, &["mapping", "db"]);
    let image = end(&recording.stream);
    let contents = image.contents(find(&image, "db").unwrap()).unwrap();
    assert!(contents.read(0..contents.size()).windows(14).any(|bytes| bytes == b"a-longer-value"));
}

#[test]
fn git_commits_through_its_children() {
    let setup = "git init -q -b main; git config user.name A; git config user.email a@example.com; echo one > a";
    let recording = record(&shell(setup, "git add a && git commit -qm first && git rev-parse HEAD"));
    let commit = String::from_utf8_lossy(recording.stream.marks().next().unwrap()).into_owned();
    let image = end(&recording.stream);
    assert_eq!(text(&image, ".git/refs/heads/main").trim(), commit);
    assert!(find(&image, &format!(".git/objects/{}/{}", &commit[..2], &commit[2..])).is_some());
}

#[test]
fn coreutils_copy_move_and_sync() {
    let recording = record(&shell("echo text > a", "cp a b; cat a > c; sync c; mv c b; sync .; sync -f b"));
    assert_story(
        &recording,
        "create b; write b 0+5; create c; write c 0+5; sync c; rename c -> b; sync .; sync everything",
    );
}

#[test]
fn python_prints_its_marks_in_place() {
    let script = "import os, shutil\nshutil.copyfile('a', 'b')\nprint('copied')\nos.replace('b', 'a')";
    let recording = record(&program("echo text > a", &["/usr/bin/python3", "-IBS", "-c", script]));
    assert_story(&recording, "create b; write b 0+5; mark copied; rename b -> a");
}
