//! A program to record, with the options that say how.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub arguments: Vec<OsString>,
    /// The folder in a copy of which it runs. A relative one is found from `root`.
    pub dir: Option<PathBuf>,
    /// A shell command that runs first, and is not recorded.
    pub setup: Option<String>,
    /// Globs of the paths that are outside the model.
    pub ignore: Vec<String>,
    /// A regular expression that a line must match to be a mark.
    pub mark: Option<String>,
    /// Only its exit is a mark.
    pub no_marks: bool,
    /// More folders to record, each in its own place.
    pub also: Vec<PathBuf>,
    /// The paths to which its writes are real.
    pub share: Vec<PathBuf>,
    /// Its threads run as the kernel lets them, with the real time and real random numbers.
    pub free_running: bool,
    /// Paths of the Nix store, whose programs come first on the path.
    pub packages: Vec<String>,
    /// A race plays it in an exact machine.
    pub in_vm: bool,
    /// The folder or image that is that machine's root, in the place of the host's files.
    pub vm_root: Option<PathBuf>,
    /// Where tearline started, which commands know as `$TEARLINE_ROOT`.
    pub root: PathBuf,
    /// Never copied, if it lies in `dir`.
    pub store: PathBuf,
}
