//! Judges on many machines, through NATS JetStream. docs/design/cluster.md lists the subjects.
//!
//! The server holds nothing that cannot be published again, and no verdict depends on who is heard
//! from: the coordinator's diagrams alone say what is open.

mod access;
mod coordinator;
mod error;
mod machine;
mod options;
mod pieces_out;
mod publish;
mod server;
pub mod wire;
mod worker;

pub use access::ServerAccess;
pub use machine::{WorkerOptions, work};
pub use options::ClusterOptions;
pub use publish::publish;
pub use server::Server;
pub use worker::{Host, serve};
