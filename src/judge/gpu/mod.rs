//! The WGSL judge for the pool.
