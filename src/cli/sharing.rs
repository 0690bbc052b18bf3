//! `export`, `import`, consent and bookmarks.

use super::{Common, print};
use crate::{
    app::{
        Report,
        sharing::{self, ImportOptions, Imported},
        words,
    },
    store::Place,
};
use anyhow::{Result, ensure};
use clap::{builder::NonEmptyStringValueParser, value_parser};
use serde::Serialize;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a stream's bookmarks, or put one on a state
    Bookmark {
        /// A name, or the start of an id
        stream: String,
        /// A state number, or first-red
        state: Option<String>,
        /// What to remember about it
        note: Option<String>,
        /// Take the state's bookmark away
        #[arg(long, requires = "state", conflicts_with = "note")]
        remove: bool,
    },
    /// Write a stream with its verdicts and bookmarks to one file
    Export {
        /// A name, or the start of an id
        stream: String,
        file: PathBuf,
    },
    /// Merge exported streams into the store
    Import {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Let their commands run on this machine, when you look at a state
        #[arg(long)]
        allow_commands: bool,
        /// The name that gate knows it by, even if another stream has that name
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        name: Option<String>,
        /// The most that a file may unpack to; the work allowed on it grows with this
        #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Let an imported stream's commands run on this machine
    Allow {
        /// A name, or the start of an id
        stream: String,
        /// Withdraw your consent
        #[arg(long)]
        revoke: bool,
    },
}

pub fn run(common: &Common, command: Command) -> Result<u8> {
    match command {
        Command::Bookmark { stream, state, note, remove } => bookmark(common, &stream, state, note, remove),
        Command::Export { stream, file } => export(common, &stream, &file),
        Command::Import { files, allow_commands, name, limit } => {
            import(common, &files, &ImportOptions { name, allow_commands, limit_mebibytes: limit })
        }
        Command::Allow { stream, revoke } => allow(common, &stream, !revoke),
    }?;
    Ok(0)
}

fn bookmark(common: &Common, stream: &str, state: Option<String>, note: Option<String>, remove: bool) -> Result<()> {
    let opened = common.open(stream)?;
    let name = &opened.status.entry.name;
    if let Some(state) = state {
        let place = Place::State(opened.parse_state(&state)?);
        match note {
            Some(note) => opened.bookmark(place, &note)?,
            None if remove => ensure!(opened.unbookmark(&place)?, "{name} has no bookmark on {place}"),
            None if opened.bookmarks()?.iter().any(|bookmark| bookmark.place == place) => {}
            None => opened.bookmark(place, "")?,
        }
    }
    let bookmarks = opened.bookmarks()?;
    common.print(&bookmarks, || {
        let mut lines = vec![format!("{name} has {}", words::count(bookmarks.len(), "bookmark"))];
        for bookmark in &bookmarks {
            lines.push(format!("  {}", bookmark.place));
            lines.extend(bookmark.note.lines().map(|line| format!("    {line}")));
        }
        lines
    })
}

fn export(common: &Common, stream: &str, file: &Path) -> Result<()> {
    let opened = common.open(stream)?;
    let (bytes, entry) = (sharing::export(&opened, file)?, &opened.status.entry);
    common.print(&json!({"stream": entry.id, "file": file.to_string_lossy(), "bytes": bytes}), || {
        vec![format!("wrote {} to {}, {}", entry.name, file.display(), words::count(bytes, "byte"))]
    })
}

fn import(common: &Common, files: &[PathBuf], options: &ImportOptions) -> Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        report: Report,
        bookmarks: usize,
        commands_allowed: bool,
        warnings: &'a [String],
    }
    let streams = sharing::import(&common.store, files, options)?;
    let rows = streams.iter().map(|Imported { status, bookmarks, may_run, warnings }| Row {
        report: Report::of(status),
        bookmarks: *bookmarks,
        commands_allowed: *may_run,
        warnings,
    });
    common.print(&rows.collect::<Vec<_>>(), || {
        let mut lines = Vec::new();
        for Imported { status, bookmarks, may_run, warnings } in &streams {
            let id = status.entry.id.short();
            lines.extend(print::stream(status));
            lines.extend(warnings.iter().cloned());
            lines.extend((*bookmarks > 0).then(|| format!("It has {}.", words::count(*bookmarks, "bookmark"))));
            lines.extend((!may_run).then(|| format!("Its commands will not run until you agree: tearline allow {id}")));
        }
        lines
    })
}

fn allow(common: &Common, stream: &str, allowed: bool) -> Result<()> {
    let opened = common.open(stream)?;
    opened.allow_commands(allowed)?;
    let entry = &opened.status.entry;
    let commands = sharing::command_lines(entry);
    common.print(&json!({"stream": entry.id, "commands": commands, "commands_allowed": allowed}), || {
        let head = format!("These commands of {} may {} run:", entry.name, if allowed { "now" } else { "no longer" });
        std::iter::once(head).chain(commands.iter().map(|line| format!("  {line}"))).collect()
    })
}
