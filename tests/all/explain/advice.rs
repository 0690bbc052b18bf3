//! The barriers that are advised, and the faults that none can help.

use super::{OLD_FILE, each, explain, list, sed, verbs};
use crate::harness::Project;
use serde_json::{Value, json};

/// Each piece of advice as its target and the verbs that it goes between.
fn places(explanation: &Value) -> Value {
    let columns = ["/target", "/after/what", "/before/what"].map(|pointer| verbs(&explanation["advice"], pointer));
    (0..list(&explanation["advice"]).len()).map(|at| json!(columns.each_ref().map(|column| &column[at]))).collect()
}

#[test]
fn sed_needs_its_temporary_file_synced_before_the_rename_and_then_its_directory() {
    for options in ["", "--tear sectors", "--tear none", "--model ordered"] {
        let explanation = explain(&sed(options), "sed");
        let expected = json!([["file", "write", "rename"], ["directory", "rename", "mark"]]);
        assert_eq!(places(&explanation), expected, "{options}");
        assert!(explanation["advice"][0]["path"].as_str().is_some_and(|path| path.starts_with("sed")));
        assert_eq!(each(&explanation["findings"], "/advice"), json!([[0], [1]]));
        assert_eq!(each(&explanation["findings"], "/gone"), json!([true, true]));
        assert_eq!(explanation["proof"]["verdict"], "green");
    }
}

#[test]
fn of_names_that_land_in_order_only_the_first_to_be_lost_is_blamed() {
    let project = Project::new();
    let program = "mkdir sub; echo new > tmp; sync; mv tmp file; : > sub/a; : > sub/b";
    project.json(&format!("run --name chain --model ordered {OLD_FILE} -- sh -c '{program}'"), 1);
    let explanation = explain(&project, "chain");
    assert_eq!(each(&explanation["findings"][0]["missing"], "/what"), json!(["rename tmp -> file"]));
    assert_eq!(each(&explanation["advice"], "/path"), json!(["."]));
    assert_eq!(places(&explanation), json!([["directory", "rename", "mark"]]));
}

#[test]
fn sqlite_full_needs_the_directory_sync_that_extra_has() {
    let project = Project::new();
    let insert = |sync: &str, status| {
        let judge = r#"--setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump'"#;
        let program = format!("sqlite3 db 'pragma synchronous={sync}; insert into t values (1)'");
        project.json(&format!("run --name {sync} {judge} -- {program}"), status)
    };
    let (_, extra) = (insert("full", 1), insert("extra", 0));
    let explanation = explain(&project, "full");
    assert_eq!(places(&explanation), json!([["directory", "unlink", "mark"]]));
    assert_eq!(explanation["advice"][0]["after"]["what"], "unlink db-journal");
    assert_eq!(
        [&explanation["proof"]["verdict"], &explanation["proof"]["states"]],
        [&json!("green"), &extra["states"]]
    );
}

/// The shape of redb 4.1.0's fault. The page that is written after the growth need not be durable.
#[test]
fn a_header_that_counts_on_a_larger_file_needs_a_sync_after_the_growth() {
    let project = Project::new();
    let judge = "--setup 'printf 1000 > db; truncate -s 1000 db' --check 'test $(stat -c %s db) -ge $(head -c 4 db)'";
    let put = |text: &str, at: u32| format!("printf {text} | dd of=db bs=4 seek={at} conv=notrunc status=none");
    let program = format!("truncate -s 9000 db; {}; {}; sync db", put("page", 200), put("9000", 0));
    project.json(&format!("run --name grow {judge} -- sh -c '{program}'"), 1);
    let explanation = explain(&project, "grow");
    assert_eq!(each(&explanation["advice"], "/after/what"), json!(["truncate db to 9000"]));
    assert_eq!(each(&explanation["advice"], "/before/what"), json!(["write db 0+4"]));
    assert_eq!(explanation["proof"]["verdict"], "green");
}

#[test]
fn a_c_program_is_green_with_a_barrier_after_each_line_that_is_named() {
    let project = Project::new();
    let judge = |lines: &[String], status| {
        project.write("save.c", lines.join("\n"));
        project.compile("-g -o save save.c");
        project.json(&format!("run --name save {OLD_FILE} -- ./save"), status)
    };
    let source: Vec<_> = include_str!("save.c").lines().map(String::from).collect();
    let place = |text: &str| format!("save.c:{}", source.iter().position(|it| it.contains(text)).expect("a line") + 1);
    judge(&source, 1);
    let explanation = explain(&project, "save");
    let advice = &explanation["advice"];
    assert_eq!(each(advice, "/after/site/place"), json!([place("&version"), place("rename(")]), "{explanation:#}");
    assert_eq!(each(advice, "/before/site/place"), json!([place("rename("), place("dprintf(")]));
    assert_eq!(each(advice, "/repeats/1/path"), json!(["tmp", "."]));
    assert!(project.run("explain save").stdout.contains("|         write(file, &version, 1);"));

    let with = |advice: &[Value]| {
        let mut lines = source.clone();
        for advice in advice {
            let line =
                advice["after"]["site"]["place"].as_str().and_then(|it| it.strip_prefix("save.c:")?.parse().ok());
            let line: usize = line.expect("a line");
            lines[line - 1] += &format!(" fsync({});", advice["target"].as_str().expect("a target"));
        }
        lines
    };
    assert_eq!(judge(&with(list(advice)), 0)["states"], explanation["proof"]["states"]);
    for alone in list(advice).chunks(1) {
        judge(&with(alone), 1);
    }
}

#[test]
fn the_pool_is_given_back_the_barrier_that_its_fault_took_away() {
    let project = Project::new();
    let sound = project.json("pool tiny --backend reference", 0);
    project.json("pool tiny --backend reference --fault missing-barrier", 1);
    let explanation = explain(&project, "tiny+missing-barrier");
    // The script has four commits, a rollback and an unmount.
    assert_eq!(each(&explanation["findings"], "/places"), json!([6]));
    assert_eq!(each(&explanation["advice"], "/path"), json!(["dev0"]));
    assert!(explanation["advice"][0]["before"]["what"].as_str().is_some_and(|it| it.contains("journal record 1/")));
    assert_eq!(
        [&explanation["proof"]["verdict"], &explanation["proof"]["states"]],
        [&json!("green"), &sound["states"]]
    );
}

#[test]
fn flushes_keep_a_qcow2_log_from_corruption() {
    let project = Project::new();
    project.unpack("qcow2-unsafe");
    // The examples' tests hold this shader to qemu-img on every state of this log.
    let judge = "--shader qcow2 --allow leak";
    project.json(&format!("blocklog qcow2-unsafe.log --base qcow2-unsafe.base.img --tear none {judge}"), 1);
    let explanation = explain(&project, "qcow2-unsafe");
    assert_eq!(explanation["red"], "69111");
    assert!(list(&explanation["advice"]).iter().all(|advice| advice["target"] == "device"));
    assert_eq!(explanation["proof"]["verdict"], "green", "{explanation:#}");
}

#[test]
fn a_fault_in_what_the_pool_writes_is_red_to_the_end_whatever_is_flushed() {
    let project = Project::new();
    project.json("pool tiny --backend reference --fault broken-chain", 1);
    let explanation = explain(&project, "tiny+broken-chain");
    let parts = ["/cause", "/places", "/until"].map(|pointer| each(&explanation["findings"], pointer));
    assert_eq!(parts, [json!(["crash-free"]), json!([1]), json!([null])]);
    assert_eq!(explanation["advice"], json!([]));
}

#[test]
fn no_barrier_helps_a_write_that_tears_in_place() {
    let project = Project::new();
    let program = "yes new | dd of=file bs=2000 count=1 iflag=fullblock conv=notrunc,fsync status=none";
    project.json(&format!("run --name torn {OLD_FILE} -- sh -c '{program}'"), 1);
    let explanation = explain(&project, "torn");
    let findings = &explanation["findings"];
    assert_eq!([each(findings, "/cause"), each(findings, "/red")], [json!(["torn-write"]), json!(["4"])]);
    assert_eq!([&explanation["advice"], &explanation["proof"]], [&json!([]), &Value::Null]);
    assert!(project.run("explain torn").stdout.contains("No barrier can help"));
}

#[test]
fn no_barrier_helps_a_state_that_the_program_passes_through() {
    let project = Project::new();
    project.json(&format!("run --name cut {OLD_FILE} -- sh -c 'echo new > file'"), 1);
    let explanation = explain(&project, "cut");
    let findings = &explanation["findings"];
    assert_eq!(each(findings, "/cause"), json!(["crash-free", "missing-barrier"]));
    assert_eq!(each(findings, "/gone"), json!([false, true]));
    assert_eq!(findings[0]["crash_after"]["what"], "truncate file to 0");
    assert_eq!(findings[0]["until"]["what"], "write file 0+4");
    assert_eq!(places(&explanation), json!([["file", "write", "mark"]]));
    assert_eq!(explanation["proof"]["verdict"], "red");
}

#[test]
fn a_barrier_that_would_lead_only_to_another_red_state_is_not_advised() {
    let project = Project::new();
    let judge = "--setup 'touch a' --check 'test ! -e b -o -e c'";
    project.json(&format!("run --name two {judge} -- sh -c 'rm a; : > b; sync; : > c; sync'"), 1);
    let explanation = explain(&project, "two");
    assert_eq!(each(&explanation["findings"], "/cause"), json!(["crash-free"]));
    assert_eq!(explanation["advice"], json!([]));
}
