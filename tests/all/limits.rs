//! Each limit of docs/reference/limits.md is refused by name.

use crate::harness::{Ended, Project};
use std::fs::File;
use std::os::unix::fs::FileExt;
use tearline::model::{Change, Contents, CrashModel, Data, FileId, Inode, Plan, Stream, Tear, WriteKind};

const ONE_MEBIBYTE: (&str, &str) = ("TEARLINE_DATA_MIB", "1");
const BLOCKLOG: &str = "blocklog log --base base --check true";

/// Writes `base`, and a sparse `log` of writes of zeros, each of so many sectors.
fn log(project: &Project, writes: u64, sectors: u64) {
    project.write("base", [0; 512]);
    let file = File::create(project.path("log")).expect("a file");
    let put = |at: u64, fields: [u64; 4]| file.write_all_at(fields.map(u64::to_le_bytes).as_flattened(), at * 512);
    put(0, [0x6a_7366_7773_6872, 1, writes, 512]).expect("a write");
    (0..writes).try_for_each(|write| put(1 + write * (1 + sectors), [0, sectors, 0, 0])).expect("a write");
    file.set_len((1 + writes * (1 + sectors)) * 512).expect("a size");
}

fn refusal(writes: usize, marks: usize) -> Option<String> {
    let mut stream = Stream::new(Inode::devices(vec![("disk".into(), Contents::zeros(512))]));
    let write = Change::Write { file: FileId::device(0), offset: 0, data: Data::Zeros(512), kind: WriteKind::Cached };
    (0..writes).for_each(|_| _ = stream.operate(write.clone(), String::new()));
    (0..marks).for_each(|_| stream.mark(""));
    Plan::new(stream, CrashModel::new(Tear::Half)).err().map(|error| error.to_string())
}

#[test]
fn too_many_events_pending_operations_or_carried_operations_are_refused() {
    assert_eq!(refusal(65_536, 0), None);
    assert!(refusal(65_537, 0).unwrap().contains("65537 writes, pages or sectors are pending at once"));
    assert!(refusal(1, 4_000_000).unwrap().contains("more than 4000000 operations, barriers and marks"));
    assert!(refusal(10_000, 2_001).unwrap().contains("more than 20000000 times"));
}

#[test]
fn a_log_of_a_tebibyte_is_refused_from_its_headers() {
    let project = Project::new();
    log(&project, 1024, 1 << 21);
    project.run(BLOCKLOG).is_refusal("log log: it holds more than 8192 MiB of data");
}

#[test]
fn a_base_or_a_folder_is_refused_for_its_data_and_not_for_its_holes() {
    let project = Project::new();
    let run = |line: &str| Ended::of(project.command(line).envs([ONE_MEBIBYTE]));
    log(&project, 1, 1);
    project.write("base", vec![1; (1 << 20) + 1]);
    run(BLOCKLOG).is_refusal("base image base: it holds more than 1 MiB");
    let program = "run --dir . --check 'cat f; true' -- sh -c 'echo >f'";
    run(program).is_refusal("the working folder holds more than 1 MiB");
    File::create(project.path("base")).unwrap().set_len(100 << 30).unwrap();
    assert_eq!(run(program).status, 0);
    Ended::of(project.command(BLOCKLOG).env(ONE_MEBIBYTE.0, "1G")).is_refusal("not a whole number of MiB");
}

#[test]
fn a_program_that_writes_or_prints_without_end_is_stopped() {
    let project = Project::new();
    for options in ["", "--free-running"] {
        for program in ["while :; do printf %9000s >f; done", "cat /dev/zero"] {
            let line = format!("run {options} --check true -- sh -c '{program}'");
            Ended::of(project.command(&line).envs([ONE_MEBIBYTE])).is_refusal("the program writes more than 1 MiB");
        }
    }
}

#[test]
fn only_the_two_ends_of_a_long_output_are_kept() {
    let project = Project::new();
    let check = "test -s f || { echo first; head -c 1000000 /dev/zero | tr -c x x; echo last; false; }";
    project.json(&format!("run --check '{check}' --name p -- sh -c 'echo >f'"), 1);
    let shown = project.run("show p first-red").stdout;
    assert!(["first", "bytes left out", "last"].iter().all(|part| shown.contains(part)) && shown.len() < 40_000);
}
