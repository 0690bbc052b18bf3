//! Spreads a stream over many machines: through a NATS server, or as shards with none.

use super::access::ServerAccess;
use crate::sandbox::is_secret_of_ours;
use crate::search::Adapters;
use crate::store::Shard;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// The options that spread a stream. The default is one machine.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Many machines")]
pub struct ClusterOptions {
    /// Judge only the Ith of N shares of the states, counting from 1; export and import merge the shares
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    pub shard: Option<Shard>,
    /// Give the judge's commands a fixed, minimal environment, as --nats and --shard do, and this variable
    #[arg(long, value_name = "NAME", value_parser = parse_variable)]
    env: Vec<String>,
    /// Take the workers whose shaders run on a software adapter, in place of those with a GPU
    #[arg(long, requires = "nats")]
    software_workers: bool,
    #[command(flatten)]
    pub access: ServerAccess,
}

impl ClusterOptions {
    pub fn is_set(&self) -> bool {
        self.shard.is_some() || self.access.url.is_some() || !self.env.is_empty()
    }

    pub fn adapters(&self) -> Adapters {
        if self.access.url.is_some() {
            Adapters::OnWorkers { hardware: !self.software_workers }
        } else {
            Adapters::Here
        }
    }

    /// The variables that commands get beside a fixed environment. None for the user's whole environment.
    pub fn variables(&self) -> Result<Option<BTreeSet<String>>> {
        for name in &self.env {
            ensure!(std::env::var_os(name).is_some(), "--env {name}: there is no such variable here");
        }
        Ok(self.is_set().then(|| self.env.iter().cloned().collect()))
    }
}

fn parse_shard(text: &str) -> Result<Shard, &'static str> {
    let numbers = text.split_once('/').and_then(|(at, of)| Some((at.trim().parse().ok()?, of.trim().parse().ok()?)));
    let shard = numbers.map(|(index, count)| Shard { index, count });
    shard.filter(|it| (1..=it.count).contains(&it.index)).ok_or("expected I/N with I from 1 to N, such as 2/8")
}

fn parse_variable(name: &str) -> Result<String, &'static str> {
    match name {
        _ if name.is_empty() || name.contains('=') => {
            Err("expected a variable's name; each machine gives its own value")
        }
        _ if is_secret_of_ours(name.as_ref()) => Err("commands never get the server's credentials"),
        _ => Ok(name.into()),
    }
}
