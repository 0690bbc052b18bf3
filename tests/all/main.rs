//! Every integration test, in one binary.

mod blocklog;
mod cli;
mod command;
mod explorer;
mod gpu;
mod model;
mod pool;
mod store;
