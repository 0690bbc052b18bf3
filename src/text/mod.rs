//! Text for people and from people: signs, counts, quoting, and the files that they write by hand.

pub mod toml_file;
pub mod words;
