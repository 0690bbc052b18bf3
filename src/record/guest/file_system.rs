//! A real file system, with the options that say how to make, mount and check it.

use crate::vm::tools::Tool;
use serde::{Deserialize, Serialize};

/// Each has its own defaults, but that ext4 gets its inode tables at once and not from a thread that goes on writing.
pub const USUAL_MAKERS: [(&str, Tool, &str); 3] = [
    ("ext4", Tool { name: "mkfs.ext4", package: "e2fsprogs" }, "-q -E lazy_itable_init=0"),
    ("xfs", Tool { name: "mkfs.xfs", package: "xfsprogs" }, "-q"),
    ("btrfs", Tool { name: "mkfs.btrfs", package: "btrfs-progs" }, "-q"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSystem {
    /// As `mount -t` takes it.
    pub name: String,
    pub kernel: Option<String>,
    /// Files or names.
    pub modules: Vec<String>,
    pub mkfs: Option<String>,
    pub mount_options: Option<String>,
    pub fsck: Option<String>,
}

impl FileSystem {
    /// The usual ones may be typed in any case.
    pub fn named(name: &str) -> Self {
        let usual = USUAL_MAKERS.iter().map(|(name, ..)| *name).find(|usual| usual.eq_ignore_ascii_case(name.trim()));
        Self { name: usual.unwrap_or(name.trim()).into(), ..Self::default() }
    }

    /// The program that serves it, if it is one of FUSE.
    pub(super) fn server(&self) -> Option<&str> {
        self.name.strip_prefix("fuse.")
    }

    pub(super) fn usual_maker(&self) -> Option<(Tool, &'static str)> {
        USUAL_MAKERS.iter().find(|(name, ..)| *name == self.name).map(|(_, tool, options)| (*tool, *options))
    }

    /// Whether the file system itself is being tested, and not only the program.
    pub(super) fn is_under_test(&self) -> bool {
        self.usual_maker().is_none() || self.options().count() > 1
    }

    /// Inodes that ext4 read ahead would split classes, though its journal then overwrites them.
    pub(super) fn all_mount_options(&self) -> String {
        let ours = if self.name == "ext4" { "rw,noatime,inode_readahead_blks=0" } else { "rw,noatime" };
        Vec::from_iter([ours].into_iter().chain(self.mount_options.as_deref())).join(",")
    }

    pub(super) fn maker(&self) -> String {
        let usual = self.usual_maker().map(|(tool, options)| format!("{} {options}", tool.name));
        self.mkfs.clone().or(usual).unwrap_or(format!("mkfs.{}", self.name))
    }

    /// Each option that was given, with its value.
    pub fn options(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let given = [
            ("--kernel", &self.kernel),
            ("--mkfs", &self.mkfs),
            ("--mount-options", &self.mount_options),
            ("--fsck", &self.fsck),
        ];
        let given = given.into_iter().filter_map(|(option, value)| Some((option, value.as_deref()?)));
        [("--fs", &*self.name)]
            .into_iter()
            .chain(given)
            .chain(self.modules.iter().map(|module| ("--module", &**module)))
    }

    /// What is wrong with the options, if anything.
    pub fn problem(&self) -> Option<String> {
        let is_plain = self.name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
        Some(match self.options().find(|(_, value)| value.trim().is_empty()) {
            Some((option, _)) => format!("{option} is empty"),
            None if self.server().is_some() && self.mkfs.is_none() => "a FUSE file system needs --mkfs".into(),
            None if self.server().is_none() && !is_plain => {
                format!("--fs takes one name, such as ext4 or fuse.PROGRAM, and not {:?}", self.name)
            }
            None => return None,
        })
    }
}
