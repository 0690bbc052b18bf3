//! Files that other tools make: Nix's derivations, and the table of lines in a Go program.

use tearline::internals::{Derivation, GoTable, builder_of};
use tearline::model::Frame;

/// Where Go's linker puts the code.
const CODE: u64 = 0x40_1000;

pub fn derivation(input: &[u8]) -> bool {
    let derivation = Derivation::parse("/store/hash-name.drv", input);
    derivation.and_then(|it| it.ensure_buildable().and_then(|()| builder_of(&it))).is_ok()
}

pub fn go(input: &[u8]) -> bool {
    let Some(table) = object::File::parse(input).ok().and_then(|elf| GoTable::read(&elf)) else { return false };
    let addresses = (CODE..).step_by(997).take(300);
    addresses.filter_map(|address| table.frames(&Frame { address, ..Frame::default() })).count() > 0
}
