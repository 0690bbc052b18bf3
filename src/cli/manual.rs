//! Shell completions and the manual page, both made from the command line's grammar.

use super::args::Cli;
use super::common::Common;
use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum ManualCommand {
    /// Print the script with which a shell completes tearline's commands
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the manual page, or write one for each command too
    Man {
        /// Write all the pages to this folder
        dir: Option<PathBuf>,
    },
}

pub fn run(common: &Common, command: ManualCommand) -> Result<u8> {
    let (mut grammar, mut text) = (Cli::command(), Vec::new());
    match command {
        ManualCommand::Completions { shell } => clap_complete::generate(shell, &mut grammar, "tearline", &mut text),
        ManualCommand::Man { dir: None } => Man::new(grammar).render(&mut text)?,
        ManualCommand::Man { dir: Some(dir) } => {
            let written = fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(grammar, &dir));
            written.with_context(|| format!("cannot write the pages to {}", dir.display()))?;
            let dir = dir.to_string_lossy();
            common.print(&serde_json::json!({"dir": dir}), || vec![format!("wrote the pages to {dir}")])?;
        }
    }
    // Not through `print`, which would turn the scripts' tabs into spaces.
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}
