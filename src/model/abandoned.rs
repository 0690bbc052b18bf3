//! The pages that a failed sync has given up on.
//!
//! Linux marks a page clean when its writeback fails, and reports that once. A later sync succeeds and does not write
//! the page, unless the program has written to it again.

use super::crash_model::CrashModel;
use super::image::FileId;
use super::stream::{Change, Data};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Debug, Default)]
pub(super) struct AbandonedPages(FxHashMap<FileId, BTreeSet<u64>>);

/// The pages that a change leaves dirty in the cache.
fn dirtied(model: CrashModel, change: &Change) -> Range<u64> {
    match change {
        Change::Write { offset, data: data @ Data::Bytes(_), kind, .. } if kind.is_cached() => {
            model.pages(&(*offset..offset + data.length()))
        }
        _ => 0..0,
    }
}

impl AbandonedPages {
    /// A sync of these bytes has failed while the change was pending.
    pub fn abandon(&mut self, model: CrashModel, change: &Change, bytes: &Range<u64>) {
        let synced = model.pages(bytes);
        self.0.entry(change.inode()).or_default().extend(dirtied(model, change).filter(|page| synced.contains(page)));
    }

    /// A page is written back whole, so any write to it saves its earlier bytes too.
    pub fn rewrite(&mut self, model: CrashModel, change: &Change) {
        let touched = match change {
            Change::Write { offset, data, .. } => model.pages(&(*offset..offset + data.length())),
            Change::Resize { size, .. } => size.div_ceil(model.page_bytes())..u64::MAX,
            _ => return,
        };
        if let Some(pages) = self.0.get_mut(&change.inode()) {
            pages.extract_if(touched, |_| true).for_each(drop);
        }
    }

    pub fn has(&self, file: FileId, page: u64) -> bool {
        self.0.get(&file).is_some_and(|pages| pages.contains(&page))
    }

    pub fn holds_part_of(&self, model: CrashModel, change: &Change) -> bool {
        self.0.get(&change.inode()).is_some_and(|pages| pages.range(dirtied(model, change)).next().is_some())
    }

    /// How far a sync is sure to raise the size of a file. On XFS a size goes to disk only with the pages below it.
    pub fn size_reached(&self, model: CrashModel, file: FileId, size: u64) -> u64 {
        let pages = (0..model.pages(&(0..size)).end).rev().take_while(|page| self.has(file, *page));
        pages.last().map_or(u64::MAX, |page| page * model.page_bytes())
    }
}
