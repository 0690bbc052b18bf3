//! Names addresses from the table that Go's runtime keeps even in a stripped program.
//!
//! The layouts are those of `runtime/symtab.go` in Go 1.18, and in 1.20 and later.

use crate::model::Frame;
use object::{Object, ObjectSection};
use std::ffi::CStr;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// The words of the table's header. All but the first are offsets of its parts.
const FUNCTION_COUNT: usize = 1;
const NAMES: usize = 4;
const UNITS: usize = 5;
const FILES: usize = 6;
const VALUES: usize = 7;
const FUNCTIONS: usize = 8;

/// The fields of a function's record, in units of four bytes.
const NAME: usize = 1;
const FILE_TABLE: usize = 5;
const LINE_TABLE: usize = 6;
const TABLE_COUNT: usize = 7;
const FIRST_FILE: usize = 8;

/// Among a function's further tables, and among its data.
const INLINE_INDEX: usize = 2;
const INLINE_TREE: usize = 3;

/// The word of the runtime's `moduledata` that gives the start of the code.
const CODE_START: usize = 22;

pub struct GoTable {
    table: Vec<u8>,
    layout: Layout,
    code_start: u64,
    /// From the base of the functions' data to the end of its section.
    data: Vec<u8>,
}

struct Layout {
    /// The word of `moduledata` that gives the base of the functions' data.
    data_base: usize,
    /// How many fields precede a function's further tables. The last holds the count of its data in its top byte.
    fields: usize,
    /// Of an inlined call: how many fields it has, and which is its name. The next is its caller's address.
    call_fields: usize,
    call_name: usize,
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.as_chunks().0.get(index)?))
}

fn field(bytes: &[u8], index: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.as_chunks().0.get(index)?) as usize)
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl GoTable {
    pub fn read<'a>(elf: &impl Object<'a>) -> Option<Self> {
        let section = elf.sections().find(|it| it.name().is_ok_and(|name| name.ends_with(".gopclntab")))?;
        let table = section.data().ok()?;
        let layout = match field(table, 0)? as u32 {
            MAGIC_1_18 => Layout { data_base: 38, fields: 10, call_fields: 5, call_name: 3 },
            MAGIC_1_20 => Layout { data_base: 40, fields: 11, call_fields: 4, call_name: 1 },
            _ => return None,
        };
        // `moduledata` starts with the addresses of the table and of its names.
        let start = [section.address(), section.address().checked_add(word(table, NAMES)?)?].map(u64::to_le_bytes);
        let module = [".go.module", ".noptrdata"].into_iter().find_map(|name| {
            let words = elf.section_by_name(name)?.data().ok()?.as_chunks::<8>().0;
            Some(words[words.windows(2).position(|pair| pair == start)?..].as_flattened())
        })?;
        let base = word(module, layout.data_base)?;
        let data = elf.sections().find_map(|it| {
            let offset = base.checked_sub(it.address()).filter(|offset| it.address() > 0 && *offset < it.size())?;
            it.data().ok()?.get(offset as usize..)
        });
        let code_start = word(module, CODE_START)?;
        Some(Self { table: table.into(), layout, code_start, data: data.unwrap_or_default().into() })
    }

    /// The function that holds an address, after those that were inlined there. `bare` has the address.
    pub fn frames(&self, bare: &Frame) -> Option<Vec<Frame>> {
        let offset = usize::try_from(bare.address.checked_sub(self.code_start)?).ok()?;
        let functions = self.part(FUNCTIONS, 0)?;
        let index = functions.as_chunks::<8>().0.get(..=word(&self.table, FUNCTION_COUNT)? as usize)?;
        let next = index.partition_point(|entry| field(entry, 0) <= Some(offset));
        let entry = index.get(next.checked_sub(1)?).filter(|_| next < index.len())?;
        let function = functions.get(field(entry, 1)?..)?;
        let mut within = offset - field(entry, 0)?;
        let mut frames = Vec::new();
        loop {
            let call = self.inlined_call(function, within).filter(|_| frames.len() < super::MAX_FRAMES);
            let name = call.map_or(field(function, NAME), |(name, _)| Some(name))?;
            let file = self.value(field(function, FILE_TABLE)?, within)? + field(function, FIRST_FILE)?;
            frames.push(Frame {
                function: self.text(NAMES, name),
                file: self.text(FILES, field(self.part(UNITS, 0)?, file)?),
                line: self.value(field(function, LINE_TABLE)?, within).map(|line| line as u32),
                inlined: call.is_some(),
                ..bare.clone()
            });
            let Some((_, caller)) = call else { return Some(frames) };
            within = caller;
        }
    }

    /// The name of the function that is inlined at a place, and the place of its call.
    fn inlined_call(&self, function: &[u8], within: usize) -> Option<(usize, usize)> {
        let Layout { fields, call_fields, call_name, .. } = self.layout;
        let tables = field(function, TABLE_COUNT).filter(|count| *count > INLINE_INDEX)?;
        field(function, fields - 1).filter(|last| last >> 24 > INLINE_TREE)?;
        let name = self.value(field(function, fields + INLINE_INDEX)?, within)? * call_fields + call_name;
        let tree = self.data.get(field(function, fields + tables + INLINE_TREE)?..)?;
        field(tree, name).zip(field(tree, name + 1))
    }

    /// A table is a run of pairs: a change of the value, and the length of the code that has it. None if negative.
    fn value(&self, table: usize, within: usize) -> Option<usize> {
        let mut rest = self.part(VALUES, table).filter(|_| table > 0)?;
        let (mut value, mut end) = (-1i64, 0);
        while end <= within {
            let change = i64::from(varint(&mut rest).filter(|change| *change != 0 || end == 0)?);
            value += (change >> 1) ^ -(change & 1);
            end += varint(&mut rest)? as usize;
        }
        value.try_into().ok()
    }

    fn part(&self, part: usize, offset: usize) -> Option<&[u8]> {
        self.table.get(word(&self.table, part)? as usize..)?.get(offset..)
    }

    fn text(&self, part: usize, offset: usize) -> Option<String> {
        Some(CStr::from_bytes_until_nul(self.part(part, offset)?).ok()?.to_string_lossy().into())
    }
}
