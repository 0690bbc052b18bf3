//! `tearline gc`.

use super::common::Common;
use crate::model::decimal::grouped;
use crate::store::{self, Collected, Removed};
use crate::text::words::count;
use anyhow::Result;

impl Common {
    pub(super) fn gc(&self, dry_run: bool) -> Result<u8> {
        let collected = store::gc(&self.store, dry_run)?;
        let Collected { streams, runs, bytes_freed, bytes_left, .. } = &collected;
        self.print(&collected, || {
            let all = streams.iter().map(|it| ("stream", it)).chain(runs.iter().map(|it| ("run", it)));
            let rows = all.map(|(kind, Removed { id, name })| format!("{kind:<7}{}  {name}", id.short()));
            let what = format!("{} and {}", count(streams.len(), "stream"), count(runs.len(), "run"));
            let [freed, left] = [bytes_freed, bytes_left].map(|bytes| grouped(&(*bytes).into()));
            let sum = match dry_run {
                true => format!("would remove {what}, from a store of {left} bytes"),
                false => format!("removed {what}: {freed} bytes freed, {left} left"),
            };
            rows.chain([sum]).collect()
        })?;
        Ok(0)
    }
}
