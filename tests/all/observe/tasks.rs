//! The tracer follows every task, and changes nothing of how they run.

use super::{assert_asks, bench, benches, describe, observe, run, sample};
use crate::harness::Project;
use sha2::{Digest as _, Sha256};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use tearline::internals::{Environment, FileUse, Isolation, Job, ObservedJob, TraceError, ptrace_available};
use tearline::model::Exit;
use tempfile::tempdir;

#[test]
fn threads_and_children_are_followed() {
    let shared_offset =
        "long f = F; pthread_t all[3]; for (int i = 0; i < 3; i++) pthread_create(all + i, 0, reader, f);
        for (int i = 0; i < 3; i++) pthread_join(all[i], 0)";
    assert_asks(&[
        ("if (!fork()) { access(\"a\", 0); _exit(0); } wait(0)", "/a"),
        ("if (!vfork()) { access(\"a\", 0); _exit(0); } wait(0)", "/a"),
        ("unsetenv(\"PWD\"); system(\"test -r a\")", "/a"),
        (shared_offset, "/f, size f 0..10, f[0..10], size f 10..20, f[10..20], size f 20..30, f[20..30]"),
        ("pthread_create(&t, 0, becomer, \"/dev/null\"); pause(); abort()", ""),
    ]);
}

#[test]
fn signals_and_group_stops_reach_their_tasks() {
    let stop = "int k = fork(), w; if (!k) { raise(SIGSTOP); access(\"after\", 0); _exit(0); }
        waitpid(k, &w, WUNTRACED); assert(WIFSTOPPED(w)); usleep(20000); access(\"before\", 0); kill(k, SIGCONT); wait(0)";
    assert_asks(&[(stop, "/before, /after")]);
    let mut job = ObservedJob::start(&bench(), &sample(), None).unwrap();
    assert_eq!(run(&mut job, "kill -40 $$").exit, Exit::Signal(40));
}

#[test]
fn a_server_is_observed_during_later_commands_and_is_in_no_digest_of_theirs() {
    let mut job = ObservedJob::start(&bench(), &sample(), None).unwrap();
    run(&mut job, "mkfifo ../ask ../done; (read n < ../ask; test -r $n; echo server; echo > ../done) &");
    let ran = run(&mut job, "echo a > ../ask; read n < ../done; seq 100000; echo oops >&2");
    let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert_eq!(ran.stdout_digest.0, <[u8; 32]>::from(Sha256::digest(numbers)));
    assert_eq!(ran.stderr_digest.0, <[u8; 32]>::from(Sha256::digest("oops\n")));
    assert!(ran.output.to_string().contains("server") && ran.stdout.to_string().starts_with("1\n2\n"));
    assert_eq!(describe(&job.finish().unwrap()), "/a");
}

#[test]
fn a_traced_command_can_time_out_or_be_stopped() {
    for bench in benches() {
        let (mut job, none) = (ObservedJob::start(&bench, &sample(), None).unwrap(), Environment::new());
        let busy = "while :; do cat f g > /dev/null & wait; done";
        assert_eq!(job.run(busy, &none, Duration::from_millis(50), &|| false).unwrap().exit, Exit::TimedOut);
        assert!(matches!(job.run("sleep 600", &none, Duration::MAX, &|| true), Err(TraceError::Stopped)));
        assert_eq!(run(&mut job, "exit 3").exit, Exit::Code(3));
        assert_eq!(job.finish().unwrap().doubt, None);
    }
}

#[test]
fn an_untraced_job_read_everything() {
    assert_eq!(ptrace_available(), Ok(()));
    let mut job = ObservedJob::untraced(Job::new(Isolation::Folder, &sample()).unwrap(), "no tracer".into());
    assert_eq!(run(&mut job, "cat d/x").stdout.to_string(), "xyz");
    assert_eq!(describe(&job.finish().unwrap()), "everything");
}

#[test]
fn outside_files_are_listed_unless_the_job_made_them() {
    let folder = tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    fs::create_dir(top.join("listed")).unwrap();
    for name in ["read", "looked", "appended", "target"] {
        fs::write(top.join(name), "text").unwrap();
    }
    symlink("target", top.join("link")).unwrap();
    let command = format!(
        "./script; T={}; cat $T/read $T/link /proc/uptime; test -e $T/looked; test -e $T/missing; ls $T/listed
        echo >> $T/appended; test -e $T/own; mkdir $T/own; echo > $T/own/file; cat $T/own/file",
        top.display()
    );
    let outside = observe(&bench(), &sample(), &command).1.outside;
    let below = outside.iter().filter_map(|(path, how)| Some((path.strip_prefix(&top).ok()?.to_str()?, *how)));
    let expected = [
        ("link", FileUse::Read),
        ("listed", FileUse::Listed),
        ("looked", FileUse::Looked),
        ("missing", FileUse::Looked),
        ("read", FileUse::Read),
    ];
    assert_eq!(below.collect::<Vec<_>>(), expected);
    for program in ["/bin/sh", "/bin/true", "/lib64/ld-linux-x86-64.so.2"] {
        assert_eq!(outside.get(Path::new(program)), Some(&FileUse::Read), "{program}");
    }
    assert!(!outside.keys().any(|path| path.starts_with("/proc") || path.starts_with("/tmp/.tearline-job")));
}

#[test]
fn a_changed_file_in_shared_memory_makes_another_judge() {
    let (project, file) = (Project::new(), tempfile::NamedTempFile::new_in("/dev/shm").unwrap());
    let line = format!("run --check 'test -d made || grep -q yes {}' -- mkdir made", file.path().display());
    for (text, status) in [("yes", 0), ("no", 1)] {
        fs::write(&file, text).unwrap();
        project.json(&line, status);
    }
}
