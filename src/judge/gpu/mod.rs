//! The WGSL judge for the pool.

mod adapter;

pub use adapter::{Adapter, adapters};
