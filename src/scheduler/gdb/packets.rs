//! The framing of gdb's remote protocol: `$`, the data, `#` and a checksum.

use crate::scheduler::Halt;
use nix::poll::{PollFd, PollFlags, poll};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

/// What gdb sends, outside any packet, for Ctrl-C.
const INTERRUPT: u8 = 3;

/// Any failure means that gdb has gone.
pub(super) struct Connection {
    reader: BufReader<UnixStream>,
    acknowledges: bool,
}

pub(super) fn number(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

pub(super) fn numbers<const COUNT: usize>(text: &str) -> Option<[u64; COUNT]> {
    text.split(',').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self { reader: BufReader::new(stream), acknowledges: true }
    }

    /// The checksum is not checked, since a local socket changes nothing.
    pub fn receive(&mut self) -> Result<String, Halt> {
        let mut packet = Vec::new();
        let read = self.reader.skip_until(b'$').and_then(|_| self.reader.read_until(b'#', &mut packet));
        read.and_then(|_| self.reader.read_exact(&mut [0; 2])).map_err(|_| Halt::Stopped)?;
        packet.pop();
        if self.acknowledges {
            self.reader.get_mut().write_all(b"+").map_err(|_| Halt::Stopped)?;
        }
        self.acknowledges &= packet != b"QStartNoAckMode";
        Ok(String::from_utf8_lossy(&packet).into())
    }

    pub fn send(&mut self, data: &[u8]) -> Result<(), Halt> {
        let mut packet = vec![b'$'];
        for &byte in data {
            match byte {
                b'$' | b'#' | b'}' | b'*' => packet.extend([b'}', byte ^ 0x20]),
                plain => packet.push(plain),
            }
        }
        let sum = packet[1..].iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
        packet.extend(format!("#{sum:02x}").bytes());
        self.reader.get_mut().write_all(&packet).map_err(|_| Halt::Stopped)
    }

    /// Whether the user has pressed Ctrl-C while the program ran, or gdb has gone.
    pub fn is_interrupted(&mut self) -> bool {
        let ready = poll(&mut [PollFd::new(self.reader.get_ref().as_fd(), PollFlags::POLLIN)], 0u8) == Ok(1);
        let mut byte = [INTERRUPT];
        (ready || !self.reader.buffer().is_empty())
            && (self.reader.read_exact(&mut byte).is_err() || byte == [INTERRUPT])
    }
}
