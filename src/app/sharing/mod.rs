//! Bookmarks, exports and imports.

use super::Opened;
use crate::judge::command::Commands;
use anyhow::{Context, Result};

impl Opened {
    /// The only way to a stored stream's commands for running them.
    pub(super) fn commands(&self) -> Result<Commands> {
        self.status.entry.commands.clone().context("the stream has no judge")
    }
}
