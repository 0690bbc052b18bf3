//! Closer looks at a stream, a segment or a state.
