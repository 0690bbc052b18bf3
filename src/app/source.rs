//! Where an operation came from, with the source around that line.
