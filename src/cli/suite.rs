//! `suite`, and the files that it writes for CI.

use super::args::SuiteArgs;
use super::common::Common;
use super::{judging, print};
use crate::app;
use crate::explain::explanation::Explanation;
use crate::log::OrLog;
use crate::model::Count;
use crate::pipeline::Snapshot;
use crate::report;
use crate::request::{self, Request};
use crate::search::Stop;
use crate::store::{Store, StoredStream};
use crate::text::words;
use anyhow::{Context, Result};
use std::sync::Arc;
use std::{env, fs};

/// A stream that fails is reported, and the others are still judged.
pub fn run(common: &Common, args: &SuiteArgs) -> Result<u8> {
    // An earlier run's passes must not outlive a refusal or a kill.
    let requests = args.requests(&common.store).and_then(|requests| request::select(requests, &args.only));
    let names: Vec<_> = requests.iter().flatten().map(Request::name).collect();
    let written = match &requests {
        Ok(_) => write_files(args, &names, &Snapshot::default(), &[]),
        Err(error) => {
            let name = args.file.display().to_string();
            let refused = Snapshot { errors: vec![(name.clone(), format!("{error:#}"))], ..Snapshot::default() };
            write_files(args, &[name], &refused, &[])
        }
    };
    let requests = request::or_refused_suite(requests.and_then(|it| written.and(Ok(it))), &args.file, &common.store)?;
    let interrupted = app::interrupts()?;
    let snapshot = judging::run(common, judging::preferences(common)?, requests, &interrupted)?;
    if args.junit.is_some() || args.sarif.is_some() {
        write_files(args, &names, &snapshot, &explanations(common, &snapshot, &interrupted))?;
    }
    common.print(&report::suite_rows(&names, &snapshot), || {
        let reports =
            snapshot.streams.iter().flat_map(|status| print::stream(status).into_iter().chain([String::new()]));
        let skipped =
            (snapshot.waiting > 0).then(|| format!("{} not started", words::count(snapshot.waiting, "stream")));
        reports.chain(report::table(snapshot.streams.iter().map(|status| (&**status, true)))).chain(skipped).collect()
    })?;
    Ok(judging::finish(&snapshot))
}

/// A stream that cannot be explained still fails, with no findings.
fn explanations(common: &Common, snapshot: &Snapshot, stop: &Stop) -> Vec<Explanation> {
    let Some(store) = Store::read(&common.store).or_log("read the findings").map(Arc::new) else { return Vec::new() };
    let red = snapshot.streams.iter().filter(|status| status.entry.totals.red != Count::ZERO);
    let explained = red.map(|status| StoredStream::new(store.clone(), status.clone())?.explain(None, stop));
    explained.filter_map(|explanation| explanation.or_log("explain a stream")).collect()
}

fn write_files(args: &SuiteArgs, names: &[String], snapshot: &Snapshot, explanations: &[Explanation]) -> Result<()> {
    let root = env::current_dir().context("cannot find the current folder")?;
    let cases = report::cases(names, snapshot, explanations);
    let junit = args.junit.iter().map(|path| (path, report::junit(&cases, &root)));
    let sarif = args.sarif.iter().map(|path| (path, report::sarif(&cases, &args.file, &root)));
    let write = |(path, text): (&std::path::PathBuf, String)| {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    };
    // One that cannot be written must not leave the other as an earlier run wrote it.
    junit.chain(sarif).map(write).fold(Ok(()), Result::and)
}
