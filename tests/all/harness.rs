//! Runs the built binary as a user does, in a folder of its own.

use serde_json::Value;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};
use tearline::model::Count;

pub const BINARY: &str = env!("CARGO_BIN_EXE_tearline");

/// Points the Vulkan loader at no driver at all.
pub const NO_ADAPTER: (&str, &str) = ("VK_DRIVER_FILES", "/nonexistent.json");

/// For a check: it says that it has come this far, and waits until `hold`, its own file, is emptied.
pub const PAUSE: &str = "(cd $TEARLINE_ROOT; : >> hold; : > paused; while test -s hold; do sleep 0.01; done)";

pub struct Project(pub tempfile::TempDir);

#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent")).and_then(|()| fs::write(path, contents)).expect("a file");
    }

    /// Unpacks `NAME.log` and `NAME.base.img` from the test data.
    pub fn unpack(&self, name: &str) {
        for file in [format!("{name}.log"), format!("{name}.base.img")] {
            let packed = File::open(format!("{}/tests/data/{file}.gz", env!("CARGO_MANIFEST_DIR"))).expect("test data");
            let mut plain = File::create(self.path(&file)).expect("a file");
            io::copy(&mut flate2::read::GzDecoder::new(packed), &mut plain).expect("gzip data");
        }
    }

    /// Runs the C compiler on these arguments, which are split as a shell would.
    #[track_caller]
    pub fn compile(&self, arguments: &str) {
        let arguments = shlex::split(arguments).expect("closed quotes");
        let built = Ended::of(Command::new("cc").args(arguments).current_dir(self.0.path()));
        assert_eq!(built.status, 0, "{built:?}");
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shlex::split(line).expect("closed quotes")).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_remove("DEBUGINFOD_URLS");
        command
    }

    pub fn run(&self, line: &str) -> Ended {
        Ended::of(&mut self.command(line))
    }

    /// Runs a command that prints JSON, and checks its exit status.
    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let ended = self.run(&format!("{verb} --json {rest}"));
        assert_eq!(ended.status, status, "{line}: {}{}", ended.stdout, ended.stderr);
        serde_json::from_str(&ended.stdout).expect("JSON")
    }
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the binary starts");
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).expect("UTF-8");
        Self {
            status: output.status.code().expect("no signal"),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn is_refusal(&self, cause: &str) {
        assert_eq!((self.status, self.stdout.as_str()), (2, ""), "{self:?}");
        assert!(self.stderr.starts_with("error: ") && self.stderr.contains(cause), "{self:?}");
    }
}

pub fn count(value: &Value) -> Count {
    value.as_str().and_then(|text| text.parse().ok()).expect("a decimal string")
}

/// The limit is there to end a hang, and is no claim about speed.
pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > Duration::from_secs(120) {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Starts a web server on loopback that answers a path with a body or with "not found". Gives its address.
pub fn serve(answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let address = format!("http://{}", listener.local_addr().expect("its address"));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let body = request.first().and_then(|line| answer(line.split(' ').nth(1)?));
            let (status, body) = body.map_or((404, Vec::new()), |body| (200, body));
            let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}
