//! Spreads a stream over many machines: through a NATS server, or as shards with none.

mod dossier;
mod lines;
mod worker;

pub use dossier::publish;
pub use lines::{WorkerReport, summary, waiting};
pub use worker::{WorkerOptions, work};

use crate::app::{Request, Subject};
use crate::cluster::Access;
use crate::judge::Adapters;
use crate::sandbox::is_secret_of_ours;
use crate::store::Shard;
use anyhow::{Result, ensure};

/// The options that spread a stream. The default is one machine.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Many machines")]
pub struct Spread {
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
    pub access: Access,
}

impl Spread {
    pub fn is_set(&self) -> bool {
        self.shard.is_some() || self.access.url.is_some() || !self.env.is_empty()
    }

    pub(super) fn adapters(&self) -> Adapters {
        if self.access.url.is_some() {
            Adapters::OnWorkers { hardware: !self.software_workers }
        } else {
            Adapters::Here
        }
    }

    pub fn apply(&self, mut request: Request) -> Result<Request> {
        if let Subject::BlockLog { commands, .. } | Subject::Program { commands, .. } = &mut request.subject {
            for name in &self.env {
                ensure!(std::env::var_os(name).is_some(), "--env {name}: there is no such variable here");
            }
            commands.variables = self.is_set().then(|| self.env.iter().cloned().collect());
        }
        request.limits.shard = self.shard;
        Ok(Request { spread: self.clone(), ..request })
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
