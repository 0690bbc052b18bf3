//! Reads a program or library, and only the parts of it that are asked for.

use object::elf::SectionHeader64;
use object::read::elf::{ElfFile64, ElfSymbolIterator64, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSymbol, ReadCache, SectionIndex, StringTable, SymbolKind};
use std::fs::File;
use std::ops::Range;

pub(super) type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// The addresses of each function, and its name.
pub(super) fn functions<'a>(elf: &Elf<'a>) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
    named(elf, elf.symbols(), elf.elf_symbol_table().string_section()).chain(exported_functions(elf))
}

pub(super) fn exported_functions<'a>(elf: &Elf<'a>) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
    named(elf, elf.dynamic_symbols(), elf.elf_dynamic_symbol_table().string_section())
}

/// It reads all the names at once, since `ObjectSymbol::name` takes two system calls for each.
fn named<'a>(
    elf: &Elf<'a>,
    symbols: ElfSymbolIterator64<'a, '_, Endianness, &'a ReadCache<File>>,
    names: SectionIndex,
) -> impl Iterator<Item = (Range<u64>, &'a [u8])> {
    let read = |section: &SectionHeader64<_>| section.data(elf.endian(), elf.data());
    let names = elf.elf_section_table().section(names).and_then(read).unwrap_or_default();
    let names = StringTable::new(names, 0, names.len() as u64);
    symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0 && !it.is_undefined()).filter_map(move |it| {
        Some((it.address()..it.address().checked_add(it.size())?, it.elf_symbol().name(it.endian(), names).ok()?))
    })
}
