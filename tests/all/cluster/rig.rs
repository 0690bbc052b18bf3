//! A server and workers that end with their test.

use crate::harness::{Project, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use tearline::internals::Store;
use tearline::model::{Diagram, Digest};

/// Red where the second byte has landed and the first has not.
pub const SHADER: &str = "//! red early: The second byte is there before the first
fn judge() -> u32 {
    if byte_at(0lu) == 48u && byte_at(1lu) == 49u { flag(EARLY); }
    return 0u;
}
";

/// The option that takes this machine's kind of adapter.
pub fn adapters() -> &'static str {
    if tearline::internals::adapters().iter().any(|adapter| adapter.hardware) { "" } else { "--software-workers" }
}

/// The id of a store's one stream, and the verdict of its every state.
pub fn verdicts(project: &Project, store: &str) -> (Digest, Vec<Option<Diagram>>) {
    let store = Store::read(&project.path(store)).unwrap();
    let [status] = &store.statuses().unwrap()[..] else { panic!("not one stream") };
    (status.entry.id, status.outlines.iter().map(|outline| store.diagram(outline).unwrap()).collect())
}

pub struct Process {
    child: Child,
    output: Project,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let output = Project::new();
        let [out, errors] = ["out", "errors"].map(|name| File::create(output.path(name)).unwrap());
        Self { child: command.stdout(out).stderr(errors).spawn().expect("the program is installed"), output }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.output.path("errors")).unwrap()
    }

    #[track_caller]
    pub fn says(&self, text: &str) {
        assert!(eventually(|| self.log().contains(text)), "no {text:?} in {}", self.log());
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Waits for the end, and reads the JSON.
    #[track_caller]
    pub fn report(mut self, status: i32) -> Value {
        assert!(eventually(|| self.child.try_wait().unwrap().is_some()), "it hangs: {}", self.log());
        let printed = fs::read_to_string(self.output.path("out")).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{printed}{}", self.log());
        serde_json::from_str(&printed).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub struct Server {
    process: Option<Process>,
    pub folder: Project,
    pub url: String,
}

impl Server {
    pub fn start(configuration: &str) -> Self {
        let folder = Project::new();
        folder.write("conf", configuration);
        let mut server = Self { process: None, folder, url: String::new() };
        server.listen("-1");
        server
    }

    /// Port -1 is any that is free.
    fn listen(&mut self, port: &str) {
        let mut command = Command::new("nats-server");
        command
            .args(["-c", "conf", "-a", "127.0.0.1", "-p", port, "-js", "-sd", "data"])
            .current_dir(self.folder.0.path());
        let process = Process::start(command);
        process.says("Server is ready");
        let address = regex::Regex::new(r"client connections on (\S+)").unwrap();
        self.url = format!("nats://{}", &address.captures(&process.log()).unwrap()[1]);
        self.process = Some(process);
    }

    /// Kills it, and starts it on the same port.
    pub fn restart(&mut self, keeps_its_data: bool) {
        self.process = None;
        if !keeps_its_data {
            fs::remove_dir_all(self.folder.path("data")).unwrap();
        }
        let url = self.url.clone();
        self.listen(url.rsplit(':').next().unwrap());
    }

    pub fn worker_command(&self, folder: &Project, options: &str) -> Command {
        folder.command(&format!("worker --jobs 1 --nats {} {options}", self.url))
    }

    pub fn worker(&self, folder: &Project, options: &str) -> Process {
        let worker = Process::start(self.worker_command(folder, options));
        worker.says("is waiting for work");
        worker
    }

    /// How many pieces and consumers it holds, and whether any object has contents.
    pub fn leftovers(&self) -> (u64, usize, bool) {
        use futures_util::StreamExt;
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let jetstream = async_nats::jetstream::new(async_nats::connect(&self.url).await.unwrap());
            let state = jetstream.get_stream("TEARLINE_PIECES").await.unwrap().cached_info().state.clone();
            let mut objects = jetstream.get_object_store("tearline").await.unwrap().list().await.unwrap();
            (state.messages, state.consumer_count, objects.next().await.is_some())
        })
    }
}

/// Whether any file below a folder has this text.
pub fn holds(folder: &Path, text: &str) -> bool {
    Command::new("grep").args(["-rqF", text]).arg(folder).status().unwrap().success()
}
