//! The explorer: in this process on a buffer, and as a program on a pseudo-terminal.

mod again;
mod ahead;
mod frame;
pub mod harness;
mod preferences;
mod pty;
mod runs;
mod terminal;

use crate::harness::{NO_ADAPTER, Project};
use harness::Driver;
use pty::Pty;

/// One green stream and one red, of which the red is listed second.
fn two_pools() -> Project {
    let project = Project::new();
    project.json("pool tiny --backend reference", 0);
    project.json("pool tiny --fault missing-barrier --backend reference", 1);
    project
}

fn drive(project: &Project) -> Driver {
    Driver::on(&project.path(".tearline"))
}

fn open(project: &Project, line: &str, size: (u16, u16)) -> Pty {
    Pty::open(project.command(line).envs([NO_ADAPTER]), size)
}
