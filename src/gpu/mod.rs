//! What every GPU judge shares: adapters, batches of states, and the reduction of their verdicts to a diagram.

mod adapter;
mod batch;
mod card;
mod device;
mod gpus;
pub mod layout;
mod multi;
mod reduce;
mod remote;
mod source;
mod times;

pub use adapter::{Adapter, adapters};
pub use batch::{Batches, LANES, Stages};
pub use card::{Gpu, Tuning};
pub use device::{BufferAccess, Device, GROUP_THREADS, MOST_THREADS, dispatch, unjudged};
pub use gpus::Gpus;
pub use multi::MultiGpuJudge;
pub use reduce::{BatchMemory, Rows};
pub use remote::RemoteJudge;
pub use source::{CANARY, WIDE_ROW_WORDS, batch_source, numbering_source};
pub use times::GpuTimes;
