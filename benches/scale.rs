//! Time and peak memory at ten times the usual size.
//!
//! Each stream is recorded, stored, and judged from its last mark on, which is a few states. Then one is shown,
//! which reads the whole recording back.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use tearline::internals::bytes_in;

const BLOCKLOG: [&str; 6] = ["blocklog", "log", "--base", "base", "--marks", "marks"];
const READ_IMAGE: &str = "head -c 4096 $TEARLINE_IMAGE";
const APPENDS: &str = "import os
f = os.open('f', os.O_WRONLY | os.O_CREAT)
for n in range(100_000):
    os.write(f, b'%100d' % n)
    n % 10 == 9 and os.fsync(f)
print('synced', flush=True)
os.pwrite(f, b'x', 0)";

/// A child's peak would include that of whatever forked it, so a small process does that, and measures.
const MEASURE: &str = "import resource, subprocess, sys, time
started = time.time()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(f'{time.time() - started:10.1f}{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10:10}', end='')
sys.exit(status)";

pub fn run() -> Result<()> {
    println!("{:<34}{:>10}{:>10}{:>10}{:>10}", "", "judge, s", "peak MiB", "show, s", "peak MiB");
    let logs = [
        ("log of 1 GiB", 16_384, 128, 1 << 30),
        ("sparse base of 100 GiB", 1000, 8, 100 << 30),
        ("log of 100,000 operations", 100_000, 1, 1 << 30),
    ];
    for (label, writes, sectors, base_bytes) in logs {
        let folder = tempfile::tempdir()?;
        write_log(folder.path(), writes, sectors, base_bytes)?;
        measure(label, folder.path(), &BLOCKLOG, &["--check", READ_IMAGE])?;
    }
    let program = ["--check", "head -c 1 f; true", "--", "python3", "-c", APPENDS];
    measure("program of 100,000 operations", tempfile::tempdir()?.path(), &["run"], &program)?;

    let unsynced = "for n in $(seq 5000); do printf %100d $n; done > f; echo written";
    let program = ["--budget", "10s", "--check", "cksum f; true", "--", "sh", "-c", unsynced];
    measure("5,000 unsynced appends", tempfile::tempdir()?.path(), &["run"], &program)?;

    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("start"))?;
    io::copy(&mut File::open("/dev/urandom")?.take(1 << 30), &mut File::create(folder.path().join("start/large"))?)?;
    for (label, program) in [("untouched folder of 1 GiB", "echo 1 > f"), ("another run on it", "echo 2 > f")] {
        measure(
            label,
            folder.path(),
            &["run", "--dir", "start"],
            &["--check", "cat f; true", "--", "sh", "-c", program],
        )?;
        println!("    and the store holds {} KiB", bytes_in(&folder.path().join(".tearline"))? >> 10);
    }
    Ok(())
}

/// Writes that are spread over the base and flushed in tens, with a mark before the last.
fn write_log(folder: &Path, writes: u64, sectors: u64, base_bytes: u64) -> Result<()> {
    File::create(folder.join("base"))?.set_len(base_bytes)?;
    let (mut log, entries) = (BufWriter::new(File::create(folder.join("log"))?), writes + writes / 10 + 2);
    let header = |fields: [u64; 4]| [fields.map(u64::to_le_bytes).as_flattened(), &[0; 480]].concat();
    log.write_all(&header([0x6a_7366_7773_6872, 1, entries, 512]))?;
    let mut noise = 1u64;
    for write in 0..=writes {
        if write == writes {
            log.write_all(&header([0, 0, 1, 0]))?;
        }
        log.write_all(&header([write % writes * (base_bytes / 512 / writes), sectors, 0, 0]))?;
        for _ in 0..sectors * 64 {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            log.write_all(&(noise ^ noise >> 32).to_le_bytes())?;
        }
        if write % 10 == 9 && write < writes {
            log.write_all(&header([0, 0, 1, 0]))?;
        }
    }
    log.flush()?;
    Ok(fs::write(folder.join("marks"), format!("{}\tflushed\n", entries - 1))?)
}

fn measure(label: &str, folder: &Path, source: &[&str], judge: &[&str]) -> Result<()> {
    let tearline = |arguments: &[&str]| {
        let mut command = Command::new("python3");
        command.args(["-c", MEASURE, env!("CARGO_BIN_EXE_tearline")]).args(arguments).current_dir(folder);
        let ended = command.stdin(Stdio::null()).output().context("python3")?;
        // State 0 lies before the mark, and so is unjudged.
        ensure!(matches!(ended.status.code(), Some(0 | 3)), "{label}: {}", String::from_utf8_lossy(&ended.stderr));
        Ok(String::from_utf8(ended.stdout)?)
    };
    let judged = tearline(&[source, &["--name", "large", "--from-mark", "1"], judge].concat())?;
    println!("{label:<34}{judged}{}", tearline(&["show", "large", "0"])?);
    Ok(())
}
