//! Keeps the kernel's dice and timers out of sockets: ports are given in order, and nothing is held back.

use super::step::{Emulated, value};
use super::{Scheduler, StreamHandler};
use crate::ptrace::Call;
use nix::errno::Errno;
use nix::sys::socket::{SockaddrIn, SockaddrIn6, SockaddrStorage, bind, getsockname, getsockopt, setsockopt, sockopt};
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddrV4, SocketAddrV6};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

const PORTS: Range<u16> = 40_000..60_000;

#[derive(Default)]
pub(super) struct Sockets {
    ports_given: usize,
    /// The last names of the paths at which the program itself listens.
    bound: BTreeSet<Vec<u8>>,
}

impl Sockets {
    /// Binds an internet socket to the next free port, at the host of a `sockaddr` or else at every host.
    fn give_port(&mut self, socket: &OwnedFd, family: i32, host: Option<&[u8]>) -> nix::Result<()> {
        let (v4, v6) = (host.and_then(|it| it.get(4..8)), host.and_then(|it| it.get(8..24)));
        let v4 = v4.map_or(Ipv4Addr::UNSPECIFIED, |bytes| bytemuck::pod_read_unaligned::<[u8; 4]>(bytes).into());
        let v6 = v6.map_or(Ipv6Addr::UNSPECIFIED, |bytes| bytemuck::pod_read_unaligned::<[u8; 16]>(bytes).into());
        for _ in PORTS {
            let port = PORTS.start + (self.ports_given % PORTS.len()) as u16;
            self.ports_given += 1;
            let bound = match family {
                libc::AF_INET => bind(socket.as_raw_fd(), &SockaddrIn::from(SocketAddrV4::new(v4, port))),
                _ => bind(socket.as_raw_fd(), &SockaddrIn6::from(SocketAddrV6::new(v6, port, 0, 0))),
            };
            if bound != Err(Errno::EADDRINUSE) {
                return bound;
            }
        }
        Err(Errno::EADDRINUSE)
    }
}

impl<H: StreamHandler> Scheduler<H> {
    fn socket(&self, index: usize, descriptor: i32) -> Option<OwnedFd> {
        self.threads[self.threads[index].process].task.borrow_descriptor(descriptor).ok()
    }

    /// The family and the bytes of the address that a call names.
    fn address(&self, index: usize, call: &Call) -> Option<(i32, Vec<u8>)> {
        let at = match call.number {
            libc::SYS_bind | libc::SYS_connect => 1,
            libc::SYS_sendto => 4,
            _ => return None,
        };
        let length = (call.int(at + 1) as usize).min(size_of::<libc::sockaddr_storage>());
        let bytes = self.threads[index].task.read(call.arguments[at], length).ok()?;
        Some((u16::from_ne_bytes(*bytes.first_chunk()?).into(), bytes))
    }

    pub(super) fn socket_call(&mut self, index: usize, call: &Call) -> Emulated {
        let Some((family @ (libc::AF_INET | libc::AF_INET6), address)) = self.address(index, call) else {
            return Ok(None);
        };
        let Some(socket) = self.socket(index, call.int(0)) else { return Ok(None) };
        let own = getsockname::<SockaddrStorage>(socket.as_raw_fd())?;
        let port = own.as_sockaddr_in().map(SockaddrIn::port).or(own.as_sockaddr_in6().map(SockaddrIn6::port));
        match call.number {
            _ if port != Some(0) => Ok(None),
            libc::SYS_bind if address.get(2..4) == Some(&[0, 0]) => {
                self.sockets.give_port(&socket, family, Some(&address)).and(value(0))
            }
            libc::SYS_bind => Ok(None),
            // If this fails, the call itself says why, or takes a port of the kernel's.
            _ => Ok(self.sockets.give_port(&socket, family, None).ok().and(None)),
        }
    }

    pub(super) fn amend_sockets(&mut self, index: usize, call: &Call, value: i64) {
        if call.number == libc::SYS_socket && matches!(call.int(0), libc::AF_INET | libc::AF_INET6) {
            // Nagle's algorithm waits for acknowledgements, which are delayed in real time. Only TCP has the option.
            let _ = self.socket(index, value as i32).map(|socket| setsockopt(&socket, sockopt::TcpNoDelay, &true));
        } else if let Some((libc::AF_UNIX, address)) = self.address(index, call) {
            let path = address[2..].split(|byte| *byte == 0).next().unwrap_or_default();
            let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default().to_vec();
            if call.number == libc::SYS_bind {
                self.sockets.bound.insert(name);
            } else if !name.is_empty() && !self.sockets.bound.contains(&name) {
                self.surroundings.has_outsider = true;
            }
        }
    }

    /// The `SO_RCVTIMEO` or `SO_SNDTIMEO` that applies to a call.
    #[rustfmt::skip]
    pub(super) fn socket_timeout(&self, index: usize, call: &Call) -> Option<Duration> {
        let limit = match call.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg
            | libc::SYS_accept | libc::SYS_accept4 => getsockopt(&self.socket(index, call.int(0))?, sockopt::ReceiveTimeout),
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg
            | libc::SYS_connect => getsockopt(&self.socket(index, call.int(0))?, sockopt::SendTimeout),
            _ => return None,
        };
        let limit = limit.ok().map(|it| Duration::new(it.tv_sec() as u64, it.tv_usec() as u32 * 1000));
        limit.filter(|limit| !limit.is_zero())
    }
}
