//! Seeded workloads that a shell can run as well.

use crate::search::Dice;
use tearline::{Folder, Result};

pub const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Replace(&'static str, char),
    Append(&'static str, char),
    Rename(&'static str, &'static str),
    Remove(&'static str),
    Sync(&'static str),
    SyncDirectory,
    Mark,
}

pub fn setup(folder: Folder) -> Result {
    Ok(folder.write("a", "00").and_then(|()| folder.write("b", "11"))?)
}

pub fn workload(seed: u64) -> Vec<Step> {
    let (mut dice, mut present) = (Dice(seed), vec!["a", "b"]);
    let mut steps = vec![Step::Append("a", 'z')];
    for letter in 'p'..='u' {
        let (any, old) = (dice.pick(&NAMES), dice.pick(&present));
        let step = match dice.below(9) {
            0 | 1 => Step::Replace(any, letter),
            2 => Step::Append(old, letter),
            3 if old != any => Step::Rename(old, any),
            4 if present.len() > 1 => Step::Remove(old),
            5 => Step::SyncDirectory,
            6 => Step::Mark,
            _ => Step::Sync(old),
        };
        if let Step::Rename(gone, _) | Step::Remove(gone) = step {
            present.retain(|name| *name != gone);
        }
        if let Step::Rename(_, new) | Step::Replace(new, _) = step
            && !present.contains(&new)
        {
            present.push(new);
        }
        steps.push(step);
    }
    steps
}

pub fn perform(folder: &Folder, steps: &[Step]) -> Result {
    let text = |letter: &char| letter.to_string().repeat(2);
    for step in steps {
        match step {
            Step::Replace(name, letter) => folder.write(name, text(letter))?,
            Step::Append(name, letter) => {
                let file = folder.open(name)?;
                file.write_all_at(text(letter).as_bytes(), file.size()?)?;
            }
            Step::Rename(from, to) => folder.rename(from, to)?,
            Step::Remove(name) => folder.remove(name)?,
            Step::Sync(name) => folder.open(name)?.sync()?,
            Step::SyncDirectory => folder.sync_dir(".")?,
            Step::Mark => folder.mark("done"),
        }
    }
    Ok(())
}

pub fn contents(folder: &Folder) -> Result<Vec<(Vec<u8>, String)>> {
    folder.read_dir(".")?.into_iter().map(|name| Ok((folder.read(&name)?, name))).collect()
}
