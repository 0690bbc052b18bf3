//! The CPU reference for the pool.
