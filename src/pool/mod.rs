//! The built-in copy-on-write pool: its format, writer, recovery, scripts and promises, and its two judges.

mod backend;
mod bits;
mod commit;
mod cross_check;
mod fault;
pub mod format;
pub mod gpu;
mod promise;
mod record;
mod recover;
pub mod reference;
mod script;
mod tree;
mod writer;

pub use backend::Backend;
pub use bits::{BITS, Bit, bit_names};
pub use cross_check::CrossCheck;
pub use fault::Fault;
pub use promise::Promises;
pub use record::run_script;
pub use script::{BUILT_IN, BuiltIn, MAX_SLOTS, Script, ScriptError, ScriptStep};
