//! Executions a second of a trivial check on one core, as a closure and as a command.

use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use tearline::{CrashTest, Tear};

/// Each check reads the whole of a file whose sectors land on their own, so every state takes an execution.
pub fn run(scratch: &Path) -> Result<()> {
    println!("\n{:<16}{:>12}{:>10}{:>12}", "a trivial check", "executions", "seconds", "a second");
    let rates = [("closure", closure(20)?), ("command", command(10, scratch)?)].map(|(name, (executions, seconds))| {
        let rate = executions as f64 / seconds;
        println!("{name:<16}{executions:>12}{seconds:>10.1}{rate:>12.0}");
        rate
    });
    println!("{:<16}{:>34.0}", "ratio", rates[0] / rates[1]);
    Ok(())
}

fn closure(sectors: usize) -> Result<(u64, f64)> {
    let test = CrashTest::on_disk(sectors as u64 * 512).tear(Tear::Sectors).jobs(1);
    let test = test.check(move |disk| Ok(disk.read_exact_at(&mut vec![0; sectors * 512], 0)?));
    let started = Instant::now();
    let report = test.report(move |disk| Ok(disk.write_all_at(&vec![1; sectors * 512], 0)?));
    ensure!(report.passed(), "{report}");
    Ok((report.executions(), started.elapsed().as_secs_f64()))
}

fn command(sectors: usize, scratch: &Path) -> Result<(u64, f64)> {
    let started = Instant::now();
    let output = Command::new(env!("CARGO_BIN_EXE_tearline"))
        .args(["run", "--json", "--store", "trivial", "--jobs", "1", "--tear", "sectors", "--check", "cksum f"])
        .args(["--setup", &format!("head -c {} /dev/zero > f", sectors * 512), "--", "sh", "-c"])
        .arg(format!("yes | dd of=f bs={} count=1 iflag=fullblock conv=notrunc status=none", sectors * 512))
        .current_dir(scratch)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    Ok((report["executions"].as_u64().context("no executions")?, started.elapsed().as_secs_f64()))
}
