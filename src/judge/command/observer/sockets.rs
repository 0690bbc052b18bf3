//! A process outside the trace could read the state on the check's behalf, so reaching one is a doubt.

use super::names::LastLink;
use super::read_set::FileUse;
use super::{AfterCall, CallDecision, Observer};
use crate::files::InodeKey;
use crate::ptrace::{CallAction, Task};
use nix::errno::Errno;
use rustc_hash::FxHashSet;
use std::io;
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The C library tries these for every user and host name, and reads `/etc` when they are missing.
const NAME_SERVICES: [&[u8]; 5] =
    [b"/var/run/nscd/", b"/run/nscd/", b"/run/systemd/userdb/", b"/run/systemd/resolve/", b"/var/lib/sss/pipes/"];

/// More control data than a socket accepts by default.
const MOST_CONTROL_BYTES: u64 = 1 << 20;

#[derive(PartialEq, Eq, Hash)]
pub enum Address {
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    /// A port of this machine.
    Local(u16),
    Remote,
    /// The kernel, or no one.
    Harmless,
    /// A family that a network namespace may not confine.
    Other,
}

/// The sockets that the job has bound.
#[derive(Default)]
pub(super) struct Peers {
    files: FxHashSet<InodeKey>,
    addresses: FxHashSet<Address>,
}

impl Address {
    fn read(task: Task, address: u64, length: u32) -> io::Result<Self> {
        if address == 0 || !(2..=size_of::<libc::sockaddr_storage>()).contains(&(length as usize)) {
            return Ok(Self::Harmless);
        }
        let bytes = task.read(address, length as usize)?;
        let family = i32::from(u16::from_ne_bytes([bytes[0], bytes[1]]));
        let rest = &bytes[2..];
        let internet = |host: IpAddr| match host.to_canonical().is_loopback() || host.is_unspecified() {
            true => Self::Local(u16::from_be_bytes([rest[0], rest[1]])),
            false => Self::Remote,
        };
        let host = |start: usize| rest.get(start..).unwrap_or_default();
        Ok(match family {
            libc::AF_UNIX if rest.first().is_none_or(|byte| *byte == 0) => Self::Abstract(rest.to_vec()),
            libc::AF_UNIX => Self::Path(rest.iter().copied().take_while(|byte| *byte != 0).collect()),
            libc::AF_INET => {
                host(2).first_chunk().map_or(Self::Other, |ip| internet(Ipv4Addr::from_octets(*ip).into()))
            }
            libc::AF_INET6 => {
                host(6).first_chunk().map_or(Self::Other, |ip| internet(Ipv6Addr::from_octets(*ip).into()))
            }
            libc::AF_UNSPEC | libc::AF_NETLINK => Self::Harmless,
            _ => Self::Other,
        })
    }
}

impl Observer {
    pub(super) fn bind(&mut self, task: Task, address: u64, length: u32) -> CallDecision {
        let address = Address::read(task, address, length)?;
        if let Address::Path(path) = &address {
            let place = self.walk(task, libc::AT_FDCWD, path, LastLink::Keep)?;
            self.outside.create(&place);
        }
        Ok(CallAction::Alone(AfterCall::Bind(address)))
    }

    pub(super) fn bound(&mut self, task: Task, address: Address) -> io::Result<()> {
        match address {
            Address::Path(path) => {
                let socket = self.walk(task, libc::AT_FDCWD, &path, LastLink::Keep)?.found;
                self.peers.files.extend(socket.map(|node| InodeKey::from(&node.status)));
            }
            Address::Local(_) | Address::Abstract(_) => _ = self.peers.addresses.insert(address),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn connect(&mut self, task: Task, address: u64, length: u32) -> CallDecision {
        let peer = match Address::read(task, address, length)? {
            Address::Harmless => return Ok(CallAction::Run),
            Address::Path(path) if NAME_SERVICES.iter().any(|folder| path.starts_with(folder)) => {
                return Ok(CallAction::Refuse(Errno::ENOENT));
            }
            Address::Path(path) => {
                let place = self.walk(task, libc::AT_FDCWD, &path, LastLink::Follow)?;
                self.outside.note(&place, FileUse::Looked);
                // The job's own server may bind it at any moment.
                if place.found.is_none_or(|node| self.peers.files.contains(&InodeKey::from(&node.status))) {
                    return Ok(CallAction::Run);
                }
                String::from_utf8_lossy(&path).into_owned()
            }
            Address::Other => "a socket of an unknown family".into(),
            address if self.job.private_network || self.peers.addresses.contains(&address) => {
                return Ok(CallAction::Run);
            }
            Address::Local(port) => format!("port {port}"),
            Address::Abstract(_) => "an abstract socket".into(),
            Address::Remote => "another machine".into(),
        };
        let reason = format!("{} to {peer}, outside the job", self.log.call);
        Ok(CallAction::Await(AfterCall::Doubt(reason, &[Errno::ECONNREFUSED, Errno::ENOENT])))
    }

    /// `messages` is the address of `count` of `struct mmsghdr`, which begins with a `struct msghdr`.
    pub(super) fn send(&mut self, task: Task, messages: u64, count: u32) -> CallDecision {
        let mut entry = CallAction::Run;
        for index in 0..u64::from(count.min(libc::UIO_MAXIOV as u32)) {
            let message = messages.wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            let header = task.read(message, size_of::<libc::msghdr>())?;
            let word = |offset: usize| bytemuck::pod_read_unaligned::<u64>(&header[offset..][..8]);
            let length = word(offset_of!(libc::msghdr, msg_controllen)).min(MOST_CONTROL_BYTES);
            if passes_descriptors(&task.read(word(offset_of!(libc::msghdr, msg_control)), length as usize)?) {
                return self.doubt(format!("{} with a descriptor", self.log.call));
            }
            let (name, length) = (offset_of!(libc::msghdr, msg_name), offset_of!(libc::msghdr, msg_namelen));
            match self.connect(task, word(name), word(length) as u32)? {
                CallAction::Run => {}
                other => entry = other,
            }
        }
        Ok(entry)
    }
}

fn passes_descriptors(mut control: &[u8]) -> bool {
    while let Some(header) = control.get(..size_of::<libc::cmsghdr>()) {
        let length: usize = bytemuck::pod_read_unaligned(&header[..8]);
        if bytemuck::pod_read_unaligned::<[i32; 2]>(&header[8..]) == [libc::SOL_SOCKET, libc::SCM_RIGHTS] {
            return true;
        }
        control = control.get(length.clamp(header.len(), control.len()).next_multiple_of(8)..).unwrap_or_default();
    }
    false
}
