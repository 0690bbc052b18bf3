//! Records programs, and reads the streams that they give.

#![cfg(test)]

mod async_io;
mod calls;
mod running;
mod tools;

use std::ffi::OsString;
use std::fs;
use std::process::Command;
use tearline::internals::{Program, Recording, record_program};
use tearline::model::{Change, CrashModel, Event, FileId, Image, Plan, Scope, Stream, Tear};

pub fn program(setup: &str, arguments: &[&str]) -> Program {
    Program {
        arguments: arguments.iter().map(OsString::from).collect(),
        setup: (!setup.is_empty()).then(|| setup.into()),
        root: "/".into(),
        store: "/nonexistent".into(),
        ..Program::default()
    }
}

fn shell(setup: &str, script: &str) -> Program {
    program(setup, &["sh", "-c", script])
}

fn record(program: &Program) -> Recording {
    record_program(program, &|| false).unwrap_or_else(|error| panic!("{error}"))
}

fn failure(program: &Program) -> String {
    record_program(program, &|| false).map(|recording| story(&recording.stream)).unwrap_err().to_string()
}

const PRELUDE: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#define OK(call) ({ long r = (long)(call); if (r == -1) { perror(#call); exit(9); } r; })
#define FAILS(call) if ((call) != -1) { fputs("succeeded: " #call, stderr); exit(9); }
"#;

/// Compiles the body of `main`, and gives a program that names the binary by a relative path.
pub fn compile(setup: &str, flags: &[&str], declarations: &str, body: &str) -> (tempfile::TempDir, Program) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.c"), format!("{PRELUDE}{declarations}\nint main() {{ {body} }}")).unwrap();
    let gcc = Command::new("gcc").args(["-w", "-pthread", "main.c"]).args(flags).current_dir(&folder).status();
    assert!(gcc.unwrap().success());
    let program = Program { root: folder.path().into(), ..program(setup, &["./a.out"]) };
    (folder, program)
}

/// The program must give the same events when it runs freely.
fn record_c(setup: &str, body: &str) -> Recording {
    let (_folder, program) = compile(setup, &[], "", body);
    let (scheduled, free) = (record(&program), record(&Program { free_running: true, ..program }));
    assert_eq!(story(&free.stream), story(&scheduled.stream));
    scheduled
}

/// The image after the whole stream, as the model computes it.
fn end(stream: &Stream) -> Image {
    Plan::new(stream.clone(), CrashModel::new(Tear::Half)).unwrap().crash_free(stream.events.len())
}

fn find(image: &Image, path: &str) -> Option<FileId> {
    path.split('/').try_fold(FileId::ROOT, |directory, name| image.entries(directory).get(name.as_bytes()).copied())
}

fn text(image: &Image, path: &str) -> String {
    let contents = image.contents(find(image, path).unwrap()).unwrap();
    String::from_utf8(contents.read(0..contents.size())).unwrap()
}

/// A line an event. A barrier's file goes by the last name that it was given.
pub fn story(stream: &Stream) -> Vec<String> {
    let base = Image::new(stream.base.clone());
    let files = (0..stream.base.len() as u32).map(FileId);
    let mut names: Vec<_> = files.flat_map(|file| base.entries(file).clone()).collect();
    names.push((".".into(), FileId::ROOT));
    let mut line = |event: &Event| {
        let name = |file: &FileId| {
            let found = names.iter().rfind(|(_, named)| named == file);
            found.map_or("?".into(), |(name, _)| String::from_utf8_lossy(name).into_owned())
        };
        match event {
            Event::Mark(text) => format!("mark {}", String::from_utf8_lossy(text)),
            Event::Barrier(barrier) => match &barrier.scope {
                Scope::File(file) => format!("sync {}", name(file)),
                Scope::Range(file, range) => format!("sync {} {range:?}", name(file)),
                Scope::Data(file) => format!("datasync {}", name(file)),
                Scope::OperationAndAttributes(event) => {
                    format!("sync attributes and {}", stream.operation(*event).purpose)
                }
                Scope::Operation(event) => format!("sync only {}", stream.operation(*event).purpose),
                Scope::Failed(..) => "a sync fails".into(),
                Scope::Everything => "sync everything".into(),
            },
            Event::Operation(operation) => {
                if let Change::Names { bindings, .. } = &operation.change {
                    names.extend(bindings.iter().filter_map(|binding| Some((binding.name.clone(), binding.target?))));
                }
                operation.purpose.clone()
            }
        }
    };
    stream.events.iter().map(&mut line).collect()
}

/// The events are those of `expected`, parted by semicolons, and then the exit mark.
#[track_caller]
fn assert_story(recording: &Recording, expected: &str) {
    let expected: Vec<_> = expected.split(';').map(str::trim).chain(["mark exit"]).collect();
    assert_eq!(story(&recording.stream), expected);
}

#[track_caller]
fn assert_note(recording: &Recording, words: &[&str]) {
    let notes = &recording.notes;
    assert!(notes.iter().any(|note| words.iter().all(|word| note.to_string().contains(word))), "{notes:?}");
}
