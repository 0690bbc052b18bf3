//! `tearline worker`.

use crate::app;
use crate::cluster::{self, ServerAccess, WorkerOptions};
use crate::text::words::printable;
use anyhow::Result;
use clap::{Args, value_parser};
use std::io::{self, Write};

#[derive(Args)]
pub struct WorkerArgs {
    /// Run the commands that coordinators publish. Whoever can publish to the server can then run anything here
    #[arg(long)]
    allow_commands: bool,
    /// How many pieces to judge at once on the CPU [default: all cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=512))]
    jobs: Option<u16>,
    /// What reports call this worker [default: HOST:PID]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// The most that a published stream may unpack to; it limits the work of checking it too
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    access: ServerAccess,
}

pub fn run(WorkerArgs { allow_commands, jobs, name, limit, access }: WorkerArgs) -> Result<u8> {
    let options = WorkerOptions { access, name, jobs: jobs.map(usize::from), allow_commands, limit_mebibytes: limit };
    let log = |line: &str| _ = writeln!(io::stderr(), "{}", printable(line));
    cluster::work(options, log, &app::interrupts()?)?;
    Ok(0)
}
