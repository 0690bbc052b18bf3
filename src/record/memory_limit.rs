//! How much data a recording may hold, all of which is in memory.

use std::env;

const VARIABLE: &str = "TEARLINE_DATA_MIB";
const USUAL_MEBIBYTES: u64 = 8 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoRoom {
    #[error("{what} more than {mebibytes} MiB of data, which is the limit; ${VARIABLE} raises it, if memory allows")]
    Exceeded { what: &'static str, mebibytes: u64 },
    #[error("${VARIABLE} is {0:?}, and not a whole number of MiB")]
    Unreadable(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Room {
    mebibytes: u64,
}

impl Room {
    pub fn here() -> Result<Self, NoRoom> {
        let Some(text) = env::var_os(VARIABLE) else { return Ok(Self { mebibytes: USUAL_MEBIBYTES }) };
        let text = text.to_string_lossy();
        text.trim().parse().map(|mebibytes| Self { mebibytes }).map_err(|_| NoRoom::Unreadable(text.into()))
    }

    /// `what` is a subject and its verb.
    pub fn admit(self, what: &'static str, bytes: u64) -> Result<(), NoRoom> {
        let Self { mebibytes } = self;
        if bytes.div_ceil(1 << 20) > mebibytes { Err(NoRoom::Exceeded { what, mebibytes }) } else { Ok(()) }
    }
}
