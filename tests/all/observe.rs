//! What the tracer sees of a check. Each expected list of queries follows from the call's manual page.

mod calls;
mod doubts;
mod programs;
mod reuse;
mod tasks;

use bytes::Bytes;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};
use tearline::internals::{CommandResult, Environment, Isolation, ObservedJob, ReadSet, SandboxPool};
use tearline::model::{Body, Contents, Exit, FileId, Image, Inode, Query};
use tempfile::{TempDir, tempdir};

/// What the queries call each inode of [`sample`].
const LABELS: [&str; 8] = ["/", "f", "g", "d", "x", "link", "empty", "script"];

const PRELUDE: &str = "#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>
#define F open(\"f\", O_RDWR)
#define G open(\"g\", O_RDWR)
char b[65536]; struct stat s; struct iovec v[2] = {{b, 3}, {b, 4}}; int p[2]; off_t o = 5; pthread_t t;
void *reader(void *fd) { read((long)fd, b, 10); return 0; }
void *becomer(void *file) { execl(\"/bin/cat\", \"cat\", file, NULL); return 0; }
";

fn directory(entries: &[(&'static str, u32)]) -> Inode {
    let entries = entries.iter().map(|(name, file)| (Bytes::from(*name), FileId(*file)));
    Inode::new(0o755, Body::Directory(entries.collect()))
}

fn file(contents: impl Into<Bytes>) -> Inode {
    Inode::new(0o755, Body::File(Contents::from(contents.into())))
}

/// `f` has 10,000 bytes, of which all but the first 100 are a hole. `g` has 50, and is `d/hard` too.
fn sample() -> Image {
    let mut sparse = Contents::zeros(10_000);
    sparse.write(0, vec![b'f'; 100].into());
    let inodes = [
        directory(&[("f", 1), ("g", 2), ("d", 3), ("link", 5), ("empty", 6), ("script", 7)]),
        Inode::new(0o644, Body::File(sparse)),
        file(vec![b'g'; 50]),
        directory(&[("x", 4), ("hard", 2)]),
        file("xyz"),
        Inode::new(0o777, Body::Symlink("d/x".into())),
        directory(&[]),
        file("#!/bin/true\n"),
    ];
    Image::new(inodes.into())
}

fn bench() -> SandboxPool {
    SandboxPool::new(Isolation::in_namespaces().expect("these tests need namespaces"))
}

fn benches() -> [SandboxPool; 3] {
    [bench(), SandboxPool::new(Isolation::Unprivileged), SandboxPool::new(Isolation::Folder)]
}

fn run(job: &mut ObservedJob, command: &str) -> CommandResult {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").expect("a PATH"));
    let marks = job.provide_marks(b"one\n").expect("a file of marks");
    let environment = Environment::from([("PATH".into(), path.into()), ("MARKS".into(), marks.into())]);
    job.run(command, &environment, Duration::from_secs(120), &|| false).expect("a command runs")
}

/// What a command that must succeed printed and saw.
fn observe(bench: &SandboxPool, image: &Image, command: &str) -> (String, ReadSet) {
    let mut job = ObservedJob::start(bench, image, None).expect("a job");
    let ran = run(&mut job, command);
    assert_eq!(ran.exit, Exit::SUCCESS, "{command}: {}", ran.output);
    (ran.stdout.to_string(), job.finish().expect("a sight"))
}

fn describe(sight: &ReadSet) -> String {
    let label = |file: &FileId| LABELS[file.0 as usize];
    let end = |end: u64| if end == u64::MAX { String::new() } else { end.to_string() };
    // Every path asks for access, and every status for a time. Tests of verdicts cover those.
    let queries = sight.queries.iter().filter(|(query, _)| !matches!(query, Query::Access(_) | Query::Time(_))).map(
        |(query, _)| match query {
            Query::Bytes { file, range } => format!("{}[{}..{}]", label(file), range.start, end(range.end)),
            Query::Size { file, within } => format!("size {} {}..{}", label(file), within.start, end(within.end)),
            Query::Name { directory, name } => {
                format!("{}/{}", label(directory).trim_matches('/'), String::from_utf8_lossy(name))
            }
            Query::Listing(directory) => format!("list {}", label(directory)),
            Query::Links(file) => format!("links {}", label(file)),
            Query::Access(_) | Query::Time(_) => unreachable!("left out above"),
            Query::Marks => "marks".into(),
            Query::Everything => "everything".into(),
        },
    );
    queries.collect::<Vec<_>>().join(", ")
}

/// Builds a static program, `main` in the folder, that runs the C statements which its argument numbers.
fn compile<'a>(bodies: impl Iterator<Item = &'a str>) -> TempDir {
    let cases: String =
        bodies.enumerate().map(|(index, body)| format!("case {index}: {{ {body}; }} break;\n")).collect();
    let folder = tempdir().expect("a folder");
    let source = format!("{PRELUDE} int main(int c, char **a) {{ switch (atoi(a[1])) {{ {cases} }} return 0; }}");
    fs::write(folder.path().join("main.c"), source).expect("a source file");
    let built =
        Command::new("gcc").args(["-w", "-static", "-pthread", "main.c", "-o", "main"]).current_dir(&folder).output();
    let built = built.expect("these tests need gcc");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    folder
}

fn sights(bench: &SandboxPool, program: &TempDir, count: usize) -> Vec<ReadSet> {
    let (image, folder) = (sample(), program.path().display());
    (0..count).map(|index| observe(bench, &image, &format!("exec {folder}/main {index}")).1).collect()
}

/// Each case is some C statements, and exactly what they ask of [`sample`] under every isolation.
fn assert_asks(cases: &[(&str, &str)]) {
    let program = compile(cases.iter().map(|(body, _)| *body));
    for bench in benches() {
        for ((body, expected), sight) in cases.iter().zip(sights(&bench, &program, cases.len())) {
            assert_eq!(describe(&sight), *expected, "{body}: {:?}", sight.doubt);
        }
    }
}
