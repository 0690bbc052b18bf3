//! Why a stream is red, which barriers would make it green, and how two streams differ.

pub mod causes;
#[cfg(feature = "cli")]
pub(crate) mod explanation;
