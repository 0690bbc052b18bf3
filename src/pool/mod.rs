//! The built-in copy-on-write pool: its format, writer, recovery, scripts and promises.

mod bits;
mod commit;
mod fault;
pub mod format;
mod promise;
mod recover;
mod script;
mod tree;
mod writer;

pub use bits::{BITS, Bit, ORACLES, bit_names};
pub use fault::Fault;
pub use promise::{Promise, PromisedFile, Promises, Standing};
pub use recover::{Medium, Replay, choose_config, fetch, records_at, valid_roots, verified};
pub use script::{BUILT_IN, BuiltIn, MAX_FILE_BYTES, MAX_SLOTS, Script, ScriptError, Step};
pub use writer::{Devices, Pool, PoolError, WriteMode, padded_name};
