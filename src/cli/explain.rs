//! `explain` and `compare`.

use super::Common;
use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_: &Common, command: Command) -> Result<u8> {
    match command {}
}
