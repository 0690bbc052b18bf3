//! What every command shares: the global options, printing, and the exit status.

use crate::model::Conclusion;
use crate::text::words;
use clap::Args;
use std::io::{self, Write};
use std::path::PathBuf;

pub(super) const ERROR: u8 = 2;

/// The options that every command takes.
pub(super) struct Common {
    pub store: PathBuf,
    pub json: bool,
    pub explorer: bool,
    pub look: Look,
}

pub(super) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(words::printable).collect();
    writeln!(io::stderr(), "error: {}", lines.join("\n")).ok();
}

pub(super) fn exit_status(conclusion: Conclusion) -> u8 {
    match conclusion {
        Conclusion::Green | Conclusion::Bounded | Conclusion::Accepted => 0,
        Conclusion::Red => 1,
        Conclusion::Incomplete => 3,
    }
}

#[derive(Args)]
pub struct Look {
    /// The explorer's theme: terminal, dark, light, colour-blind, monochrome, ascii, or your own
    #[arg(long, global = true, value_name = "NAME|FILE")]
    pub theme: Option<PathBuf>,
    /// Leave the mouse to the terminal, for selecting text
    #[arg(long, global = true)]
    pub no_mouse: bool,
}
