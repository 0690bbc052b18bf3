//! Every integration test, in one binary.

mod blocklog;
mod classes;
mod cli;
mod cluster;
mod command;
mod cross_check;
mod examples;
mod explain;
mod explorer;
mod gpu;
mod harness;
mod model;
mod observe;
mod pool;
mod race;
mod recorder;
mod run;
mod schedules;
mod shader;
mod sharing;
mod sites;
mod store;
mod suite;
mod views;
