//! Reads a log in the dm-log-writes format.
