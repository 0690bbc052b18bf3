//! The one tracer, as its owner drives it.
//!
//! It has a thread of its own, which blocks in `waitpid`. The owner meanwhile drains output and watches
//! the clock, and ends a wait by killing what is waited for. Tasks are served only while the owner has
//! asked for something: between two programs, what the first left running pauses at its next stop.

use super::error::{TraceError, cannot};
use super::filter::{Calls, Filter};
use super::guard::WriteGuard;
use super::handler::{Call, CallAction, Handler, TaskDriver};
use super::spawn::{self, ChildFailure, Launch, Placement, step};
use super::stops::{LiveTasks, Stops};
use super::task::Task;
use super::template::Template;
use crate::log::OrLog;
use crate::model::Exit;
use nix::errno::Errno;
use nix::unistd::{self, Pid};
use std::any::Any;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A child waits this long to be seized, so that it cannot outlive a tearline that is killed just then.
const SEIZE_TIMEOUT: Duration = Duration::from_secs(60);

enum TracerRequest {
    /// Seize the child that sends its id over this socket, and trace until it ends.
    Start(UnixStream),
    /// Trace until this task ends, or else until none is left.
    Follow(Option<Task>),
    /// Do something with the driver. It has no answer.
    Act(Act),
}

type Act = Box<dyn FnOnce(&mut dyn Any) + Send>;

/// Dropping it kills every task.
pub struct Tracer<H> {
    filter: Filter,
    live: LiveTasks,
    thread: Option<(Sender<TracerRequest>, JoinHandle<H>)>,
    answers: Receiver<io::Result<Option<Exit>>>,
    /// It has a byte for each answer.
    bell: io::PipeReader,
}

impl<H: Handler> Tracer<H> {
    /// Its tasks run freely between the calls that the handler asks for.
    pub fn new(handler: H, guard: Option<Arc<WriteGuard>>) -> Result<Self, TraceError> {
        Self::driven(Filter::sparing(H::calls(), H::SEES_EVERY_CALL), |live| Stops::new(handler, guard, live))
    }

    /// Between two programs, uses the handler on the tracer's thread.
    pub fn with_handler<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut H) -> T + Send + 'static,
    ) -> Result<T, TraceError> {
        self.with_stops(|stops| Ok(act(&mut stops.handler)))
    }

    /// For the next program that is started, [`Self::answer`] gives `None` at the first call that its copies cannot
    /// share. Then [`Self::park`] is due.
    pub fn want_template(&self) -> Result<(), TraceError> {
        self.with_stops(|stops| {
            stops.wants_template = true;
            Ok(())
        })
    }

    /// Makes a template of that program.
    pub fn park(&mut self) -> Result<Arc<Template>, TraceError> {
        self.with_stops(Stops::park).map(Arc::new)
    }

    /// As [`Self::start`]. The next process in the template's namespace must be due to get `id`, which the program had.
    pub fn start_copy(&mut self, template: Arc<Template>, id: i32) -> Result<Task, TraceError> {
        let first = self.with_stops(move |stops| stops.start_copy(&template, id))?;
        self.ask(TracerRequest::Follow(Some(first)));
        Ok(first)
    }

    fn with_stops<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Stops<H>) -> nix::Result<T> + Send + 'static,
    ) -> Result<T, TraceError> {
        let (give, result) = mpsc::sync_channel(1);
        self.ask(TracerRequest::Act(Box::new(move |driver| _ = driver.downcast_mut().map(|it| give.send(act(it))))));
        result.recv().unwrap_or(Err(Errno::EPIPE)).map_err(cannot("start a copy of a program"))
    }
}

impl<H: Send + 'static> Tracer<H> {
    pub fn driven<D: TaskDriver<Outcome = H>>(
        filter: Filter,
        make: impl FnOnce(LiveTasks) -> D + Send + 'static,
    ) -> Result<Self, TraceError> {
        let (bell, mut ring) = io::pipe().map_err(cannot("make a pipe"))?;
        let ((requests, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let live = LiveTasks::default();
        let shared = live.clone();
        let serve = move || {
            let mut driver = make(shared);
            for request in asked {
                let first = match request {
                    TracerRequest::Start(socket) => seize(&mut driver, socket).map(Some),
                    TracerRequest::Follow(first) => Ok(first),
                    TracerRequest::Act(act) => {
                        act(&mut driver);
                        continue;
                    }
                };
                // The owner keeps both other ends until it has joined this thread.
                let _ = answer.send(first.and_then(|first| Ok(driver.follow(first)?)));
                let _ = ring.write_all(&[0]);
            }
            // All were killed. If this fails, the kernel lets go of them as the thread ends.
            driver.follow(None).or_log("wait for killed tasks");
            driver.finish()
        };
        let thread = thread::Builder::new().name("tracer".into()).spawn(serve).map_err(cannot("start a thread"))?;
        Ok(Self { filter, live, thread: Some((requests, thread)), answers, bell })
    }

    /// Starts a program, traced from its `execve` on. [`Self::answer`] then gives its exit.
    pub fn start(&mut self, launch: &Launch) -> Result<Task, TraceError> {
        let (ours, theirs) = UnixStream::pair().map_err(cannot("make a socket"))?;
        ours.set_read_timeout(Some(SEIZE_TIMEOUT)).map_err(cannot("make a socket"))?;
        self.ask(TracerRequest::Start(theirs));
        let submit = |id: Pid| -> Result<(), ChildFailure> {
            step("reach the tracer", unistd::write(&ours, &id.as_raw().to_ne_bytes()))?;
            let mut errno = [Errno::EPIPE as u8];
            step("reach the tracer", unistd::read(&ours, &mut errno))?;
            step("trace a program", if errno == [0] { Ok(()) } else { Err(Errno::from_raw(errno[0].into())) })?;
            step("install a seccomp filter", self.filter.install())
        };
        let (child, result) = launch.spawn(&submit);
        if let Err(error) = result {
            // The child may have failed before it sent its id. If it was never seized, it is ours to reap.
            let _ = ours.shutdown(std::net::Shutdown::Both);
            if self.answer().is_err() {
                child.into_iter().for_each(spawn::reap);
            }
            return Err(error);
        }
        child.map(Task).ok_or_else(|| cannot("create a process")(Errno::ESRCH))
    }

    /// Goes on tracing what a program left running. [`Self::answer`] gives `None` once all of it has ended.
    pub fn linger(&mut self) {
        self.ask(TracerRequest::Follow(None));
    }

    /// Waits for what was last asked. The tracer's descriptor is readable when this would not block.
    pub fn answer(&mut self) -> Result<Option<Exit>, TraceError> {
        self.bell.read_exact(&mut [0]).map_err(cannot("hear from the tracer"))?;
        self.answers.recv().unwrap_or(Err(Errno::EPIPE.into())).map_err(cannot("trace a program"))
    }

    /// Kills a program that was started, and its process group.
    pub fn end(&self, first: Task) {
        let living = self.live.lock();
        if living.tasks.contains(&first) {
            spawn::end(first.0);
        }
    }

    /// The threads that have not ended.
    pub fn survivors(&self) -> Vec<Task> {
        self.live.lock().tasks.iter().copied().collect()
    }

    /// Kills what programs have left running, and waits for it to end. Parked templates stay.
    pub fn end_survivors(&mut self) -> Result<(), TraceError> {
        while let survivors @ [first, ..] = &self.survivors()[..] {
            survivors.iter().for_each(|task| _ = nix::sys::signal::kill(task.0, nix::sys::signal::SIGKILL));
            self.ask(TracerRequest::Follow(Some(*first)));
            self.answer()?.ok_or_else(|| cannot("end a server")(Errno::ECHILD))?;
        }
        Ok(())
    }

    /// Kills every task, and gives the handler back once it has heard of their ends.
    pub fn finish(mut self) -> Result<H, TraceError> {
        self.join().ok_or_else(|| cannot("hear from the tracer")(Errno::EPIPE))
    }

    fn ask(&self, request: TracerRequest) {
        // If the thread has died, `answer` says so.
        let _ = self.thread.as_ref().map(|(requests, _)| requests.send(request));
    }
}

impl<H> Tracer<H> {
    fn join(&mut self) -> Option<H> {
        let (requests, thread) = self.thread.take()?;
        self.live.kill_all();
        drop(requests);
        thread.join().ok()
    }
}

pub(super) fn seize(driver: &mut impl TaskDriver, mut socket: UnixStream) -> io::Result<Task> {
    let mut id = [0; size_of::<i32>()];
    socket.read_exact(&mut id)?;
    let task = Task(Pid::from_raw(i32::from_ne_bytes(id)));
    let seized = driver.seize(task);
    // A child that cannot hear this has been killed, and its end is reported like any other.
    let _ = socket.write_all(&[seized.err().map_or(0, |errno| errno as u8)]);
    Ok(seized.map(|()| task)?)
}

impl<H> AsFd for Tracer<H> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl<H> Drop for Tracer<H> {
    fn drop(&mut self) {
        self.join();
    }
}

/// Traces an empty command.
pub(super) fn probe() -> Result<Option<Exit>, TraceError> {
    struct Bystander;
    impl Handler for Bystander {
        type Pending = ();
        fn calls() -> Calls {
            Calls::Only(&[libc::SYS_execve])
        }
        fn enter(&mut self, task: Task, call: &Call) -> CallAction<()> {
            // A sandbox may allow ptrace and yet forbid reading memory.
            task.read_string(call.arguments[0]).map_or_else(CallAction::Refuse, |_| CallAction::Run)
        }
        fn exit(&mut self, _: Task, _: &Call, (): (), _: Result<u64, Errno>) {}
        fn abandoned(&mut self, _: Task, _: &Call, (): ()) {}
        fn foreign(&mut self, _: Task) {}
    }
    let null = File::options().read(true).write(true).open("/dev/null").map_err(cannot("open /dev/null"))?;
    let mut tracer = Tracer::new(Bystander, None)?;
    tracer.start(&Launch {
        arguments: &[c"/bin/sh", c"-c", c"exit 0"],
        environment: &[],
        input: null.as_fd(),
        output: null.as_fd(),
        errors: null.as_fd(),
        placement: Placement::Here,
        prepare: &|| Ok(()),
    })?;
    tracer.answer()
}

/// Whether programs can be traced here, and if not, why. It is tried once.
pub fn ptrace_available() -> Result<(), String> {
    static FOUND: LazyLock<Result<(), String>> = LazyLock::new(|| match probe() {
        Ok(Some(Exit::SUCCESS)) => Ok(()),
        Ok(_) => Err("an empty command fails when it is traced".into()),
        Err(error) => Err(error.to_string()),
    });
    FOUND.clone()
}

/// How long the processes that a program leaves behind may go on.
pub const GRACE: Duration = Duration::from_secs(2);
