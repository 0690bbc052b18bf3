//! A user's shader and its options, as they are stored with a stream.

use crate::search::JudgeError;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;

const BUILT_IN: [(&str, &str); 1] = [("qcow2", include_str!("../../../shaders/formats/qcow2.wgsl"))];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shader {
    /// What messages call it.
    pub name: String,
    pub text: String,
    /// The file that it judges, from the top of the state. With none, the one file that the stream writes.
    pub file: Option<String>,
    /// Red bits that are only to be shown.
    pub allow: Vec<String>,
    /// The commands must agree on every state.
    pub cross_check: bool,
}

impl Shader {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.replace("\r\n", "\n"), file: None, allow: Vec::new(), cross_check: false }
    }

    /// `given` is a built-in's name, or else a file from `root`.
    pub fn read(given: &Path, root: &Path) -> Result<Self, JudgeError> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(name, _)| given.as_os_str().eq_ignore_ascii_case(name)) {
            return Ok(Self::new(name, text));
        }
        let name = given.display().to_string();
        let bytes = fs::read(root.join(given)).map_err(|error| {
            let known = BUILT_IN.map(|(name, _)| name).join(", ");
            JudgeError::Fatal(format!("cannot read shader {name}: {error}; built in: {known}"))
        })?;
        Ok(Self::new(&name, &encoding_rs::UTF_8.decode(&bytes).0))
    }
}
