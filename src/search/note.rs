//! What a reader of the verdicts should know.

use serde::{Deserialize, Serialize};
use std::fmt;

/// It is stored and printed as its sentence, whose start tells its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Note {
    /// A warning about the check itself.
    HiddenFailure(String),
    /// The call after which the whole state counted as read.
    EverythingRead(String),
    /// The written files that no execution read.
    NeverRead(String),
    /// Any sentence about the recording, or about how the judge was chosen.
    Other(String),
}

const HIDDEN_FAILURE: &str = "The judge may hide a failure: ";
const EVERYTHING_READ: &str = "Everything counted as read, so states were run one by one, after: ";
const NEVER_READ: &str = "Written, and read by no judge: ";

impl Note {
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::HiddenFailure(_))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HiddenFailure(what) => write!(f, "{HIDDEN_FAILURE}{what}."),
            Self::EverythingRead(call) => write!(f, "{EVERYTHING_READ}{call}."),
            Self::NeverRead(paths) => write!(f, "{NEVER_READ}{paths}."),
            Self::Other(sentence) => f.write_str(sentence),
        }
    }
}

impl From<String> for Note {
    fn from(sentence: String) -> Self {
        let after = |start| Some(sentence.strip_prefix(start)?.strip_suffix('.')?.to_owned());
        let known = after(HIDDEN_FAILURE).map(Self::HiddenFailure);
        let known =
            known.or(after(EVERYTHING_READ).map(Self::EverythingRead)).or(after(NEVER_READ).map(Self::NeverRead));
        known.unwrap_or(Self::Other(sentence))
    }
}

impl From<&str> for Note {
    fn from(sentence: &str) -> Self {
        sentence.to_owned().into()
    }
}

impl From<Note> for String {
    fn from(note: Note) -> Self {
        note.to_string()
    }
}
