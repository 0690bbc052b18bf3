//! tearline records what a storage system writes, numbers every state that a power cut could leave,
//! and judges them all.
//!
//! A module imports only from those listed before it.

pub mod spelling;

pub mod model;

pub mod pool;

pub mod trace;

pub mod record;

pub mod judge;

pub mod store;

pub mod pipeline;

pub mod cluster;

pub mod explain;

pub mod race;

pub mod app;

pub mod tui;

pub mod cli;
