//! What runs in an exact machine, as its first process and as root.

use super::orders::{Play, Played, RELAY_MILLISECONDS, Relayed, Typed, Visit, read_some};
use crate::files::write_tree;
use crate::model::Image;
use crate::record::program::{Held, PreparedProgram};
use crate::sandbox::{Environment, Isolation, use_cat};
use crate::scheduler::{ExactOptions, RunOptions, Schedule};
use crate::vm::{BUSYBOX_INSIDE, Mailbox};
use anyhow::{Context, Result};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{Shutdown, shutdown};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

/// A job sees what is put here, and a shell copies it into the job's root, where nothing is replaced.
const TOOLS: &str = "/dev/tearline/with";
const ENTER: &str = r#"for tree in /dev/tearline/with/*; do yes n | cp -Ri $tree/. /; done 2>/dev/null
 cd "$0" && exec /dev/tearline/busybox sh"#;

/// Plays runs until the host ends the machine.
pub fn serve() -> Result<u8> {
    SigSet::from(Signal::SIGCHLD).thread_block()?;
    use_cat(c"/dev/tearline/cat");
    let (mailbox, mut order) = Mailbox::greet()?;
    loop {
        order = mailbox.exchange(play(&mailbox, order))?;
    }
}

fn play(mailbox: &Mailbox, order: Play) -> Result<Played> {
    let Play { mut command, base, patience, keeps_steps, survey_from, table, max_steps, visit_at } = order;
    if let Some(name) = command.arguments.first_mut().filter(|name| !name.as_encoded_bytes().contains(&b'/')) {
        let found = which::which_in(&name, command.environment.get(OsStr::new("PATH")), "/");
        *name = found
            .ok()
            .with_context(|| format!("cannot find the program {} on $PATH in the root", name.display()))?
            .into();
    }
    let (survey, program) = (Arc::default(), PreparedProgram::on(command, Image::new(base.into())));
    let options = RunOptions {
        steps: keeps_steps,
        stacks: keeps_steps,
        patience,
        max_steps: Some(u64::from_le_bytes(max_steps)),
        exact: Some(ExactOptions { table, survey_from, survey: Arc::clone(&survey) }),
        ..RunOptions::default()
    };
    let visit = |held: Held| visit(mailbox, held, &program.command.environment);
    match program.hold(Isolation::Privileged, (&Schedule::default(), &options), u64::from_le_bytes(visit_at), visit)? {
        Ok(visited) => visited.map(|()| Played::Held),
        Err(played) => Ok(Played::Ended(played, std::mem::take(&mut survey.lock()))),
    }
}

/// Passes bytes between the host and gdb's stub or a shell. The host then ends the machine.
fn visit(mailbox: &Mailbox, held: Held, environment: &Environment) -> Result<()> {
    let (end, mut shell) = match mailbox.exchange(Ok(Played::Held))? {
        Visit::Gdb => (UnixStream::connect(held.socket)?.into(), None),
        Visit::Shell { tools, folders, size } => {
            fs::create_dir(TOOLS)?;
            for (number, tree) in tools.into_iter().enumerate() {
                write_tree(&Image::new(tree.into()), &Path::new(TOOLS).join(number.to_string()))?;
            }
            let path = folders.iter().chain(environment.get(OsStr::new("PATH"))).map(|it| it.as_os_str());
            let mut shell = Command::new(BUSYBOX_INSIDE);
            shell.env_clear().envs(environment).env("PATH", Vec::from_iter(path).join(OsStr::new(":")));
            let (end, shell) = start_shell(shell, &held, size)?;
            (end, Some(shell))
        }
    };
    let mut end = File::from(end);
    while let Some(output) = read_some(end.as_fd(), RELAY_MILLISECONDS) {
        // What it has left running may still have its output open.
        if output.is_empty() && shell.as_mut().map(Child::try_wait).transpose()?.flatten().is_some() {
            break;
        }
        // It may have ended meanwhile, and the next read says so.
        match mailbox.exchange::<Typed>(Ok(Relayed::Output(output)))? {
            Some(typed) => _ = end.write_all(&typed),
            None => _ = shutdown(end.as_raw_fd(), Shutdown::Write),
        }
    }
    let status =
        shell.as_mut().map(Child::wait).transpose()?.map_or(0, |status| status.code().map_or(1, |code| code as u8));
    Ok(mailbox.exchange(Ok(Relayed::Ended(status)))?)
}

fn start_shell(mut shell: Command, held: &Held, size: Option<(u16, u16)>) -> Result<(OwnedFd, Child)> {
    let (ours, theirs): (OwnedFd, OwnedFd) = match size {
        Some((ws_row, ws_col)) => {
            let terminal = openpty(&Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
            shell.args(["setsid", "-c", BUSYBOX_INSIDE]);
            (terminal.master, terminal.slave)
        }
        None => UnixStream::pair().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
    };
    shell.args([
        "nsenter",
        "-m",
        "-p",
        "-n",
        "-i",
        "-t",
        &held.init_id.to_string(),
        "--",
        BUSYBOX_INSIDE,
        "sh",
        "-c",
        ENTER,
    ]);
    shell.arg(held.folders.working()).stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    Ok((ours, shell.spawn()?))
}
