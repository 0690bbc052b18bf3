//! What a task has mapped, from its `maps` in `/proc`.

use super::task::Task;
use crate::files::InodeKey;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_writable: bool,
    pub is_code: bool,
    /// It was made with `MAP_SHARED`.
    pub is_shared: bool,
    /// Where in its file it starts.
    pub offset: u64,
    /// Some file systems, such as btrfs, give another device here than `stat` does.
    pub key: InodeKey,
    /// As the task sees it. Only that of a file starts with a slash.
    pub path: Vec<u8>,
}

impl Task {
    /// In the order of their addresses.
    pub fn mappings(self) -> io::Result<Vec<Mapping>> {
        Ok(fs::read(self.proc("maps"))?.split(|byte| *byte == b'\n').filter_map(Mapping::parse).collect())
    }
}

impl Mapping {
    /// A line reads `7f00-7f20 rw-s 00001000 00:2a 17     /path`.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (addresses, permissions, offset, device, inode) = (next()?, next()?, next()?, next()?, next()?);
        let number = |text| u64::from_str_radix(text, 16).ok();
        let pair = |text, separator| str::split_once(text, separator).and_then(|(a, b)| number(a).zip(number(b)));
        let ((start, end), (major, minor)) = (pair(addresses, '-')?, pair(device, ':')?);
        Some(Self {
            addresses: start..end,
            is_writable: permissions.contains('w'),
            is_code: permissions.contains('x'),
            is_shared: permissions.contains('s'),
            offset: number(offset)?,
            key: InodeKey { device: libc::makedev(major as u32, minor as u32), inode: inode.parse().ok()? },
            path: fields.next().unwrap_or_default().trim_ascii_start().into(),
        })
    }

    /// The place in its file of an address that lies in it, or at its end.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset + (address - self.addresses.start)
    }

    /// Whether `msync` does anything for it. Linux passes over a shared mapping whose descriptor could not write.
    pub fn can_sync(&self, task: Task) -> bool {
        // This link's permissions are those with which the file was opened.
        let link = || task.proc(format_args!("map_files/{:x}-{:x}", self.addresses.start, self.addresses.end));
        self.is_shared
            && (self.is_writable || fs::symlink_metadata(link()).is_ok_and(|it| it.mode() & libc::S_IWUSR != 0))
    }
}
