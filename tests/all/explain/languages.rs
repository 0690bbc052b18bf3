//! One missing sync, behind a wrapper, in the words of four languages.

use super::{each, explain, list};
use crate::harness::{Ended, Project};
use serde_json::json;
use std::process::Command;
use tearline::model::{Frame, Site};

const PYTHON: &str = r#"import threading

def put(file, text):
    file.write(text)
    file.flush()  # wrapper

def commit(log, record):
    put(log, record)  # commits

def main():
    with open("log", "a") as log:
        commit(log, "a=1\n")  # calls
        print("ok", flush=True)

threading.Thread(target=main).start()
"#;

const GO: &str = r#"package main

import (
	"fmt"
	"os"
)

func put(file *os.File, text string) {
	file.Write([]byte(text)) // wrapper
}

func commit(log *os.File, record string) {
	put(log, record) // commits
}

func main() {
	log, _ := os.OpenFile("log", os.O_WRONLY|os.O_APPEND, 0)
	commit(log, "a=1\n") // calls
	fmt.Println("ok")
}
"#;

const RUST: &str = r#"use std::fs::File;
use std::io::Write;

fn put(file: &mut File, text: &str) {
    file.write_all(text.as_bytes()).unwrap(); // wrapper
}

fn commit(log: &mut File, record: &str) {
    put(log, record); // commits
}

fn main() {
    let mut log = File::options().append(true).open("log").unwrap();
    commit(&mut log, "a=1\n"); // calls
    println!("ok");
}
"#;

#[track_caller]
fn names_its_lines(file: &str, source: &str, build: &str, run: &str) {
    let project = Project::new();
    project.write(file, source);
    let built = Ended::of(Command::new("sh").args(["-ec", build]).current_dir(&project.0));
    assert_eq!(built.status, 0, "{built:?}");
    project.json(&format!("run --name kv --setup ': > log' --dump 'cat log' --allow empty-marks -- {run}"), 1);
    let [wrapper, commits, calls] = ["wrapper", "commits", "calls"]
        .map(|word| format!("{file}:{}", source.lines().position(|line| line.ends_with(word)).expect("a line") + 1));
    let trail = format!("at {wrapper}, from {commits}, {calls}");
    let report = project.run("explain kv").stdout;
    assert!(report.lines().take(24).any(|line| line.ends_with(&trail)), "{build}: no {trail} in\n{report}");
    let advised = |line: &str| line.contains(&format!("from {commits} in ")) && line.ends_with("commits");
    assert!(report.lines().any(advised) && !report.contains("cannot read"), "{build}: {report}");

    let example = explain(&project, "kv")["findings"][0]["example"].as_str().map(String::from).expect("a state");
    let mask = &project.json(&format!("show kv {example}"), 1)["mask"];
    assert!(list(&each(mask, "/callers")).contains(&json!([commits, calls])), "{build}: {mask:#}");
}

#[test]
fn c_names_the_callers_of_its_wrapper() {
    for flags in ["", "-O2"] {
        names_its_lines("kv.c", include_str!("kv.c"), &format!("cc -g {flags} kv.c -o kv"), "./kv");
    }
}

#[test]
fn python_names_the_lines_of_its_script_in_any_thread() {
    names_its_lines("kv.py", PYTHON, "true", "sh -c 'exec python3 $TEARLINE_ROOT/kv.py'");
}

#[test]
fn go_names_its_lines_even_when_stripped_and_inlined() {
    for flags in ["", "-trimpath -ldflags=-s\\ -w", "-buildmode=pie -ldflags=-s\\ -w"] {
        let build = format!("GOTOOLCHAIN=local CGO_ENABLED=0 go build {flags} -o kv kv.go");
        names_its_lines("kv.go", GO, &build, "./kv");
    }
}

#[test]
fn rust_names_its_lines_and_not_those_of_its_library() {
    names_its_lines("kv.rs", RUST, "rustc -g kv.rs", "./kv");
}

#[test]
fn an_interpreter_is_a_runtime_and_a_program_of_the_same_name_is_not() {
    let is_own = |module: &str, file: &str| {
        let frame = Frame { module: Some(module.into()), file: Some(file.into()), line: Some(1), ..Frame::default() };
        Site { thread: 1, thread_name: String::new(), frames: vec![frame] }.own_frame().is_some()
    };
    assert!(!is_own("/opt/node-20/bin/node", "/build/deps/uv/src/unix/fs.c"));
    assert!(!is_own("/opt/jdk/lib/libjava.so", "io_util_md.c"));
    assert!(!is_own("/opt/python/bin/python3.12", "Python/fileutils.c"));
    assert!(is_own("/home/me/raft/target/debug/node", "/home/me/raft/src/main.rs"));
}
