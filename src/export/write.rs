//! Writes a stream with its verdicts, a run with its peer, or both, to one file. Bookmarks go with them.

use super::container::{BOOKMARKS, RECORDING, STREAM};
use super::limits::ImportLimits;
use super::packing::{OUTPUTS, Sections, VERDICTS, ensure_free};
use super::recordings;
use super::runs::{self, ExportSummary, Settle};
use super::stream::Heading;
use crate::store::{Bookmark, BookmarkPlace, StoredRun, StoredStream, replace_file};
use anyhow::{Context, Result, ensure};
use std::path::Path;

/// The only file that it replaces is an export, or an empty one. `inputs` is given where copies of them are wanted.
pub fn export(
    stream: Option<&StoredStream>,
    run: Option<StoredRun>,
    inputs: Option<Settle>,
    path: &Path,
) -> Result<ExportSummary> {
    let fail = || format!("cannot export to {}", path.display());
    let mut sections = stream.map(sections).transpose()?.unwrap_or_default();
    let mut carried = ExportSummary::default();
    match run {
        Some(run) => runs::pack(run, stream, inputs, &mut sections, &mut carried).with_context(fail)?,
        None => ensure!(inputs.is_none(), "{}: only a program that was scheduled has inputs to pack", fail()),
    }
    let bytes = sections.pack()?;
    ensure_free(path).with_context(fail)?;
    replace_file(path, &bytes).with_context(fail)?;
    Ok(ExportSummary { bytes: bytes.len() as u64, ..carried })
}

fn sections(opened: &StoredStream) -> Result<Sections> {
    let StoredStream { store, status, plan, .. } = opened;
    let recording = store.recording(status.entry.recording)?;
    recordings::check(&recording, &ImportLimits::new(u32::MAX)).context("cannot export what an import would refuse")?;
    let diagrams = plan.segments.iter().map(|segment| opened.diagram(segment)).collect::<Result<Vec<_>>>()?;
    let outputs = status.outlines.iter().map(|outline| store.outputs(outline)).collect::<Result<Vec<_>, _>>()?;
    let bookmarks = opened.bookmarks()?.into_iter().filter_map(|Bookmark { place, note }| match place {
        BookmarkPlace::State(state) => Some((state, note)),
        BookmarkPlace::Step(_) => None,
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
