//! `--fail-calls`.

use crate::harness::Project;
use serde_json::{Value, json};

/// A program of few calls, since each call of a script is failed in a run of its own.
const ADD: &str = "add() { $TEARLINE_ROOT/add $1; }";

fn project_with_add() -> Project {
    let project = Project::new();
    project.write("add.c", include_str!("failed_calls/add.c"));
    project.compile("-static -o add add.c");
    project
}

fn judged(options: &str, script: &str, status: i32) -> (Project, Value) {
    let project = if script.contains("add ") { project_with_add() } else { Project::new() };
    let line =
        format!("run --name s --fail-calls --setup 'echo 0 > f' --dump 'cat f' {options} -- sh -c '{ADD}; {script}'");
    let report = project.json(&line, status);
    (project, report)
}

fn first_finding(project: &Project) -> Value {
    project.json("explain s", 1)["findings"][0].take()
}

#[test]
fn a_program_may_fail_but_exit_0_promises_what_it_did_with_no_failure() {
    let (project, report) = judged("", "add 1", 0);
    assert_eq!((&report["fail_calls"], &report["unjudged"]), (&json!(true), &json!("0")));
    assert!(project.run("show s").stdout.contains("one crash; each call fails in turn"));

    let (project, _) = judged("", "add 1; true", 1);
    let finding = first_finding(&project);
    assert_eq!((&finding["cause"], &finding["recovery"]), (&json!("failed-call"), &json!("s/fail-3-eio")));
    assert_eq!(project.json("show s/fail-3-eio first-red", 1)["oracle_bits"], json!(["lost"]));
    project.run("show s/fail-99-eio").is_refusal("no failed call fail-99-eio");

    project.json(&format!("run --name s --setup 'echo 0 > f' --dump 'cat f' -- sh -c '{ADD}; add 1; true'"), 0);
    assert!(project.run("gate").stdout.contains("its latest run lacks --fail-calls"));
}

#[test]
fn a_failed_read_that_passes_for_the_end_of_the_file_is_found() {
    let (project, _) =
        judged("", "{ v=$(cat); } < f || [ $? = 1 ] || exit; echo $v 1 > t && sync t && mv t f && sync .", 1);
    assert!(first_finding(&project)["failed_call"].as_str().unwrap().starts_with("`read f`"));
    let told = project.run("explain s").stdout;
    assert!(told.contains("No barrier can help") && !told.contains("a barrier is missing"), "{told}");
}

#[test]
fn a_failed_close_loses_nothing_by_itself() {
    let script = "exec 3> t && echo 1 >&3 && sync t && exec 3>&- && mv t f && sync .";
    let (project, _) = judged("", script, 0);
    let stories = (1..9).map(|call| project.run(&format!("show s/fail-{call}-eio")).stdout);
    assert!(stories.into_iter().any(|story| story.contains("When `close t`") && story.contains("exits 0")));
}

#[test]
fn once_a_mark_is_skipped_the_versions_are_the_failed_runs_own() {
    judged("", "e=0; add 1 && echo added 1 || { echo no luck; e=1; }; add 2 && echo added 2 && exit $e", 0);
    // After a failure, the second line is never synced.
    let hasty = "if add 1; then echo added 1; add 2; else echo 2 >> f; fi && echo added 2";
    judged("--fail-fast", hasty, 1);
}

#[test]
fn a_mark_after_a_skipped_one_is_not_taken_on_trust() {
    let wipe = "if add 1; then echo added 1; add 2; else echo 2 > t && sync t && mv t f && sync .; fi && echo added 2";
    let careful = |script: &str| script.replace("add 1;", "add 1 || { test $? = 1 || exit; false; };");
    let idle = careful("if add 1; then echo added 1; add 2 || exit; fi; echo added 2");
    judged("--mark added --fail-fast", &idle, 1);
    judged("", &idle, 3);
    assert!(judged("--mark added", &careful(wipe), 3).1.to_string().contains("changes by other lines"));
}

#[test]
fn a_version_of_the_runs_own_is_trusted_only_if_the_usual_steps_make_it() {
    let says = |report: Value, words| assert!(report["unjudged_by_reason"].to_string().contains(words), "{report:#}");
    // The line that is wiped changes in the usual run too.
    let save = "echo $v 1 > t && sync t && mv t f && sync . && echo added to ${v:-nothing}";
    says(judged("--mark added", &format!("read v < f; {save}"), 3).1, "reads like no one mark");
    // Half of the first record is glued to the second.
    let script = "for word in apple lime; do echo $word >> f && { sync f || exit; } && echo added $word; done";
    let line =
        format!("run --fail-calls --mark added --setup 'echo 0 > f' --dump 'grep -a [0e]$ f' -- sh -c '{script}'");
    says(Project::new().json(&line, 3), "changes by other lines");
    // The second mark tells of a record that is never added, and fits the first step but for its numbers.
    let script = "n=1; for r in 1 2; do add $n; case $? in 0) echo added $r at $n; n=2;; 2) exit 1;; esac; done";
    says(judged("--mark added", script, 3).1, "reads like no one mark");
    says(
        judged("", "add 1 && echo added || { test $? = 1 && echo added, slowly; false; }", 3).1,
        "reads like no one mark",
    );
}

#[test]
fn marks_that_read_alike_leave_a_skipped_one_unjudged() {
    let (_, report) = judged("", "e=0; for n in 1 2; do add $n && echo added || e=1; done; exit $e", 3);
    assert!(report.to_string().contains("the marks read alike"));
    Project::new().run("run --fail-calls --from-mark 1 --dump 'cat f' -- touch f").is_refusal("--from-mark");
}

#[test]
fn no_line_about_a_failure_makes_damage_legal() {
    judged("--fail-fast", "add 1 && echo added || { : > f; sync; echo no luck; false; }", 1);
    judged("--fail-fast", "add 1 && echo added 2 lines || { : > f; sync; echo added 0 lines; }", 1);
}

#[test]
fn a_new_last_line_that_may_be_a_promise_is_unjudged_until_the_marks_are_named() {
    let script = "add 1 && echo added || { test $? = 1 && echo no luck; }";
    let (_, report) = judged("", script, 3);
    assert!(report["unjudged_by_reason"].to_string().contains("--mark REGEX"), "{report:#}");
    judged("--mark added", script, 0);
    judged("--mark 'added|luck' --fail-fast", "add 1 && echo added || echo no luck", 1);
}

#[test]
fn exit_0_with_a_line_left_out_in_silence_is_unjudged_until_the_marks_are_named() {
    let script = "add 1 && echo added; exit 0";
    assert!(judged("", script, 3).1["unjudged_by_reason"].to_string().contains("leaves out a mark and exits 0"));
    judged("--mark added", script, 0);
    judged("--mark added", "add 1 && echo added 1; add 2 && echo added 2", 0);
    let (_, report) = judged("", "add 1 && echo added; add 2 && echo last", 3);
    assert!(report["unjudged_by_reason"].to_string().contains("leaves out a mark and exits 0"));
}

#[test]
fn every_call_that_may_need_the_disk_can_fail() {
    let calls = [
        ("chdir(\"d\")", "enter d"),
        ("statfs(\"d\", (void *)room)", "look up d"),
        ("fstatfs(open(\"d\", 0), (void *)room)", "look up d"),
        ("listxattr(\"d\", room, 99)", "read the attributes of d"),
        ("sendfile(ends[1], open(\"d/g\", 0), 0, 1)", "read d/g"),
        ("splice(open(\"d/g\", 0), 0, ends[1], 0, 1, 0)", "read d/g"),
        ("(fork() ? wait(ends), -!!*ends : (execl(\"d/g\", \"g\", NULL), _exit(errno == EIO), 0))", "run d/g"),
    ];
    let project = Project::new();
    let cases = String::from_iter(calls.iter().enumerate().map(|(at, (call, _))| format!("case {at}: return {call};")));
    let headers = "errno fcntl stdlib unistd sys/sendfile sys/vfs sys/wait sys/xattr";
    let headers = String::from_iter(headers.split(' ').map(|name| format!("#include <{name}.h>\n")));
    // It makes `new` unless the call fails, and exits 0 in any case. A failed `open` is handled.
    let source = format!(
        "#define _GNU_SOURCE\n{headers} char room[999]; int ends[2];
         int look(int which) {{ pipe(ends); switch (which) {{ {cases} }} }}
         int main(int count, char **words) {{
             int top = open(\".\", 0);
             if (top < 0 || look(atoi(words[1])) < 0) return top < 0 || errno == EBADF;
             return openat(top, \"new\", O_CREAT, 0644) < 0 || fsync(top);
         }}"
    );
    project.write("p.c", source);
    project.compile("-w p.c");
    let judge = "--fail-calls --setup 'mkdir d; cp /bin/true d/g' --dump ls";
    for (at, (_, words)) in calls.iter().enumerate() {
        project.json(&format!("run --name s {judge} -- ./a.out {at}"), 1);
        assert_eq!(first_finding(&project)["failed_call"], format!("`{words}` at look in a.out fails with EIO"));
    }
}

#[test]
fn a_later_sync_does_not_make_up_for_a_failed_wait_for_writeback() {
    let project = Project::new();
    let source = r#"#define _GNU_SOURCE
        #include <fcntl.h>
        #include <unistd.h>
        int main(int count, char **words) {
            int f = open("f", O_WRONLY);
            return write(f, "1", 1) < 1 || sync_file_range(f, 0, 0, *words[1] - '0') && count > 2 || fsync(f);
        }"#;
    project.write("p.c", source);
    project.compile("-w p.c");
    let line = "run --name s --fail-calls --setup 'echo 0 > f' --dump 'cat f' -- ./a.out";
    project.json(&format!("{line} 7 careful"), 0);
    project.json(&format!("{line} {}", libc::SYNC_FILE_RANGE_WRITE), 0);
    for waits in [libc::SYNC_FILE_RANGE_WAIT_BEFORE, libc::SYNC_FILE_RANGE_WAIT_AFTER] {
        project.json(&format!("{line} {waits}"), 1);
        assert!(first_finding(&project)["failed_call"].as_str().unwrap().starts_with("`write back f`"));
    }
}

#[test]
fn calls_that_only_look_fail_too() {
    let looks = [("true < f", "open f"), ("[ -e f ]", "look up f"), ("set -- *; [ \"$1\" = f ]", "open .")];
    for (look, call) in looks.into_iter().chain([("ls 2>&1 | { ! grep -q reading; }", "list .")]) {
        let (project, _) = judged("--fail-fast --jobs 1", &format!("{look} || {{ echo junk > f; exit 1; }}; add 1"), 1);
        assert_eq!(first_finding(&project)["failed_call"], format!("`{call}` fails with EIO"));
    }
}

#[test]
fn calls_on_ignored_paths_fail_too() {
    let (project, _) = judged("--ignore lock", "echo 1 > lock || echo junk > f; add 1", 1);
    assert_eq!(first_finding(&project)["failed_call"], "`create lock` fails with EIO");
    let save = |sync: &str| format!("echo 1 > t && {{ {sync}; }} && mv t f && sync .");
    judged("--ignore t", &save("sync t"), 0);
    judged("--ignore t --fail-fast", &save("sync t; true"), 1);
    judged("--ignore t --fail-fast", &save("sync t || sync t"), 1);
}

#[test]
fn a_search_that_came_to_its_end_does_not_blame_the_budget() {
    let line = "run --to-mark 1 --crashes 2 --setup 'echo 0 > f' --dump 'cat f' -- sh -c 'echo start; echo 1 > t; sync t; mv t f; echo 2 > t'";
    let ended = Project::new().run(line);
    assert!(ended.status == 3 && !ended.stdout.contains("--budget") && !ended.stdout.contains("goes on"), "{ended:?}");
}

#[test]
fn a_hang_is_a_finding() {
    let spins = "until echo 1 > t; do :; done 2> /dev/null; sync t && mv t f && sync .";
    let (_, report) = judged("--fail-fast --jobs 1", spins, 1);
    assert!(report["by_oracle_bit"]["hangs"].is_string(), "{report:#}");
    let (project, _) = judged("", "true > t || true > t || { mkfifo /tmp/never; cat /tmp/never; }; add 1", 1);
    assert_eq!(first_finding(&project)["headline"], "hangs: `create t` fails with EIO, as do all later calls");
}

#[test]
fn a_bug_that_needs_no_failed_call_is_not_blamed_on_one() {
    let (project, report) = judged("", "echo 1 > t && mv t f && sync .", 1);
    assert!(report["by_oracle_bit"]["mishandled"].is_null() && report["unjudged"] != "0", "{report:#}");
    assert_eq!(project.json("explain s", 1)["proof"]["verdict"], "unproved");
    let shown = project.run("show s").stdout;
    assert!(shown.contains("every first crash is judged") && !shown.contains("not complete"), "{shown}");
}

#[test]
fn what_a_failure_path_reads_is_part_of_the_verdict() {
    let project = project_with_add();
    let line = format!(
        "run --fail-calls --setup 'echo 0 > f' --dump 'cat f' -- sh -c '{ADD}; add 1 || . $TEARLINE_ROOT/undo'"
    );
    project.write("undo", "exit 1");
    project.json(&line, 0);
    assert_eq!(project.json(&line, 0)["by_class"], "0");
    project.write("undo", "rm f; exit 1");
    project.json(&line, 1);
}

#[test]
fn a_recovery_that_syncs_again_after_a_failed_sync_is_found() {
    // The recovery takes t for safe if it can sync it, as it always can.
    let recover = "--recover 'if [ -e ok ] && grep -q 1 t; then sync t && mv t f && sync .; fi'";
    let script = ": > ok && sync . && printf 1 > t && sync . && sync t && mv t f && sync .";
    let project = Project::new();
    let line = |options| format!("run {options} --setup 'echo 0 > f' --dump 'cat f' {recover} -- sh -c '{script}'");
    project.json(&line("--name a --crashes 2"), 0);
    project.json(&line("--name b --fail-calls"), 0);
    project.json(&line("--name s --crashes 2 --fail-calls --fail-fast"), 1);
    let told = project.run("explain s").stdout;
    project.json(&line("--name s"), 0);
    assert!(project.run("gate").stdout.contains("lacks --crashes 2 and --fail-calls"));
    assert!(told.contains("-eio/kill-") && told.contains("after its sync has failed"), "{told}");
}

#[test]
fn it_is_refused_where_the_program_would_not_repeat() {
    let project = Project::new();
    let line = |verb, options| format!("{verb} --fail-calls {options} --check 'cat f; true' -- sh -c ': > f'");
    project.run(&line("run", "--free-running")).is_refusal("cannot go with --free-running");
    project.run(&line("run", "--shard 1/2")).is_refusal("on one machine");
    project.run(&line("race", "")).is_refusal("give --fail-calls to `run`");
}

#[test]
fn a_full_disk_cuts_a_write_short_and_still_syncs_and_renames() {
    // As libuv does, it goes on after a short write, and an error is one only if nothing was written.
    let script = "echo 12345678 | dd of=t status=none; test -s t && sync t && mv t f && sync .";
    let (project, _) = judged("", script, 1);
    assert_eq!(project.json("show s/fail-5-short-on first-red", 1)["oracle_bits"], json!(["corrupt"]));
}

#[test]
fn half_a_record_that_is_left_spoils_the_next() {
    let (project, check) = (Project::new(), "! grep -ax '11*222' f");
    let script = "for n in 111 222; do echo $n >> f; done";
    project.json(&format!("run --name s --fail-calls --setup ': > f' --check \"{check}\" -- sh -c '{script}'"), 1);
    assert_eq!(first_finding(&project)["recovery"], "s/fail-5-short-enospc");
}

#[test]
fn sqlite_leaves_its_folder_unsynced_if_it_cannot_open_that() {
    let judge = r#"--setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db "pragma integrity_check" .dump'"#;
    let line =
        format!("--name s --fail-calls {judge} -- sqlite3 db 'pragma synchronous=extra; insert into t values (1)'");
    let project = Project::new();
    assert_eq!(project.json(&format!("run {line}"), 1)["red"], "2");
    assert_eq!(first_finding(&project)["failed_call"], "`open .` fails with EIO");
    assert_eq!(project.json(&format!("run --model ordered {line}"), 1)["red"], "1");
}
