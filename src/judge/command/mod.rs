//! Judges a state with the user's own commands.
