//! Files outside the working folder.

use super::{GREEN, NO_NAMESPACES, ORDINARY_USER, RED, SAFE_SAVE, behind};
use crate::harness::{Ended, Project};
use std::fs;
use std::process::Command;

/// Each changes the folder `mine` in its own way.
const HARMS: [&str; 10] = [
    "echo more >> a",
    "echo other > a",
    "mv a moved",
    "rm -r d",
    "chmod 600 a",
    "perl -e \"open F, q(a); chmod 0600, *F\"",
    "echo new > made",
    "mkdir -p t/u made && echo > t/u/v && mv t made/t",
    "perl -MSocket -e \"socket S, AF_UNIX, SOCK_STREAM, 0; bind S, pack_sockaddr_un q(made) or die\"",
    "ln a $OLDPWD/second && echo more >> $OLDPWD/second; rm -f $OLDPWD/second",
];

/// A folder in which nothing is taken for temporary.
fn lasting() -> Project {
    Project(tempfile::tempdir_in("/var/tmp").unwrap())
}

fn with_files() -> Project {
    let project = lasting();
    ["mine/a", "mine/d/b"].iter().for_each(|name| project.write(name, "precious\n"));
    project
}

fn tree(project: &Project) -> String {
    let list = "find mine -printf '%p %m %s\n' | sort; grep -r . mine";
    Ended::of(Command::new("sh").args(["-c", list]).current_dir(project.path(""))).stdout
}

#[test]
fn neither_a_program_nor_a_check_changes_the_users_files() {
    let root = if nix::unistd::geteuid().is_root() { "" } else { "unshare -Ur" };
    let without = [NO_NAMESPACES.into(), format!("{NO_NAMESPACES} {ORDINARY_USER}")];
    for wrapper in [root.into(), ORDINARY_USER.into()].iter().chain(&without) {
        let (project, has_layer) = (with_files(), !without.contains(wrapper));
        let before = tree(&project);
        for harm in HARMS {
            let (harm, status) = (format!("(cd $TEARLINE_ROOT/mine; {harm})"), if has_layer { " || exit" } else { "" });
            for (check, program) in [(&harm[..], "true"), ("true", &harm)] {
                let judge = format!("--setup 'echo old > f' --check '{check}{status}; test -s f'");
                let ended = behind(wrapper, &project, &format!("run {judge} -- sh -c '{program}{status}; echo >> f'"));
                match has_layer || harm.contains("made") {
                    true => assert_eq!(ended.status, GREEN, "{wrapper} {harm} {ended:?}"),
                    false => ended.is_refusal("--share"),
                }
                assert_eq!(tree(&project), before, "{wrapper} {harm}");
            }
        }
    }
}

#[test]
fn a_check_that_cannot_be_traced_changes_none_either() {
    let project = with_files();
    project.write("refuse.c", include_str!("../install/refuse.c"));
    project.compile("refuse.c -o refuse");
    project.unpack("qcow2-writeback");
    let (before, harms) = (tree(&project), HARMS.join("; "));
    for wrapper in ["./refuse".into(), format!("{NO_NAMESPACES} ./refuse")] {
        let check = format!("cat $TEARLINE_IMAGE > copy && (cd $TEARLINE_ROOT/mine; {harms}; true)");
        let line =
            format!("blocklog qcow2-writeback.log --base qcow2-writeback.base.img --tear none --check '{check}'");
        let ended = behind(&wrapper, &project, &line);
        assert_eq!((ended.status, tree(&project)), (GREEN, before.clone()), "{ended:?}");
    }
}

#[test]
fn the_set_up_and_what_is_shared_are_written_for_real() {
    for wrapper in ["", NO_NAMESPACES] {
        let project = with_files();
        let setup = "--setup 'echo old > f; echo once >> $TEARLINE_ROOT/set-up'";
        let judge = "--check 'cat f; echo check > $TEARLINE_ROOT/mine/a'";
        let program = format!("sh -c 'echo program > $TEARLINE_ROOT/mine/made; {SAFE_SAVE}'");
        let ended = behind(wrapper, &project, &format!("run --share mine {setup} {judge} -- {program}"));
        assert_eq!(ended.status, GREEN, "{ended:?}");
        let written = ["set-up", "mine/a", "mine/made"].map(|name| fs::read_to_string(project.path(name)).unwrap());
        assert_eq!(written, ["once\n", "check\n", "program\n"]);
        project.run("run --share typo --check 'cat f' -- touch f").is_refusal("cannot share \"typo\"");
    }
}

#[test]
fn a_copy_in_a_temporary_folder_or_a_cache_does_not_outlast_the_crash() {
    let project = lasting();
    project.write("cache/.keep", "");
    let name = project.0.path().file_name().unwrap().display().to_string();
    let places = [
        format!("/dev/shm/{name}"),
        format!("/tmp/{name}"),
        "$XDG_CACHE_HOME/f".into(),
        "$TEARLINE_ROOT/__pycache__/f".into(),
    ];
    for (wrapper, copy) in places.iter().map(|it| ("", it)).chain([(NO_NAMESPACES, &places[0])]) {
        let wrapper = format!("XDG_CACHE_HOME={} {wrapper}", project.path("cache").display());
        for (save, status) in [("echo new > f; sync", RED), (SAFE_SAVE, GREEN)] {
            let judge = format!("--setup 'echo old > f' --check 'cp {copy} f; grep -qx -e old -e new f'");
            let program = format!("sh -c 'mkdir -p $(dirname {copy}); echo new > {copy}; {save}'");
            let ended = behind(&wrapper, &project, &format!("run {judge} -- {program}"));
            assert_eq!(ended.status, status, "{copy} {ended:?}");
        }
    }
}

#[test]
fn parallel_checks_have_temporary_files_of_their_own() {
    for wrapper in ["", NO_NAMESPACES] {
        let project = Project::new();
        let copy = project.path("copy").display().to_string();
        let check = format!("! test -e {copy} && cat f > {copy} && sleep 0.05 && grep -q . {copy}");
        let check = if wrapper.is_empty() { &check } else { check.split_once("&& ").unwrap().1 };
        let line = format!("run --json --no-classes --jobs 4 --tear none --setup 'echo a > f' --check '{check}'");
        let ended = behind(wrapper, &project, &format!("{line} -- sh -c 'echo b > f'"));
        let report: serde_json::Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
        assert_eq!([&report["red"], &report["unjudged"]], ["2", "0"], "{report}");
    }
}

#[test]
fn a_judge_that_reads_what_the_program_wrote_outside_is_an_error_that_also_settles() {
    for project in [lasting(), Project::new()] {
        project.write("home/f", "old\n");
        let line = |options: &str, save: &str| {
            let check = "cat g; grep -qx -e old -e new $TEARLINE_ROOT/home/f";
            format!("run --name it {options} --check '{check}' -- sh -c ': > g; cd $TEARLINE_ROOT/home; {save}'")
        };
        for options in ["", "--share home"] {
            let ended = project.run(&line(options, "echo old > f"));
            ended.is_refusal(&format!("{:?}", project.path("home/f")));
            ended.is_refusal(&format!("--also {:?}", project.path("home")));
        }
        for options in ["--also home", "--also home --no-classes", "--also home --free-running"] {
            project.json(&line(options, SAFE_SAVE), GREEN);
            project.json(&line(options, "echo new > f; sync f"), RED);
        }
        assert_eq!(fs::read_to_string(project.path("home/f")).unwrap(), "old\n");
        project.json(&line("--ignore '*/home/f'", "echo new > f"), GREEN);
    }
}

#[test]
fn a_folder_that_only_a_crashed_state_leads_to_is_an_error_too() {
    let project = lasting();
    let judge = "--setup 'echo old > f' --check 'test -s f || test -e $TEARLINE_ROOT/backup/f'";
    let program = "sh -c 'mkdir $TEARLINE_ROOT/backup; cp f $TEARLINE_ROOT/backup; echo new > f'";
    let ended = project.run(&format!("run {judge} -- {program}"));
    assert!(ended.status == 2 && ended.stderr.contains(&format!("--also {:?}", project.path("backup"))), "{ended:?}");
    project.json("gate", 3);
}

#[test]
fn an_also_folder_is_in_its_own_place_on_the_working_folders_file_system() {
    for (wrapper, options) in [("", ""), ("", "--free-running"), (ORDINARY_USER, "")] {
        let project = lasting();
        let home = project.path("new/home").display().to_string();
        let judge = format!("--also new/home --recover 'ln g {home}/g' --dump 'cd {home}; pwd -P; cat f g'");
        let save = |sync| {
            format!("echo new > t; {sync} perl -e \"rename q(t), q({home}/f) or die\"; sync -f .; test \"$(ls)\" = g")
        };
        for (sync, status) in [("sync t;", GREEN), ("", RED)] {
            let line = format!("run --name it {options} --setup 'echo g > g' {judge} -- sh -c '{}'", save(sync));
            let ended = behind(wrapper, &project, &line);
            assert!(ended.status == status && ended.stdout.contains("ending \"g\""), "{ended:?}");
        }
        assert!(project.run("explain it").stdout.contains(&format!("rename work/t -> also{home}/f")));
        assert!(!project.path("new").exists());
        if options.is_empty() {
            assert_eq!(behind(wrapper, &project, "replay it").status, GREEN);
        }
    }
    Project::new().run("run --also /tmp --check 'cat f' -- touch f").is_refusal("name a folder further down");
}

#[test]
fn a_move_from_another_device_is_named_as_the_cause() {
    let project = Project::new();
    let line = |save: &str| format!("run --name it --setup 'echo old > f' --dump 'cat f' -- sh -c '{save}'");
    project.json(&line("echo new > /tmp/t; sync /tmp/t; mv /tmp/t f; sync"), RED);
    assert!(project.run("explain it").stdout.contains("\"/tmp/t\" is on another device"));
    project.run(&line("echo new > /tmp/t; perl -e \"rename q(/tmp/t), q(f) or die\"")).is_refusal("failed with EXDEV");
    project.json(&line(SAFE_SAVE), GREEN);
}

#[test]
fn a_command_that_drops_its_privileges_reaches_the_state() {
    let other =
        if nix::unistd::geteuid().is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "env" };
    let judge = format!("--setup 'chmod 777 .; echo old > f' --dump '{other} cat $PWD/f $TEARLINE_MARKS | head -1'");
    let report = Project::new().json(&format!("run {judge} -- {other} sh -c 'cd $PWD && {SAFE_SAVE}'"), GREEN);
    assert!(report["versions"][1].as_str().unwrap().ends_with("\"new\""), "{report}");
}

#[test]
fn without_namespaces_a_new_folder_stays_if_someone_else_has_used_it() {
    let project = with_files();
    let program = "mkdir $TEARLINE_ROOT/new; : > $TEARLINE_ROOT/new/own; until test -e $TEARLINE_ROOT/new/theirs; do sleep 0.05; done; : > f";
    std::thread::scope(|scope| {
        let run =
            scope.spawn(|| behind(NO_NAMESPACES, &project, &format!("run --check 'cat f; true' -- sh -c '{program}'")));
        assert!(crate::harness::eventually(|| project.path("new/own").exists()));
        project.write("new/theirs", "");
        assert_eq!(run.join().unwrap().status, GREEN);
    });
    assert!(project.path("new/theirs").exists() && !project.path("new/own").exists());
    behind(NO_NAMESPACES, &project, "run --check 'cat f; chattr +d $TEARLINE_ROOT/mine/a' -- touch f")
        .is_refusal("--share");
}

#[test]
fn without_namespaces_a_32_bit_call_changes_no_file() {
    let project = with_files();
    // Call 10 of the 32-bit ABI is `unlink`. Without PIE the path has a 32-bit address.
    let path = project.path("mine/a");
    let source = format!(r#"int main() {{ int r; asm volatile("int $0x80" : "=a"(r) : "a"(10), "b"({path:?})); }}"#);
    project.write("unlink.c", &source);
    project.compile("-no-pie -o unlink unlink.c");
    for (check, program) in [("$TEARLINE_ROOT/unlink", "true"), ("true", "$TEARLINE_ROOT/unlink")] {
        let line = format!("run --check 'cat f; {check}; true' -- sh -c '{program}; : > f'");
        behind(NO_NAMESPACES, &project, &line).is_refusal("32-bit");
        assert!(path.exists());
    }
}

#[test]
fn no_other_way_to_an_outside_file_hides_that_it_is_untested() {
    let project = with_files();
    fs::hard_link(project.path("mine/d/b"), project.path("other")).unwrap();
    for check in ["test -s other", "mv mine moved; test -s moved/d/b"] {
        let program = "sh -c ': > f; echo new > $TEARLINE_ROOT/mine/d/b'";
        project.run(&format!("run --check 'cat f; cd $TEARLINE_ROOT; {check}' -- {program}")).is_refusal("mine/d/b");
    }
    let home = Project::new();
    let line = "run --check 'cat f ~/.config; true' -- sh -c ': > f; echo new > ~/.config'";
    behind(&format!("HOME={}", home.path("").display()), &project, line).is_refusal("--also");
}

#[test]
fn a_write_that_the_layer_cannot_take_is_an_error() {
    let project = with_files();
    // An ordinary user gets no overlay on a folder with a mount below it.
    let wrapper = format!("unshare -Urm sh -c 'mount -t tmpfs other mine/d && exec \"$@\"' sh {ORDINARY_USER}");
    for (check, program) in [("true", "echo > $TEARLINE_ROOT/mine/a"), ("echo >> $TEARLINE_ROOT/mine/a", "true")] {
        let line = format!("run --check 'cat f; {check}; true' -- sh -c '{program}; : > f'");
        behind(&wrapper, &project, &line).is_refusal("which the sandbox cannot copy");
        assert_eq!(behind(&wrapper, &project, &line.replace("mine/a", "mine/d/new")).status, GREEN);
    }
}
