//! Makes, mounts and checks the file system, and hears what the kernel says of it.

use super::device::{DEVICE, MOMENT, QUEUE};
use crate::model::Exit;
use crate::record::guest::orders::{Setting, Trouble};
use crate::vm::BUSYBOX_INSIDE;
use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::mount::umount;
use nix::sys::wait::{WaitPidFlag, WaitStatus, wait, waitpid};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

/// A sandbox lays no overlay below `/dev`.
pub(super) const MOUNT_POINT: &str = "/dev/tearline/disk";

const OUTPUT: &str = "/dev/tearline/output";

/// How much of a command's output is kept, in characters.
const KEPT_OUTPUT: usize = 4000;

pub(super) struct Mounts {
    pub setting: Setting,
    kernel_log: File,
    is_mounted: bool,
}

fn printed() -> String {
    String::from_utf8_lossy(&fs::read(OUTPUT).unwrap_or_default()).trim_end().chars().take(KEPT_OUTPUT).collect()
}

fn run(command: &mut Command) -> Result<Exit> {
    let status = command.status()?;
    Ok(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code))
}

/// A program that reads the device would otherwise be given many blocks that it never asked for.
fn read_ahead(is_on: bool) -> Result<()> {
    Ok(fs::write(format!("{QUEUE}/read_ahead_kb"), if is_on { "128" } else { "0" })?)
}

impl Mounts {
    /// Loads the modules.
    pub fn new(setting: Setting) -> Result<Self> {
        fs::create_dir(MOUNT_POINT)?;
        let kernel_log = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
        let mut mounts = Self { setting, kernel_log, is_mounted: false };
        for module in mounts.setting.file_system.modules.clone() {
            let is_file = module.contains(['/', '.']) || Path::new(&mounts.setting.root).join(&module).is_file();
            let mut loader = mounts.command(BUSYBOX_INSIDE)?;
            let exit = run(loader.args([if is_file { "insmod" } else { "modprobe" }, &module]))?;
            ensure!(exit == Exit::SUCCESS, "the module {module} does not load. {}", mounts.log(&printed()));
        }
        Ok(mounts)
    }

    pub fn make(&mut self) -> Result<()> {
        let maker = self.setting.file_system.maker();
        let exit = run(&mut self.shell(&maker)?)?;
        let hint = if exit == Exit::Code(127) { "\nInstall it, or give another with --mkfs." } else { "" };
        ensure!(exit == Exit::SUCCESS, "the file system cannot be made: `{maker}` {exit}:\n{}{hint}", printed());
        Ok(())
    }

    /// The inner error is what was said, if the disk does not mount.
    pub fn mount(&mut self) -> Result<Result<(), String>> {
        let file_system = self.setting.file_system.clone();
        read_ahead(file_system.server().is_none())?;
        self.is_mounted = match file_system.server() {
            Some(server) => self.start_server(server, file_system.mount_options.as_deref())?,
            None => {
                let options = file_system.all_mount_options();
                let arguments = ["mount", "-t", &file_system.name, "-o", &options, DEVICE, MOUNT_POINT];
                run(self.command(BUSYBOX_INSIDE)?.args(arguments))? == Exit::SUCCESS
            }
        };
        Ok(if self.is_mounted { Ok(()) } else { Err(self.log(&printed())) })
    }

    /// It is called as mount.fuse(8) would. Whether or not it goes to the background, it stays a child of process 1.
    fn start_server(&mut self, server: &str, options: Option<&str>) -> Result<bool> {
        let mut command = self.command(server)?;
        command.args([DEVICE, MOUNT_POINT]).args(options.into_iter().flat_map(|options| ["-o", options]));
        command.spawn().with_context(|| format!("cannot start {server}"))?;
        loop {
            if fs::read_to_string("/proc/self/mounts")?.contains(MOUNT_POINT) {
                return Ok(true);
            }
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Err(Errno::ECHILD) => return Ok(false),
                Ok(WaitStatus::StillAlive) => thread::sleep(10 * MOMENT),
                _ => {}
            }
        }
    }

    /// Returns once a server has ended too.
    pub fn unmount(&mut self) -> Result<()> {
        while self.is_mounted {
            match umount(MOUNT_POINT) {
                Err(Errno::EBUSY) => thread::sleep(MOMENT),
                ended => self.is_mounted = ended.map(|()| false).context("cannot unmount the guest's disk")?,
            }
        }
        while wait().is_ok() {}
        Ok(())
    }

    /// What `--fsck` printed, if it fails.
    pub fn check(&mut self) -> Result<Option<String>> {
        read_ahead(false)?;
        let exit = run(&mut self.shell(&self.setting.file_system.fsck.clone().unwrap_or_default())?)?;
        Ok((exit != Exit::SUCCESS).then(|| format!("--fsck {exit}\n{}", printed())))
    }

    /// What the kernel has logged since the last command started, and then `more`.
    pub fn log(&mut self, more: &str) -> String {
        let (mut lines, mut record) = (vec![Trouble::HEADING.to_owned()], [0; 8192]);
        // Each read gives one record, whose text follows a semicolon.
        while let Ok(length @ 1..) = self.kernel_log.read(&mut record) {
            let record = String::from_utf8_lossy(&record[..length]);
            lines.extend(record.lines().next().and_then(|line| line.split_once(';')).map(|(_, text)| text.into()));
        }
        lines.push(more.into());
        lines.join("\n")
    }

    /// A command that does not name the device gets it as its last argument.
    fn shell(&mut self, line: &str) -> Result<Command> {
        let device = if line.contains("TEARLINE_IMAGE") { "" } else { DEVICE };
        let mut shell = self.command("/bin/sh")?;
        shell.args(["-c", &format!("{} {device}", line.trim_end())]);
        Ok(shell)
    }

    fn command(&mut self, program: &str) -> Result<Command> {
        self.kernel_log.seek(SeekFrom::End(0))?;
        let output = File::create(OUTPUT)?;
        let mut command = Command::new(program);
        command.env_clear().envs(&self.setting.environment).env("TEARLINE_IMAGE", DEVICE);
        command.current_dir(&self.setting.root).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(command)
    }
}
