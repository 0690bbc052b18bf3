//! Every integration test, in one binary.

mod blocklog;
mod cli;
mod command;
mod explorer;
mod gpu;
mod harness;
mod model;
mod pool;
mod store;
