//! What `-v` prints: the steps of a run, and the errors that tearline passes over.

use std::fmt::Display;
use std::io;
use std::panic::Location;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Logs to standard error from now on. Libraries stay silent, since theirs may hold a server's credentials.
pub fn start(level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("tearline", level)).init();
}

pub trait OrLog<T> {
    /// For an error that changes no result, and that the caller can do without.
    fn or_log(self, doing: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, doing: &str) -> Option<T> {
        let at = Location::caller();
        self.inspect_err(|error| tracing::info!(%at, "cannot {doing}: {:?}", format!("{error:#}"))).ok()
    }
}
