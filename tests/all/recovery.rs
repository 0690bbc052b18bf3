//! Past the first crash: `--crashes` and `--then`.

use crate::explorer::harness::Driver;
use crate::harness::Project;
use serde_json::{Value, json};
use std::sync::Arc;
use tearline::internals::{Store, StoredStream, find};
use tearline::model::{Colour, Digest};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/recovery/tearline.toml");

/// The recovery removes the journal before it applies it.
const JOURNAL: &str = "--name journal --setup 'echo old > f' --dump 'cat f' \
    --recover 'if [ -e j ]; then v=$(cat j); rm j; sync .; echo $v > f; sync f; fi' \
    -- sh -c 'echo new > t; sync t; mv t j; sync .; echo new > f; sync f; rm j; sync .'";

#[test]
fn each_example_is_red_for_its_reason_and_its_fix_is_green() {
    let project = Project::new();
    let reports = project.json(&format!("suite '{EXAMPLES}'"), 1);
    let bits = |it: &Value| {
        (
            it["name"].as_str().unwrap().to_owned(),
            Value::from_iter(it["by_oracle_bit"].as_object().unwrap().keys().cloned()),
        )
    };
    let expected = json!({
        "journal-dropped-early": ["unsafe-recovery"], "journal-unsynced": ["unsafe-recovery"], "journal-kept": [],
        "tail-kept": ["unrepaired"], "tail-cut": [],
        "save-ignored-fsync": ["mishandled"], "save-retried-fsync": ["mishandled"], "save-short-write": ["mishandled"],
        "save-careful": [],
    });
    assert_eq!(reports.as_array().unwrap().iter().map(bits).collect::<Value>(), expected);
    assert!(reports.as_array().unwrap().iter().all(|report| report["unjudged"] == "0"));

    let killed = project.run("explain journal-unsynced").stdout;
    let advice = "fsync the directory `.` after `rename t -> journal` and before `truncate a to 0`";
    assert!(
        killed.contains("the stream journal-unsynced/kill-4") && killed.contains(advice) && killed.contains("✓ Proved"),
        "{killed}"
    );
    let retried = project.run("explain save-retried-fsync").stdout;
    let told = ["`sync t` at save.py:20 fails with EIO", "`write t 0+40` is taken as safe after its sync has failed"];
    assert!(told.iter().all(|words| retried.contains(words)), "{retried}");
    let short = project.json("explain save-short-write", 1);
    assert_eq!(short["findings"][0]["recovery"], "save-short-write/fail-2-short");
    let tail = project.json("explain tail-kept", 1);
    assert_eq!(
        tail["findings"][0]["headline"],
        "unrepaired: --then goes wrong after the recovery from a torn `write log 7+8`"
    );
    assert_eq!((&tail["findings"][0]["diff"]["hunks"][0]["legal"], &tail["advice"]), (&json!(["third."]), &json!([])));
}

#[test]
fn a_recovery_leaves_nothing_at_an_ignored_path() {
    let line = "--crashes 2 --setup 'echo old > f' --dump 'cat f' --recover 'mkdir lock || echo junk > f; rmdir lock' \
        -- sh -c 'echo new > t; sync t; mv t f; sync .'";
    let project = Project::new();
    project.json(&format!("run --name kept {line}"), 1);
    project.json(&format!("run --name ignored --ignore lock {line}"), 0);
}

#[test]
fn every_first_crash_is_judged_before_any_second() {
    let project = Project::new();
    let spoiled = JOURNAL.replace("rm j; sync .'", "rm j; sync .; echo saved; echo newer > f'");
    let first = project.json(&format!("run --crashes 2 --jobs 1 --fail-fast {spoiled}"), 1);
    assert!(first["by_oracle_bit"]["unsafe-recovery"].is_null() && first["green"] == "0", "{first:#}");
    let whole = project.json(&format!("run --crashes 2 {spoiled}"), 1);
    assert!(whole["by_oracle_bit"]["unsafe-recovery"].is_string() && whole["unjudged"] == "0", "{whole:#}");
}

#[test]
fn a_second_crash_finds_what_one_does_not_and_only_as_many_clear_it() {
    let project = Project::new();
    project.json(&format!("run {JOURNAL}"), 0);
    assert_eq!(project.json(&format!("run --crashes 2 {JOURNAL}"), 1)["crashes"], 2);
    project.json(&format!("run {JOURNAL}"), 0);
    assert!(project.run("gate").stdout.contains("its latest run lacks --crashes 2"));
    project.run(&format!("run --crashes 9 {JOURNAL}")).is_refusal("at most 8");
}

#[test]
fn an_address_leads_to_the_state_of_the_recovery_whose_base_is_no_legal_version() {
    let project = Project::new();
    project.json(&format!("run --crashes 2 {JOURNAL}"), 1);
    let address = project.json("explain journal", 1)["findings"][0]["recovery"].as_str().map(String::from).unwrap();
    let state = project.json(&format!("show {address} first-red"), 1);
    assert_eq!(state["oracle_bits"], json!(["corrupt"]));
    project.json(&format!("extract {address} first-red twice"), 0);
    assert!(!project.path("twice/j").exists() && !std::fs::read(project.path("twice/f")).unwrap().ends_with(b"\n"));
    assert_eq!(project.json(&format!("show {address}"), 1)["name"], address);
    project.run(&format!("show {address}/0 0")).is_refusal("no further crash");
    project.run("show journal/kill-99 0").is_refusal("no crash kill-99");

    let mut driver = Driver::on(&project.path(".tearline"));
    driver.keys("Enter");
    driver.shows("(?s)a crash breaks the recovery.*Enter recovery");
    driver.keys("Enter");
    driver.shows(r"(?s)journal/\d+.*corrupt: a kill after `truncate f to 0` is enough");
    driver.keys("t");
    driver.shows(r#"(?s)timeline.*mark "power cut".*truncate f to 0"#);
    driver.keys("Esc");
    driver.keys("Esc");
    driver.shows("a crash breaks the recovery");
}

#[test]
fn a_state_in_which_the_recovery_has_left_no_trace_is_as_red_at_its_address() {
    let project = Project::new();
    project
        .json("run --name s --crashes 2 --setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > f; echo done'", 1);
    let (first, recovery) = (project.json("show s", 1), project.json("show s/kill-3", 1));
    assert_eq!(first["segments"][0]["red"], recovery["segments"][0]["red"]);
    assert_eq!(project.json("show s/kill-3 first-red", 1)["oracle_bits"], json!(["corrupt"]));
}

#[test]
fn a_third_crash_finds_what_two_do_not() {
    // Each recovery that is cut short counts one up, and a count of two is fatal.
    let recover = "--recover '[ ! -e two ] || : > dead; cat f > /dev/null; if [ -e one ]; then : > two; sync .; rm two; else : > one; fi; sync .; rm -f one'";
    let line = format!("--tear none --setup ': > f' {recover} --check 'test ! -e dead' -- sh -c 'printf x 1<> f'");
    let project = Project::new();
    project.json(&format!("run --crashes 2 {line}"), 0);
    project.json(&format!("run --crashes 3 {line}"), 1);
}

/// The recovery writes two files, and the check looks at a third only if one of the writes is missing. So the first
/// execution alone would put states in one class that differ after a second crash.
#[test]
fn the_verdicts_are_those_of_recording_every_states_recovery_on_its_own() {
    let mut seen = Vec::new();
    for seed in 0..4 {
        let dice = Digest::of(&seed).0;
        let mut files = ["a", "b", "c"];
        files.sort_by_key(|file| Digest::of(&(seed, file)));
        let [flag, copy, other] = files;
        let [first, second] = if dice[0].is_multiple_of(4) { [copy, flag] } else { [flag, copy] };
        let sync = if dice[1].is_multiple_of(2) { format!("sync {first};") } else { String::new() };
        let recover = format!("if grep -q 1 {flag}; then printf 2 1<> {first}; {sync} printf 2 1<> {second}; fi");
        let check = format!("! grep -q 2 {flag} || grep -q 2 {copy} || grep -q {} {other}", dice[2] % 2);
        let judge = format!("--tear none --recover '{recover}' --check '{check}'");
        let project = Project::new();
        let program = "--setup 'for f in a b c; do printf 0 > $f; done' -- sh -c 'for f in a b c; do printf 1 1<> $f; done; sync'";
        assert!(project.run(&format!("run --name twice --crashes 2 {judge} {program}")).status < 2);
        let store = Arc::new(Store::read(&project.path(".tearline")).unwrap());
        let stream = StoredStream::new(store.clone(), Arc::new(find(&store, "twice").unwrap())).unwrap();
        for state in 0..u32::try_from(&stream.plan.states).unwrap() {
            project.json(&format!("extract twice {state} {state}"), 0);
            let alone = project.run(&format!("run --store brute --dir {state} {judge} -- sh -c '{recover}'"));
            assert!(alone.status < 2 || alone.stderr.contains("changed nothing"), "{alone:?}");
            let is_red = stream.state(&state.into()).unwrap().verdict.verdict == Colour::Red;
            let by_kill = || project.json(&format!("show twice {state}"), 1)["recovery"].to_string().contains("kill-");
            assert!(is_red == (alone.status == 1) || is_red && by_kill(), "state {state} of {judge}");
            seen.push(alone.status);
        }
    }
    assert!([0, 1, 2].iter().all(|status| seen.contains(status)), "{seen:?}");
}

#[test]
fn a_recovery_that_does_otherwise_when_recorded_is_unjudged() {
    let project = Project::new();
    let report =
        project.json("run --crashes 2 --recover 'test -p /dev/stdout' --check 'cat f; true' -- sh -c ': > f'", 3);
    assert!(report["unjudged_by_reason"].to_string().contains("end otherwise"), "{report:#}");
}

#[test]
fn sqlite_survives_a_crash_in_its_rollback_and_carries_on() {
    let judge = r#"--setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump'"#;
    let then = r#"--then 'sqlite3 db "insert into t values (2)"'"#;
    let line =
        format!("run --crashes 2 {judge} {then} -- sqlite3 db 'pragma synchronous=extra; insert into t values (1)'");
    assert_eq!(Project::new().json(&line, 0)["verdict"], "green");
}

#[test]
fn what_goes_wrong_after_every_kill_is_not_taken_for_what_should_happen() {
    let put = "put() { printf $1 > t; sync t; mv t db; sync .; }";
    let program =
        format!(r"{put}; put open\\na\\nb\\n; echo b; put open\\na\\nb\\nc\\n; echo c; put closed\\na\\nb\\nc\\n");
    let judge = r#"--setup 'printf "closed\na\n" > db' --dump 'tail -n +2 db'"#;
    let wipes = "if grep -q open db; then echo closed > db; fi; echo z >> db";
    for (then, status) in [(wipes, 1), ("grep -q closed db && echo z >> db", 1), ("echo z >> db", 0)] {
        Project::new().json(&format!("run {judge} --then '{then}' -- sh -c '{program}'"), status);
    }
}

#[test]
fn a_kill_is_told_by_its_own_moment_and_no_finding_past_one_crash_is_accepted() {
    let project = Project::new();
    let stream = "[[stream]]\nname = 's'\ncrashes = 2\nsetup = 'echo old > d'\ndump = 'cat d'\n\
                  run = 'echo new > t; sync t; mv t j; sync .'\nrecover = 'if [ -f j ]; then cat j > d; sync d; rm j; fi'";
    project.write("tearline.toml", stream);
    project.json("suite", 1);
    let finding = &project.json("explain s", 1)["findings"][0];
    let headline = "unsafe-recovery: a crash breaks the recovery from a kill after `rename t -> j`";
    assert_eq!((&finding["headline"], &finding["recovery"]), (&json!(headline), &json!("s/kill-4")));
    project.write("tearline.toml", format!("{stream}\naccept.{} = 'known'", finding["id"].as_str().unwrap()));
    project.run("suite").is_refusal("cannot go with accept");
}

#[test]
fn a_server_is_ended_before_the_second_recovery() {
    let project = Project::new();
    let recover = "--recover 'test -s ../pid && kill -0 $(cat ../pid) && : > ../twice; sleep 999 & echo $! > ../pid'";
    let line = format!(
        "run --setup ': > f' {recover} --then 'echo 2 >> f' --check 'cat f; test ! -e ../twice' -- sh -c 'echo 1 >> f'"
    );
    project.json(&line, 0);
}

#[test]
fn carrying_on_must_work_with_no_crash_and_is_among_the_commands_that_need_consent() {
    let project = Project::new();
    let run =
        |then: &str| format!("run --name s --setup ': > f' --check 'cat f' --then '{then}' -- sh -c 'echo 1 > f'");
    project.run(&run("false")).is_refusal("--then fails on the final image");
    let report = project.json(&run("grep -q 1 f"), 1);
    assert_eq!(
        (&report["by_oracle_bit"]["unrepaired"], &report["commands"][1]),
        (&report["red"], &json!("--then 'grep -q 1 f'"))
    );
}

#[test]
fn a_logs_recovery_is_crashed_too() {
    let project = Project::new();
    project.unpack("ext4-small");
    let judge = "--recover 'e2fsck -p -E journal_only $TEARLINE_IMAGE' --check 'e2fsck -fn $TEARLINE_IMAGE'";
    project.json(
        &format!("blocklog ext4-small.log --base ext4-small.base.img --name ext4 --crashes 2 --fail-fast {judge}"),
        1,
    );
    // e2fsck writes the changed words of the superblock one by one, and its checksum last.
    assert!(project.run("explain ext4").stdout.contains("Superblock checksum does not match"));
}

#[test]
fn a_tail_that_is_torn_at_a_mark_is_no_measure_for_carrying_on() {
    let project = Project::new();
    project.write("put", "printf \"$1\" > t; sync t; mv t log; sync .");
    let line = |first: &str| {
        let judge = "--setup 'echo 0. > log' --dump 'awk \"!/^[0-9][.]$/ { exit } 1\" log' --then 'echo 9. >> log'";
        let put = "sh $TEARLINE_ROOT/put";
        format!(r#"run {judge} -- sh -c '{put} "0.\n1.\n{first}"; echo one; {put} "0.\n1.\n2.\n"; echo two'"#)
    };
    project.json(&line(""), 0);
    assert!(project.json(&line("2"), 1).to_string().contains("unrepaired"));
}

#[test]
fn a_doubt_about_an_earlier_mark_hides_no_red() {
    let judged = |recover: &str, also: &str, status| {
        let flaky = "test $marks != 1 || ! mkdir $TEARLINE_ROOT/once";
        let check = format!("marks=$(wc -l < $TEARLINE_MARKS); grep -q . f {also} && {{ {flaky}; }}");
        let judge = format!("--setup 'echo old > f' --recover '{recover}' --check '{check}'");
        let script = "echo a; echo b; echo c; : > g; sync .";
        let project = Project::new();
        project.json(&format!("run --name s --jobs 1 --share . --crashes 2 {judge} -- sh -c '{script}'"), status);
        project
    };
    judged("test -e g", "", 3);
    let project = judged("v=$(cat f); test -e g || echo $v > f", "", 1);
    assert_eq!(project.json("show s 0", 1)["oracle_bits"], json!(["unsafe-recovery"]));
    judged("test -e g", "&& test $marks != 2", 1);
}

#[test]
fn a_recovery_is_crashed_under_each_set_of_marks_that_its_image_was_on_disk_with() {
    let project = Project::new();
    let line = |recover: &str| {
        let check = "cat g; test $(wc -l < $TEARLINE_MARKS) != 1 || grep -q old f";
        let judge = format!("--setup 'echo old > f' --recover '{recover}' --check '{check}'");
        format!("run --name s --crashes 2 {judge} -- sh -c ': > g; sync .; echo held; echo released'")
    };
    project.json(&line("cp f t && sync t && mv t f"), 0);
    assert_eq!(project.json(&line("v=$(cat f); echo $v > f"), 1)["by_oracle_bit"], json!({ "unsafe-recovery": "1" }));
    let finding = project.json("explain s", 1)["findings"][0].take();
    assert!(finding["recovery"] == "s/1-mark-1" && finding["headline"].to_string().contains("held"), "{finding:#}");
    assert_eq!(project.json("show s/1-mark-1 first-red", 1)["oracle_bits"], json!(["corrupt"]));
    project.run("show s/1-mark-9").is_refusal("no crash 1-mark-9");
}
