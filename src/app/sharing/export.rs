//! Writes a stream, with its verdicts and bookmarks, to one file.

use super::{
    Sections,
    allowance::Allowance,
    container::MAGIC,
    parcel::{BOOKMARKS, Heading, OUTPUTS, RECORDING, STREAM, VERDICTS},
    recordings,
};
use crate::{
    app::Opened,
    store::{Bookmark, Place, replace_file},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::{self, File},
    io::{ErrorKind, Read},
    path::Path,
};

/// Returns the file's size. The only file that it replaces is an export, or an empty one.
pub fn export(opened: &Opened, path: &Path) -> Result<u64> {
    let fail = || format!("cannot export to {}", path.display());
    let bytes = sections(opened)?.pack()?;
    ensure!(is_free(path).with_context(fail)?, "{}: it exists, and is not an export", fail());
    replace_file(path, &bytes).with_context(fail)?;
    Ok(bytes.len() as u64)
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
    let bookmarks = opened.bookmarks()?.into_iter().map(|Bookmark { place: Place::State(state), note }| (state, note));
    let sections = [
        (STREAM, serde_json::to_vec(&Heading::of(status))?),
        (RECORDING, postcard::to_stdvec(&recording)?),
        (VERDICTS, postcard::to_stdvec(&diagrams)?),
        (OUTPUTS, postcard::to_stdvec(&outputs)?),
        (BOOKMARKS, postcard::to_stdvec(&bookmarks.collect::<Vec<_>>())?),
    ];
    Ok(Sections(sections.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect()))
}
