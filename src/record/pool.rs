//! Runs a script on the built-in pool.
