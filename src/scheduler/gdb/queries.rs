//! What gdb asks about the program. It reads files through us too, since they are those of the job's namespace.

use super::packets::numbers;
use crate::ptrace::Task;
use quick_xml::escape::escape;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

const FEATURES: &str = "PacketSize=20000;QStartNoAckMode+;swbreak+;exec-events+;vContSupported+;qXfer:auxv:read+;\
                        qXfer:exec-file:read+;qXfer:threads:read+;qXfer:features:read+";

const TARGET: &str = "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>";

const MOST_READ_BYTES: u64 = 1 << 16;

/// The protocol's `struct stat`, and where the size lies in it.
const STATUS_BYTES: usize = 64;
const SIZE_OFFSET: usize = 28;

pub(super) fn executable(task: Task) -> Vec<u8> {
    fs::read_link(task.proc("exe")).unwrap_or_default().into_os_string().into_vec()
}

/// An empty reply tells gdb to do without.
pub(super) fn answer<'a>(
    packet: &str,
    task: Task,
    files: &mut Vec<File>,
    threads: impl Iterator<Item = (usize, &'a str)>,
) -> Vec<u8> {
    match packet.split([':', ';']).collect::<Vec<_>>()[..] {
        ["qSupported", ..] => FEATURES.into(),
        ["QStartNoAckMode" | "vKill" | "qSymbol", ..] => "OK".into(),
        ["qAttached", ..] => "0".into(),
        ["qXfer", object, "read", _, range] => {
            let whole = match object {
                "auxv" => fs::read(task.proc("auxv")).unwrap_or_default(),
                "exec-file" => executable(task),
                "features" => TARGET.into(),
                _ => {
                    let threads = threads.map(|(id, name)| {
                        format!(r#"<thread id="{id:x}" name="{}"/>"#, escape(name.escape_debug().to_string()))
                    });
                    format!("<threads>{}</threads>", threads.collect::<String>()).into()
                }
            };
            let [start, length] = numbers(range).unwrap_or_default().map(|number| number as usize);
            let rest = whole.get(start..).unwrap_or_default();
            [if rest.len() > length { b"m" } else { b"l" }, &rest[..length.min(rest.len())]].concat()
        }
        ["vFile", operation, arguments] => file(task, files, operation, arguments).unwrap_or_else(|| "F-1,2".into()),
        _ => Vec::new(),
    }
}

/// Nothing stands for `ENOENT`. Files are only ever opened for reading.
fn file(task: Task, files: &mut Vec<File>, operation: &str, arguments: &str) -> Option<Vec<u8>> {
    let with_data = |data: &[u8]| Some([format!("F{:x};", data.len()).as_bytes(), data].concat());
    match operation {
        "setfs" | "close" => Some("F0".into()),
        "open" => {
            let path = hex::decode(arguments.split(',').next()?).ok()?;
            let node = task.resolve(libc::AT_FDCWD, &path, true, &mut |_, _, _| {}).ok()?.found?;
            files.push(File::open((node.kind() == libc::S_IFREG).then(|| node.handle())?).ok()?);
            Some(format!("F{:x}", files.len() - 1).into())
        }
        "pread" => {
            let [file, length, offset] = numbers(arguments)?;
            let mut data = vec![0; length.min(MOST_READ_BYTES) as usize];
            let read = files.get(file as usize)?.read_at(&mut data, offset).ok()?;
            with_data(&data[..read])
        }
        "fstat" => {
            let [file] = numbers(arguments)?;
            let mut status = [0; STATUS_BYTES];
            let size = files.get(file as usize)?.metadata().ok()?.len();
            status[SIZE_OFFSET..][..8].copy_from_slice(&size.to_be_bytes());
            with_data(&status)
        }
        _ => Some(Vec::new()),
    }
}
