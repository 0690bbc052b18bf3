//! Judges on many machines, through NATS JetStream. docs/design/cluster.md lists the subjects.
//!
//! The server holds nothing that cannot be published again, and no verdict depends on who is heard
//! from: the coordinator's diagrams alone say what is open.

mod access;
mod coordinator;
mod ledger;
mod server;
mod wire;
mod worker;

pub use access::Access;
pub use coordinator::Coordinator;
pub use server::Server;
pub use wire::Case;
pub use worker::{Host, serve};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClusterError(String);

type Result<T> = std::result::Result<T, ClusterError>;

/// Names the step that failed.
fn cannot<E: std::fmt::Display>(doing: &str) -> impl FnOnce(E) -> ClusterError {
    move |error| ClusterError(format!("cannot {doing}: {error}"))
}
