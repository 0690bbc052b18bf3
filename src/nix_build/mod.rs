//! Nix: asks it for derivations and their inputs, sets a builder up as its sandbox would, and hashes outputs as it does.

mod archive;
mod builder;
mod client;
mod derivation;
mod references;
mod structured;

pub use archive::{differing_files, nar_hash};
pub use builder::{builder_of, output_in};
pub use client::{Known, Nix};
pub use derivation::Derivation;
pub use references::refusal;
