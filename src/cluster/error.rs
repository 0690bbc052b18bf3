//! What can go wrong with a server.

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClusterError(pub(super) String);

pub(super) type Result<T> = std::result::Result<T, ClusterError>;

/// Names the step that failed.
pub(super) fn cannot<E: std::fmt::Display>(doing: &str) -> impl FnOnce(E) -> ClusterError {
    move |error| ClusterError(format!("cannot {doing}: {error}"))
}
