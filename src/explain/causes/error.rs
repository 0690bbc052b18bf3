//! Why no explanation came.

use crate::model::TooLarge;
use crate::search::JudgeError;

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error("stopped before the red states were sorted into findings")]
    Stopped,
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Plan(#[from] TooLarge),
    #[error(transparent)]
    Judge(#[from] JudgeError),
}
