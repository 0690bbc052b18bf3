//! What is missing, hangs, crashes or fills up.

use crate::file_systems::{JUDGE, SAFE_SAVE};
use crate::harness::{Ended, Project, eventually};
use crate::turn;
use serde_json::json;
use std::fs;
use std::process::Stdio;

/// A check of the disk that does something in each state that lacks the folder `d`.
fn unless_made(action: &str) -> String {
    let fsck = format!("debugfs -R \"ls state\" $TEARLINE_IMAGE | grep -qw d || {action}");
    format!("run --name s --fs ext4 --fsck '{fsck}'")
}

#[test]
fn what_is_missing_is_named() {
    let (_turn, project) = (turn(), Project::new());
    let bare =
        |line: &str| Ended::of(project.command(line).env("PATH", "/nowhere").env("XDG_CACHE_HOME", project.path("c")));
    let refusal = bare("run --fs ext4 --check true -- /bin/true");
    refusal.fails_with("qemu-system-x86");
    assert!(bare("doctor").stdout.contains("lacks what Debian calls qemu-system-x86"));

    project.write("vmlinuz", "text");
    for (options, cause) in [
        ("--fs ext4 --kernel vmlinuz", "no bzImage"),
        ("--fs ext4 --kernel none", "No such file"),
        ("--fs nofs", "mkfs.nofs: not found"),
        ("--fs ext4 --mount-options nonsense", "Unknown parameter 'nonsense'"),
        ("--fs ext4 --fsck false", "with no crash"),
        ("--fs ext4,xfs", "takes one name"),
        ("--fs fuse.x", "needs --mkfs"),
        ("--fs ext4 --sector 100", "--sector 512"),
        ("--fs ext4 --crashes 2", "cannot go with"),
        ("--fs ext4 --ignore t", "cannot go with --ignore"),
        ("--fsck true", "--fs"),
    ] {
        project.run(&format!("run {options} {JUDGE} -- {SAFE_SAVE}")).fails_with(cause);
    }
    project.run("guest-agent").fails_with("only for tearline's own guests");
}

#[test]
fn a_full_disk_is_an_error_even_if_the_program_exits_0() {
    let (_turn, project) = (turn(), Project::new());
    project.run("run --fs ext4 --dump ls -- sh -c 'fallocate -l 600M f; true'").fails_with("is full");
    project.run("run --fs ext4 --setup 'yes | head -c 65M > f' --dump ls -- touch g").fails_with("at most 64 MiB");
}

#[test]
fn a_crash_of_the_kernel_is_red_with_its_log() {
    let (_turn, project) = (turn(), Project::new());
    project.json(&format!("{} --fail-fast -- mkdir d", unless_made("echo c > /proc/sysrq-trigger")), 1);
    let state = project.json("show s first-red", 1);
    assert!(state["oracle_bits"] == json!(["oops"]) && state["output"].to_string().contains("sysrq triggered crash"));
}

#[test]
fn a_guest_that_hangs_leaves_its_state_unjudged() {
    let (_turn, project) = (turn(), Project::new());
    let report = project.json(&format!("{} --timeout 6s --budget 12s -- mkdir d", unless_made("sleep 999")), 3);
    assert!(report.to_string().contains("the guest hangs"), "{report:#}");
}

#[test]
fn no_guest_outlives_a_tearline_that_is_killed() {
    let (_turn, project) = (turn(), Project::new());
    let mut command = project.command("run --fs ext4 --dump ls -- sh -c ': > f; sleep 999'");
    let mut tearline = command.stderr(Stdio::null()).spawn().unwrap();
    let status = |id: &str| fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    let is_its_guest =
        |id: &String| status(id).contains("qemu") && status(id).contains(&format!("PPid:\t{}\n", tearline.id()));
    let processes = || fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut guests = Vec::new();
    assert!(eventually(|| {
        guests = processes().filter(is_its_guest).collect();
        !guests.is_empty()
    }));
    tearline.kill().and_then(|()| tearline.wait()).unwrap();
    assert!(eventually(|| guests.iter().all(|id| status(id).is_empty() || status(id).contains("zombie"))));
}
