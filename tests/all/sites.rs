//! Where operations came from. Each expected line is found in the source by its text.

#![cfg(test)]

use crate::harness::{Ended, Project};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tearline::internals::{Program, SiteView, record_program};
use tearline::model::{Frame, Site, SiteId, Sites, Stream};

const SAVE: &str = r#"#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static inline __attribute__((always_inline)) void put(int file) {
	if (write(file, "new", 3) != 3) _exit(1);
}
void *save(void *unused) {
    int file = open("f.tmp", O_WRONLY | O_CREAT, 0644);
    put(file);
    if (fsync(file)) _exit(1);
    return 0;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, save, 0);
    pthread_join(thread, 0);
    if (rename("f.tmp", "f")) _exit(1);
    return 0;
}
"#;

fn line_of(text: &str) -> u32 {
    SAVE.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

fn shell(project: &Project, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(&project.0).status().unwrap().success());
}

fn built(script: &str) -> Project {
    let project = Project::new();
    project.write("save.c", SAVE);
    shell(&project, script);
    project
}

fn record(root: impl AsRef<Path>) -> Stream {
    let program = Program { root: root.as_ref().into(), ..crate::recorder::program("", &["./save"]) };
    record_program(&program, &|| false).unwrap().stream
}

/// The thread and place of the create, the write, the sync and the rename.
fn places(stream: &Stream) -> Vec<(u32, String)> {
    (0..4).map(|event| stream.sites.of(event).unwrap()).map(|site| (site.thread, site.place().unwrap())).collect()
}

fn true_places() -> Vec<(u32, String)> {
    let calls = [(2, "open("), (2, "write("), (2, "fsync("), (1, "rename(")];
    calls.map(|(thread, call)| (thread, format!("save.c:{}", line_of(call)))).into()
}

#[test]
fn operations_and_barriers_have_their_thread_and_line_however_the_program_is_built() {
    for flags in ["", "-O2 -D_FORTIFY_SOURCE=2", "-O2 -static", "-no-pie -gz"] {
        let stream = record(&built(&format!("gcc -g -pthread {flags} save.c -o save")).0);
        assert_eq!(places(&stream), true_places(), "{flags}");
        let write = stream.sites.of(1).unwrap();
        let stack = write.frames[write.focus().unwrap()..].iter().take(2);
        let stack: Vec<_> = stack.map(|it| (it.function.as_deref().unwrap(), it.line.unwrap(), it.inlined)).collect();
        assert_eq!(stack, [("put", line_of("write("), true), ("save", line_of("put(file)"), false)], "{flags}");
    }
}

#[test]
fn a_separate_debug_file_is_used_only_if_it_is_of_the_same_build() {
    let project = built(
        "gcc -g -pthread save.c -o save; mkdir .debug; objcopy --only-keep-debug save .debug/save.dbg
         objcopy --strip-debug --add-gnu-debuglink=.debug/save.dbg save",
    );
    assert_eq!(places(&record(&project.0)), true_places());
    shell(&project, "echo >> .debug/save.dbg");
    assert_eq!(places(&record(&project.0))[2..], [(2, "save in save".into()), (1, "main in save".into())]);
}

#[test]
fn the_source_is_shown_around_the_line() {
    let project = built("gcc -g -pthread save.c -o save");
    let sites = record(&project.0).sites;
    let view = SiteView::new(&sites, sites.of_events[&1], None, 1).unwrap();
    let lines: Vec<_> = view.source.iter().map(|line| (line.number, line.current)).collect();
    let line = line_of("write(");
    assert_eq!(lines, [(line - 1, false), (line, true), (line + 1, false)]);
    assert_eq!(view.source[1].text, r#"    if (write(file, "new", 3) != 3) _exit(1);"#);
}

#[test]
fn a_program_that_the_set_up_built_keeps_its_source() {
    let project = built("true");
    let setup = "cp $TEARLINE_ROOT/save.c . && gcc -g -pthread save.c -o save";
    let program = Program { root: project.0.path().into(), ..crate::recorder::program(setup, &["env", "./save"]) };
    let stream = record_program(&program, &|| false).unwrap().stream;
    assert_eq!(places(&stream), true_places());
    let view = SiteView::new(&stream.sites, stream.sites.of_events[&3], None, 0).unwrap();
    assert!(view.source[0].text.contains("rename("), "{view:?}");
}

#[test]
fn a_source_that_is_no_plain_text_file_is_explained_or_escaped() {
    let project = built("mkfifo pipe; truncate -s 1G huge; printf 'a\\033[2Jb\\r\\n' > escape; : > empty");
    let view = |name: &str| {
        let frame = Frame { file: Some(project.path(name).display().to_string()), line: Some(1), ..Frame::default() };
        let site = Site { thread: 1, thread_name: "t".into(), frames: vec![frame] };
        SiteView::new(&Sites { distinct: vec![site], ..Sites::default() }, SiteId(0), None, 3).unwrap()
    };
    for (name, why) in [("pipe", "not a regular file"), ("huge", "too large"), ("empty", "no longer has a line 1")] {
        assert!(view(name).no_source.unwrap().contains(why), "{name}");
    }
    assert_eq!(view("escape").source[0].text, r"a\u{1b}[2Jb");
}

#[test]
fn rusts_library_is_passed_over_in_a_build_with_no_lines() {
    let frame = |name: &str| Frame { function: Some(name.into()), module: Some("/srv/db".into()), ..Frame::default() };
    let frames = ["<std::fs::File as std::io::Write>::write", "core::fmt::write", "db::commit"].map(frame).into();
    assert_eq!(Site { thread: 1, thread_name: "t".into(), frames }.place().unwrap(), "db::commit in db");
}

#[test]
fn show_gives_each_pending_write_its_line_of_the_script() {
    let project = Project::new();
    project.write("two.pool", "create a\r\ncommit\r\n\r\nwrite a 100\r\ncommit\r\n");
    let report = project.json("pool two.pool --backend reference", 0);
    let first_of = |segment: &Value| format!("show two.pool {}", segment["first"].as_str().unwrap());
    let segments = report["segments"].as_array().unwrap().iter().filter(|segment| segment["operations"] != 0);
    let shows: Vec<_> = segments.map(first_of).collect();
    let landed = project.json(&shows[0], 0)["mask"][0].clone();
    assert_eq!((&landed["file"], &landed["line"]), (&"two.pool".into(), &2.into()));
    assert!(project.run(shows.last().unwrap()).stdout.contains(", at two.pool:5\n"));
}

/// Serves one build's debug file and source on loopback, by debuginfod's protocol, and gives its address.
fn serve(build_id: String, folder: PathBuf) -> String {
    crate::harness::serve(move |path| match path.strip_prefix(&format!("/buildid/{build_id}/"))? {
        "debuginfo" => fs::read(folder.join("save")).ok(),
        rest => (rest.starts_with("source/") && rest.ends_with("save.c")).then(|| SAVE.into()),
    })
}

/// The variable is the whole process's, so the test runs its second half in a copy of this binary.
#[test]
fn lines_and_sources_are_fetched_by_build_id_when_a_server_is_named() {
    if let Some(root) = env::var_os("STRIPPED_PROJECT") {
        let stream = record(root);
        assert_eq!(places(&stream), true_places());
        let view = SiteView::new(&stream.sites, stream.sites.of_events[&3], None, 0).unwrap();
        return assert!(view.source[0].text.contains("rename("), "{view:?}");
    }
    let id = "5ca1ab1e".repeat(5);
    let build = format!("gcc -g -pthread -Wl,--build-id=0x{id} save.c -o served/save");
    let project = built(&format!("mkdir served; {build}; strip served/save -o save; rm save.c"));
    assert!(places(&record(&project.0)).iter().all(|(_, place)| place.starts_with("save+0x")));

    let mut copy = Command::new(env::current_exe().unwrap());
    copy.args(["--exact", std::thread::current().name().unwrap()]).env("STRIPPED_PROJECT", project.0.path());
    copy.env("DEBUGINFOD_URLS", serve(id, project.path("served"))).env("no_proxy", "127.0.0.1");
    let ended = Ended::of(copy.env("DEBUGINFOD_CACHE_PATH", project.path("cache")));
    assert!(ended.status == 0 && ended.stdout.contains("1 passed"), "{ended:?}");
}
