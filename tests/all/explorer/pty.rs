//! A program on a real pseudo-terminal, and the screen that a terminal would show of it.
//!
//! The benchmarks use this file too, so it imports nothing from the tests.

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;
use regex::Regex;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// It is there to end a hang, and is no claim about speed.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Output {
    pub parser: vt100::Parser,
    pub bytes: Vec<u8>,
}

pub struct Pty {
    pub child: Child,
    keyboard: File,
    line: OwnedFd,
    output: Arc<(Mutex<Output>, Condvar)>,
}

impl Pty {
    /// Takes the program, arguments, folder and environment of `command`.
    pub fn open(command: &Command, (columns, rows): (u16, u16)) -> Self {
        let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).expect("a pty");
        let (end, mut leader) = (|| pty.slave.try_clone().expect("a descriptor"), Command::new("setsid"));
        leader.arg("--ctty").arg(command.get_program()).args(command.get_args()).env_remove("NO_COLOR");
        leader.current_dir(command.get_current_dir().expect("a folder"));
        leader.env("XDG_CONFIG_HOME", command.get_current_dir().expect("a folder").join("config"));
        leader.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let child = leader.stdin(end()).stdout(end()).stderr(end()).spawn().expect("setsid");
        let [rows, columns] = [rows, columns].map(|size| size.try_into().expect("not zero"));
        let output = Output { parser: vt100::Parser::new(rows, columns, 0), bytes: Vec::new() };
        let output = Arc::new((Mutex::new(output), Condvar::new()));
        let (mut source, shared) = (File::from(pty.master.try_clone().expect("a descriptor")), output.clone());
        thread::spawn(move || {
            let mut bytes = [0; 1 << 14];
            while let Ok(length @ 1..) = source.read(&mut bytes) {
                let mut output = shared.0.lock().expect("a screen");
                output.parser.process(&bytes[..length]);
                output.bytes.extend(&bytes[..length]);
                shared.1.notify_all();
            }
        });
        Self { child, keyboard: pty.master.into(), line: pty.slave, output }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).expect("a process");
    }

    /// The kernel tells the program, as when a window is dragged.
    pub fn resize(&self, (columns, rows): (u16, u16)) {
        let [height, width] = [rows, columns].map(|size| size.try_into().expect("not zero"));
        self.output.0.lock().expect("a screen").parser.screen_mut().set_size(height, width);
        let mut stty = Command::new("stty");
        stty.args(["cols", &columns.to_string(), "rows", &rows.to_string()]);
        assert!(stty.stdin(self.line.try_clone().expect("a descriptor")).status().expect("stty").success());
    }

    /// Returns as soon as it holds.
    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut(&Output) -> bool) {
        let output = self.output.0.lock().expect("a screen");
        let (output, wait) = self.output.1.wait_timeout_while(output, PATIENCE, |it| !holds(it)).expect("a screen");
        let screen = output.parser.screen().contents();
        drop(output);
        assert!(!wait.timed_out(), "no {what} in\n{screen}");
    }

    /// Waits for the pattern, and gives its first group.
    #[track_caller]
    pub fn shows(&self, pattern: &str) -> String {
        let (regex, mut group) = (Regex::new(pattern).expect("a pattern"), None);
        self.until(pattern, |output| {
            let screen = output.parser.screen().contents();
            group = regex.captures(&screen).map(|found| found.get(1).map_or("", |part| part.as_str()).to_owned());
            group.is_some()
        });
        group.unwrap_or_default()
    }

    /// Waits for the end, and checks that the terminal is as a shell needs it.
    #[track_caller]
    pub fn exit_status(&mut self) -> Option<i32> {
        let started = Instant::now();
        while self.child.try_wait().expect("a child").is_none() {
            assert!(started.elapsed() < PATIENCE, "it has not ended");
            thread::sleep(Duration::from_millis(5));
        }
        let status = self.child.wait().expect("a child").code();
        self.until("restored terminal", |output| {
            let screen = output.parser.screen();
            let mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste() || mouse)
        });
        let flags = tcgetattr(&self.keyboard).expect("a terminal").local_flags;
        assert!(flags.contains(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG), "the terminal is still raw");
        status
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
