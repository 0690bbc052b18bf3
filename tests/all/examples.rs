//! The quick suites in examples/ give the answers that their comments state.

use crate::harness::{Ended, Project, count};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use tearline::model::Count;

type Reports = BTreeMap<String, Value>;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

fn judge(project: &Project, suite: &str, status: i32) -> Reports {
    // A user's own git settings could sync more, or sign commits.
    let ended = Ended::of(project.command("suite --json").arg(suite).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    assert_eq!(ended.status, status, "{ended:?}");
    let reports: Vec<Value> = serde_json::from_str(&ended.stdout).expect("JSON");
    reports.into_iter().map(|report| (report["name"].as_str().expect("a name").into(), report)).collect()
}

fn suite(file: &str, status: i32) -> Reports {
    judge(&Project::new(), &format!("{EXAMPLES}/{file}"), status)
}

/// Judges a copy of a suite, beside the logs that it names.
fn log_suite(project: &Project, file: &str, logs: &[&str]) -> Reports {
    project.write(file, fs::read(format!("{EXAMPLES}/blocklogs/{file}")).expect("a suite"));
    std::os::unix::fs::symlink(".", project.path("logs")).expect("a link");
    logs.iter().for_each(|log| project.unpack(log));
    judge(project, file, 1)
}

/// One corrupt state settles the answer. The other answers are claims about every state.
fn answers(reports: &Reports) -> Value {
    let answer = |report: &Value| match ["corrupt", "unjudged", "lost"].map(|key| report[key] != "0") {
        [true, ..] => "corrupt",
        [_, true, _] => "incomplete",
        [.., true] => "lost only",
        _ => "green",
    };
    reports.iter().map(|(name, report)| (name.clone(), answer(report))).collect()
}

#[track_caller]
fn assert_executions(report: &Value, most: u64) {
    let executions = report["executions"].as_u64().expect("a count");
    assert!(executions <= most, "{executions} executions, most of them for {}", report["branches_most"]);
}

#[test]
fn an_insert_into_sqlite_can_be_lost_in_one_state_unless_it_syncs_extra() {
    let insert = |pragma: &str, status| {
        let judge = r#"--setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump'"#;
        let report =
            Project::new().json(&format!("run {judge} -- sqlite3 db '{pragma}insert into t values (1)'"), status);
        json!(["verdict", "red", "lost", "unjudged"].map(|key| &report[key]))
    };
    assert_eq!(insert("", 1), json!(["red", "1", "1", "0"]));
    assert_eq!(insert("pragma synchronous=extra; ", 0), json!(["green", "0", "0", "0"]));
}

#[test]
fn sqlite_is_as_safe_as_each_setting_promises() {
    let expected = json!({
        "journal-off": "corrupt", "journal-normal": "corrupt", "journal-full": "lost only", "journal-extra": "green",
        "wal-off": "corrupt", "wal-normal": "lost only", "wal-full": "green",
    });
    let reports = suite("sqlite.toml", 1);
    assert_eq!(answers(&reports), expected);
    // It stops before it comes to a state that has a journal, which says nothing of what the dump reads.
    assert!(!reports["journal-off"]["notes"].to_string().contains("read by no judge"));
}

#[test]
fn large_sqlite_transactions_take_few_executions() {
    let reports = suite("sqlite-large.toml", 0);
    assert_eq!(answers(&reports), json!({"twenty-rows": "green", "ten-rows-wal": "green"}));
    assert!(count(&reports["twenty-rows"]["states"]) > Count::from(10u32).pow(25));
    assert_executions(&reports["twenty-rows"], 300);
    assert_executions(&reports["ten-rows-wal"], 3000);
}

#[test]
fn a_replaced_file_is_safe_only_if_it_is_synced() {
    assert_eq!(answers(&suite("sed.toml", 1)), json!({"sed-in-place": "corrupt", "sed-synced": "green"}));
}

#[test]
fn gdbm_can_be_corrupted_and_its_mapping_is_recorded() {
    let reports = suite("gdbm.toml", 1);
    assert_eq!(answers(&reports)["gdbm-no-mmap"], "corrupt");
    let mapped = &reports["gdbm-mmap"];
    assert!(mapped["notes"].to_string().contains("mapping") && mapped["unjudged"] == "0", "{mapped}");
    assert!(count(&mapped["states"]) > 2u32.into(), "{mapped}");
}

#[test]
fn git_can_be_corrupted_unless_it_syncs_all() {
    assert_eq!(answers(&suite("git.toml", 1)), json!({"git-default": "corrupt", "git-fsync-all": "lost only"}));
}

#[test]
fn redis_keeps_an_answered_write_only_if_it_always_syncs() {
    let expected = json!({
        "redis-always": "green", "redis-everysec": "lost only", "redis-no": "lost only", "redis-unrepaired": "corrupt",
    });
    assert_eq!(answers(&suite("redis/tearline.toml", 1)), expected);
}

#[test]
fn ext4_needs_its_journal() {
    let reports = log_suite(&Project::new(), "ext4.toml", &["ext4-small", "ext4-busy", "ext4-nojournal"]);
    let counts = |name: &str| json!(["states", "green", "red"].map(|key| &reports[name][key]));
    assert_eq!(counts("ext4-small"), json!(["70", "70", "0"]));
    assert_eq!(counts("ext4-busy"), json!(["71303177", "71303177", "0"]));
    assert_eq!(counts("ext4-nojournal"), json!(["48", "7", "41"]));
    assert_executions(&reports["ext4-busy"], 100);
}

#[test]
fn ext4_is_green_when_every_page_can_tear() {
    let project = Project::new();
    project.unpack("ext4-busy");
    let judge = "--recover 'e2fsck -p -E journal_only $TEARLINE_IMAGE' --check 'e2fsck -fn $TEARLINE_IMAGE'";
    assert_executions(&project.json(&format!("blocklog ext4-busy.log --base ext4-busy.base.img {judge}"), 0), 200);
}

#[test]
fn qcow2_only_leaks_unless_it_never_flushes_and_the_shader_agrees_on_every_state() {
    let (project, logs) = (Project::new(), ["qcow2-writeback", "qcow2-unsafe", "qcow2-512", "qcow2-2m"]);
    let reports = log_suite(&project, "qcow2.toml", &logs);
    assert_eq!(reports["qcow2-writeback"]["by_status"], json!({"0": "16", "3": "10"}));
    assert_eq!(reports["qcow2-unsafe"]["by_status"], json!({"0": "34436", "3": "158597", "2": "69111"}));
    logs.iter().for_each(|log| crate::shader::assert_same_statuses(&project, log, &format!("{log}-shader")));
}

#[test]
fn leveldb_is_judged_completely_and_needs_its_names_in_order() {
    let project = Project::new();
    project.write("tearline.toml", fs::read(format!("{EXAMPLES}/leveldb/tearline.toml")).unwrap());
    let mut build = std::process::Command::new("c++");
    build.args(["-o", "store", &format!("{EXAMPLES}/leveldb/store.cc"), "-lleveldb"]).current_dir(project.path(""));
    assert!(build.status().unwrap().success());
    let reports = judge(&project, "tearline.toml", 1);
    assert_eq!(answers(&reports), json!({"leveldb-posix": "corrupt", "leveldb-ordered": "green"}));
    assert_eq!(reports["leveldb-posix"]["unjudged"], "0");
}
