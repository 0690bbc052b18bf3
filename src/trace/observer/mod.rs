//! Turns a check's system calls into queries about the state that it was given.

use super::{
    Sight,
    filter::Calls,
    handler::{Call, Entry, Handler},
    task::Task,
};
use nix::errno::Errno;

#[derive(Default)]
pub(super) struct Observer {
    calls: u64,
}

impl Observer {
    pub fn sight(self) -> Sight {
        Sight { calls: self.calls, ..Sight::blind("calls are not told apart".into()) }
    }
}

impl Handler for Observer {
    type Pending = ();

    const CALLS: Calls = Calls::Only(&[libc::SYS_execve, libc::SYS_openat]);

    fn enter(&mut self, _: Task, _: &Call) -> Entry<()> {
        self.calls += 1;
        Entry::Await(())
    }

    fn exit(&mut self, _: Task, _: &Call, (): (), _: Result<u64, Errno>) {}

    fn abandoned(&mut self, _: Task, _: &Call, (): ()) {}

    fn foreign(&mut self, _: Task) {}
}
