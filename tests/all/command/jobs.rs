//! What a command finds in its job, and that nothing outlives the job.

use super::eventually;
use bytes::Bytes;
use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use tearline::internals::{
    CommandResult, Environment, Isolation, Job, ObservedJob, SandboxPool, SharedPaths, TraceError, namespaces_available,
};
use tearline::model::{Body, Contents, Exit, FileId, Image, Inode};
use tempfile::tempdir;

/// Starts a daemon that leaves its session and holds a lock on `$SHARED/lock`, and waits until it does.
const DAEMON: &str = "setsid -f flock $SHARED/lock sh -c 'touch $SHARED/up; sleep 600'
    until [ -e $SHARED/up ]; do sleep 0.01; done";

fn namespaces() -> Isolation {
    Isolation::in_namespaces().expect("these tests need namespaces")
}

/// As root, that includes the kind that everyone else gets.
fn every_isolation() -> [Isolation; 3] {
    [namespaces(), Isolation::Unprivileged, Isolation::Folder]
}

fn empty_job(isolation: Isolation) -> ObservedJob {
    sharing(isolation, &[])
}

fn sharing(isolation: Isolation, shared: &[&Path]) -> ObservedJob {
    let sandbox = SharedPaths::new(shared.iter().map(|path| path.into()).collect(), Vec::new());
    ObservedJob::start(&SandboxPool::new(isolation).within(sandbox), &Image::new(Inode::devices(Vec::new())), None)
        .expect("a job")
}

fn attempt(job: &mut ObservedJob, command: &str, shared: &Path) -> Result<CommandResult, TraceError> {
    let mut environment: Environment = env::vars_os().filter(|(name, _)| name == "PATH").collect();
    environment.insert("SHARED".into(), shared.into());
    job.run(command, &environment, Duration::from_secs(120), &|| false)
}

fn output(job: &mut ObservedJob, command: &str, shared: &Path) -> String {
    let ran = attempt(job, command, shared).expect("a command runs");
    assert_eq!(ran.exit, Exit::SUCCESS, "{command}: {}", ran.output);
    ran.output.to_string()
}

fn daemon_lives(shared: &Path) -> bool {
    File::open(shared.join("lock")).expect("the daemon's lock").try_lock().is_err()
}

#[test]
fn a_tree_keeps_its_links_permissions_and_holes() {
    let directory = |entries: &[(&'static str, u32)]| {
        Body::Directory(entries.iter().map(|(name, file)| (Bytes::from(*name), FileId(*file))).collect())
    };
    let mut sparse = Contents::zeros(1 << 36);
    sparse.write(1 << 35, "far".into());
    let inodes = [
        (0o755, directory(&[("d", 1), ("f", 2), ("sparse", 4)])),
        (0o500, directory(&[("hard", 2), ("soft", 3)])),
        (0o640, Body::File(Bytes::from("text\n").into())),
        (0o777, Body::Symlink("../f".into())),
        (0o600, Body::File(sparse)),
        (0o600, Body::File(Bytes::from("unnamed").into())),
    ];
    let image = Image::new(inodes.map(|(permissions, body)| Inode::new(permissions, body)).into());
    let look = "ls; stat -c %a d f; stat -c %h f; [ f -ef d/hard ] && readlink d/soft; cat d/soft; stat -c %s sparse
        tail -c +34359738369 sparse | head -c 3; [ $(stat -c %b sparse) -lt 9999 ]";
    for isolation in every_isolation() {
        let mut job = ObservedJob::untraced(Job::new(isolation, &image).unwrap(), "no tracer".into());
        let seen = output(&mut job, look, Path::new(""));
        assert_eq!(seen, "d\nf\nsparse\n500\n640\n2\n../f\ntext\n68719476736\nfar", "{isolation:?}");
    }
}

#[test]
fn jobs_share_one_path_and_no_files_processes_or_network() {
    assert_eq!(namespaces_available(), Ok(()));
    let look = "pwd; ls; touch mine; echo $$; tail -n +3 /proc/net/dev | cut -d: -f1 | grep -w lo
        grep -q 127.0.0.1 /proc/net/fib_trie";
    let network = |job: &mut ObservedJob| output(job, "readlink /proc/self/ns/net", Path::new(""));
    for isolation in [namespaces(), Isolation::Unprivileged] {
        let mut jobs = [empty_job(isolation), empty_job(isolation)];
        for job in &mut jobs {
            assert_eq!(output(job, look, Path::new("")), "/tmp/.tearline-job/state\n3\n    lo\n");
        }
        let [first, second] = &mut jobs;
        assert_eq!(network(first), network(first));
        assert_ne!(network(first), network(second));
        assert!(!first.job.state().exists());
    }
}

#[test]
fn a_daemon_lives_until_its_job_ends() {
    for isolation in every_isolation() {
        let shared = tempdir().unwrap();
        let mut job = sharing(isolation, &[shared.path()]);
        output(&mut job, DAEMON, shared.path());
        output(&mut job, "! flock -n $SHARED/lock true", shared.path());
        let state = job.job.state();
        drop(job);
        assert!(!state.exists());
        eventually("the daemon ends", || !daemon_lives(shared.path()));
    }
}

/// The test runs itself as the process to be killed.
#[test]
fn a_killed_tearline_leaves_no_process_and_no_scratch() {
    if let (Some(shared), Ok(index)) = (env::var_os("JOBS_TEST_SHARED"), env::var("JOBS_TEST_ISOLATION")) {
        let mut job = sharing(every_isolation()[index.parse::<usize>().unwrap()], &[shared.as_ref()]);
        output(&mut job, &format!("{DAEMON}; sleep 600"), Path::new(&shared));
    }
    for index in 0..every_isolation().len() {
        let (shared, scratch) = (tempdir().unwrap(), tempdir().unwrap());
        let mut victim = Command::new(env::current_exe().unwrap())
            .arg("a_killed_tearline_leaves_no_process_and_no_scratch")
            .envs([("JOBS_TEST_SHARED", shared.path()), ("TMPDIR", scratch.path())])
            .env("JOBS_TEST_ISOLATION", index.to_string())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the daemon starts", || shared.path().join("up").exists());
        assert!(daemon_lives(shared.path()));
        victim.kill().unwrap();
        victim.wait().unwrap();
        eventually("the daemon ends", || !daemon_lives(shared.path()));
        eventually("the scratch goes", || fs::read_dir(scratch.path()).unwrap().next().is_none());
    }
}

#[test]
fn without_namespaces_a_job_is_told_its_folder() {
    let mut job = empty_job(Isolation::Folder);
    assert_eq!(output(&mut job, "echo $TEARLINE_JOB/state", Path::new("")).trim(), job.job.state().to_str().unwrap());
}

#[test]
fn input_is_empty_and_long_output_keeps_its_ends() {
    let seen = output(&mut empty_job(namespaces()), "cat; echo first; seq 200000; echo last >&2", Path::new(""));
    assert!(seen.starts_with("first\n1\n") && seen.ends_with("200000\nlast\n") && seen.contains("bytes left out"));
    assert!(seen.len() < 17_000);
}

#[test]
fn a_full_scratch_space_is_our_failure_and_not_the_commands() {
    // Only root keeps the right to shrink its job's own tmpfs, so the job is made root in a user namespace.
    if !nix::unistd::geteuid().is_root() {
        let mut as_root = Command::new("unshare");
        as_root.arg("--map-root-user").arg(env::current_exe().unwrap()).arg("a_full_scratch_space_is_our_failure");
        return assert!(as_root.stdout(Stdio::null()).status().unwrap().success());
    }
    let mut job = empty_job(Isolation::Unprivileged);
    output(&mut job, "mount --options-mode ignore -o remount,size=4m /tmp/.tearline-job", Path::new(""));
    let result = attempt(&mut job, "head -c 5000000 /dev/zero > big", Path::new(""));
    assert!(matches!(result, Err(TraceError::ScratchFull)), "{result:?}");
}
