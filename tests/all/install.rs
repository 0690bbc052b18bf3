//! What a new installation needs: `doctor`, completions, the manual and the package. scripts/check-install.sh installs.

use crate::harness::{BINARY, Ended, NO_ADAPTER, Project};
use std::process::Command;

const SAVE: &str = "run --setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > f'";

/// Runs a line of bash, in which `$T` is the binary.
fn shell(project: &Project, line: &str) -> Ended {
    Ended::of(Command::new("bash").args(["-c", line]).env("T", BINARY).envs([NO_ADAPTER]).current_dir(project.path("")))
}

#[track_caller]
fn warning(doctor: &Ended, subject: &str) -> String {
    let line = doctor.stdout.lines().find(|line| line.starts_with(&format!("! {subject}")));
    assert!(doctor.status == 0 && line.is_some(), "{doctor:?}");
    line.unwrap_or_default().into()
}

#[test]
fn doctor_says_how_to_get_a_vulkan_driver() {
    let line = warning(&shell(&Project::new(), "$T doctor"), "gpu");
    assert!(line.contains("$VK_DRIVER_FILES") && line.contains("mesa-vulkan-drivers"), "{line}");
}

#[test]
fn doctor_names_the_filter_that_forbids_ptrace_and_run_refuses() {
    let project = Project::new();
    project.write("refuse.c", include_str!("install/refuse.c"));
    let line = warning(&shell(&project, "gcc refuse.c -o refuse && ./refuse $T doctor"), "ptrace");
    assert!(line.contains("not permitted") && line.contains("seccomp") && line.contains("allow ptrace"), "{line}");
    shell(&project, &format!("./refuse $T {SAVE}")).is_refusal("not permitted");
}

#[test]
fn doctor_names_the_limit_that_forbids_namespaces_and_run_still_judges() {
    let project = Project::new();
    // Each user namespace has limits of its own, so these bind only the test's child.
    project.write("limited", "echo 0 | tee /proc/sys/user/max_{user,mnt}_namespaces > /dev/null && exec \"$@\"");
    let line = warning(&shell(&project, "unshare -Ur bash limited $T doctor"), "namespaces");
    assert!(line.contains("sysctl user.max_user_namespaces=") && !line.contains("max_pid"), "{line}");
    let ended = shell(&project, &format!("unshare -Ur bash limited $T {SAVE}"));
    assert!(ended.status == 1 && ended.stdout.contains("namespaces"), "{ended:?}");
}

#[test]
fn bash_completes_commands_options_and_values() {
    let script = r#"source <($T completions Bash)
        try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _tearline "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        try tearline blo; try tearline run --no-cl; try tearline pool --tear se"#;
    assert_eq!(shell(&Project::new(), script).stdout, "blocklog\n--no-classes\nsectors\n");
}

#[test]
fn every_page_that_the_manual_refers_to_is_written() {
    let project = Project::new();
    let (page, all) = (project.run("man"), project.run("man pages"));
    assert!(page.stdout.contains(".TH tearline 1") && all.status == 0, "{page:?} {all:?}");
    let referred: Vec<_> = page.stdout.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(referred.contains(&r"tearline\-run"), "{referred:?}");
    for name in referred.iter().filter(|name| !name.ends_with("help")) {
        assert!(project.path(&format!("pages/{}.1", name.replace('\\', ""))).is_file(), "{name}");
    }
}
