//! How much data a recording may hold, all of which is in memory.

use std::env;

const VARIABLE: &str = "TEARLINE_DATA_MIB";
const USUAL_MEBIBYTES: u64 = 8 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub enum OverMemoryLimit {
    #[error("{what} more than {mebibytes} MiB of data, which is the limit; ${VARIABLE} raises it, if memory allows")]
    Exceeded { what: &'static str, mebibytes: u64 },
    #[error("${VARIABLE} is {0:?}, and not a whole number of MiB")]
    Unreadable(String),
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    mebibytes: u64,
}

impl MemoryLimit {
    pub fn here() -> Result<Self, OverMemoryLimit> {
        let Some(text) = env::var_os(VARIABLE) else { return Ok(Self { mebibytes: USUAL_MEBIBYTES }) };
        let text = text.to_string_lossy();
        text.trim().parse().map(|mebibytes| Self { mebibytes }).map_err(|_| OverMemoryLimit::Unreadable(text.into()))
    }

    /// `what` is a subject and its verb.
    pub fn admit(self, what: &'static str, bytes: u64) -> Result<(), OverMemoryLimit> {
        let Self { mebibytes } = self;
        if bytes.div_ceil(1 << 20) > mebibytes { Err(OverMemoryLimit::Exceeded { what, mebibytes }) } else { Ok(()) }
    }
}
