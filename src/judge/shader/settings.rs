//! A user's shader and its options, as they are stored with a stream.

use super::{declarations::Declarations, program::Program};
use crate::judge::{JudgeError, command::Commands};
use serde::{Deserialize, Serialize};
use std::{fs, path::Path};

const BUILT_IN: [(&str, &str); 1] = [("qcow2", include_str!("../../../shaders/qcow2.wgsl"))];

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

impl Commands {
    /// Takes the options of a shader, and `allow`, whose words are `lost`, `empty-marks` or the shader's bits.
    /// A mistake in the shader is found here, before anything is recorded.
    pub fn with_shader(
        mut self,
        shader: Option<&Path>,
        file: Option<String>,
        cross_check: bool,
        allow: &[String],
    ) -> Result<Self, JudgeError> {
        let mut allow: Vec<_> = allow.iter().map(|word| word.trim().to_lowercase()).collect();
        self.allow_empty_marks = allow.extract_if(.., |word| word.replace('_', "-") == "empty-marks").count() > 0;
        let shader = shader.map(|given| Shader::read(given, &self.root)).transpose()?;
        if shader.is_none() || self.dump.is_some() {
            self.allow_lost = allow.iter().any(|word| word == "lost");
            let declared = shader.as_ref().map(Declarations::of).transpose().map_err(JudgeError::Fatal)?;
            if !declared.is_some_and(|declared| declared.bits.iter().any(|bit| bit.name == "lost")) {
                allow.retain(|word| word != "lost");
            }
        }
        let problem = match shader {
            Some(shader) => {
                let shader = Shader { file, allow, cross_check, ..shader };
                Program::new(&shader).map_err(JudgeError::Fatal)?;
                return Ok(Self { shader: Some(shader), ..self });
            }
            None if file.is_some() => "--shader-file needs --shader",
            None if cross_check => "--cross-check needs --shader",
            None if !allow.is_empty() => "--allow takes only \"lost\", \"empty-marks\", or a bit of a --shader",
            None => return Ok(self),
        };
        Err(JudgeError::Fatal(problem.into()))
    }

    /// Whether this bit of the stream's judge leaves a state green.
    pub fn only_shows(&self, name: &str) -> bool {
        let Some(shader) = &self.shader else { return self.allow_lost && name == "lost" };
        Declarations::of(shader).is_ok_and(|declared| {
            declared.bits.iter().enumerate().any(|(at, bit)| bit.name == name && declared.red >> at & 1 == 0)
        })
    }
}
