//! Writes a stream with its verdicts, a run with its peer, or both, to one file. Bookmarks go with them.

use super::{
    allowance::Allowance,
    container::{MAGIC, Sections},
    parcel::{BOOKMARKS, Heading, OUTPUTS, RECORDING, STREAM, VERDICTS},
    recordings, runs,
};
use crate::app::{Opened, runs::OpenedRun};
use crate::judge::Stop;
use crate::model::Digest;
use crate::store::{Bookmark, Place, replace_file};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{ErrorKind, Read},
    path::Path,
};

/// What an export gives away, besides what the program wrote and printed.
#[derive(Default, Serialize)]
pub struct Carried {
    pub bytes: u64,
    pub runs: Vec<Digest>,
    /// The files whose contents it has.
    pub inputs: BTreeSet<String>,
    /// The variables whose values it has.
    pub variables: BTreeSet<String>,
}

/// The only file that it replaces is an export, or an empty one. A stop is given where the inputs are wanted,
/// since packing them replays the run.
pub fn export(stream: Option<&Opened>, run: Option<OpenedRun>, inputs: Option<&Stop>, path: &Path) -> Result<Carried> {
    let fail = || format!("cannot export to {}", path.display());
    let (mut sections, mut carried) = (stream.map(sections).transpose()?.unwrap_or_default(), Carried::default());
    match run {
        Some(run) => runs::pack(run, stream, inputs, &mut sections, &mut carried).with_context(fail)?,
        None => ensure!(inputs.is_none(), "{}: only a program that was scheduled has inputs to pack", fail()),
    }
    let bytes = sections.pack()?;
    ensure!(is_free(path).with_context(fail)?, "{}: it exists, and is not an export", fail());
    replace_file(path, &bytes).with_context(fail)?;
    Ok(Carried { bytes: bytes.len() as u64, ..carried })
}

fn is_free(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        found => ensure!(found?.is_file(), "it exists, and is not a plain file"),
    }
    let mut start = Vec::new();
    File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || start == MAGIC.as_bytes())
}

fn sections(opened: &Opened) -> Result<Sections> {
    let Opened { store, status, plan, .. } = opened;
    let recording = store.recording(status.entry.recording)?;
    recordings::check(&recording, &Allowance::new(u32::MAX)).context("cannot export what an import would refuse")?;
    let diagrams = plan.segments.iter().map(|segment| opened.diagram(segment)).collect::<Result<Vec<_>>>()?;
    let outputs = status.outlines.iter().map(|outline| store.outputs(outline)).collect::<Result<Vec<_>, _>>()?;
    let bookmarks = opened.bookmarks()?.into_iter().filter_map(|Bookmark { place, note }| match place {
        Place::State(state) => Some((state, note)),
        Place::Step(_) => None,
    });
    let sections = [
        (STREAM, serde_json::to_vec(&Heading::of(status))?),
        (RECORDING, postcard::to_stdvec(&recording)?),
        (VERDICTS, postcard::to_stdvec(&diagrams)?),
        (OUTPUTS, postcard::to_stdvec(&outputs)?),
        (BOOKMARKS, postcard::to_stdvec(&bookmarks.collect::<Vec<_>>())?),
    ];
    Ok(Sections(sections.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect()))
}
