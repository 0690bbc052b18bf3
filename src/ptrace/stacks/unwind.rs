//! Steps from a frame to its caller by `.eh_frame`, since most code keeps no frame pointer.

use crate::ptrace::{PAGE_BYTES, Task};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Operation, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};

/// DWARF's numbers for the registers of x86-64.
const FRAME_POINTER: usize = 6;
const STACK_POINTER: usize = 7;
const RETURN_ADDRESS: usize = 16;

/// Two sections, each with its address.
pub(super) struct UnwindTables {
    pub frames: (u64, Vec<u8>),
    pub index: Option<(u64, Vec<u8>)>,
}

/// How to find the caller's registers at one address.
pub(super) struct Rule {
    frame: RegisterValue,
    saved: Vec<(usize, Option<RegisterValue>)>,
    /// The caller was interrupted by a signal, and made no call.
    is_signal: bool,
}

/// A register or else the frame's address, plus an offset. Compilers' expressions have this form too.
#[derive(Clone, Copy)]
struct RegisterValue {
    register: Option<usize>,
    offset: i64,
    in_memory: bool,
}

impl UnwindTables {
    pub fn rule(&self, address: u64) -> Option<Rule> {
        let section = EhFrame::new(&self.frames.1, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(self.frames.0);
        let entry = match &self.index {
            Some((at, bytes)) => {
                let bases = bases.clone().set_eh_frame_hdr(*at);
                let index = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
                index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?
            }
            None => section.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?,
        };
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        let plain = |register: Option<gimli::Register>, offset, in_memory| {
            Some(RegisterValue { register: register.map(|register| register.0.into()), offset, in_memory })
        };
        let computed = |expression: &UnwindExpression<usize>, is_address: bool| {
            let mut operations = expression.get(&section).ok()?.operations(entry.cie().encoding());
            let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
            match (operations.next().ok()?, operations.next().ok()?) {
                (None, _) => plain(Some(register), offset, is_address),
                (Some(Operation::Deref { .. }), None) if !is_address => plain(Some(register), offset, true),
                _ => None,
            }
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => plain(Some(*register), *offset, false),
            CfaRule::Expression(expression) => computed(expression, false),
        };
        let saved = row.registers().map(|(register, rule)| {
            let value = match rule {
                RegisterRule::SameValue => plain(Some(*register), 0, false),
                RegisterRule::Offset(offset) => plain(None, *offset, true),
                RegisterRule::ValOffset(offset) => plain(None, *offset, false),
                RegisterRule::Register(other) => plain(Some(*other), 0, false),
                RegisterRule::Expression(expression) => computed(expression, true),
                RegisterRule::ValExpression(expression) => computed(expression, false),
                _ => None,
            };
            (usize::from(register.0), value)
        });
        let saved = saved.filter(|(register, _)| *register <= RETURN_ADDRESS).collect();
        Some(Rule { frame: frame?, saved, is_signal: entry.is_signal_trampoline() })
    }
}

pub(super) struct Cursor {
    task: Task,
    registers: [Option<u64>; RETURN_ADDRESS + 1],
    /// The instruction of interest is the one before the next.
    past_call: bool,
    /// The page of the stack that was read last, and its address.
    page: Option<(u64, Vec<u8>)>,
}

impl Cursor {
    pub fn new(task: Task, r: &libc::user_regs_struct, past_call: bool) -> Self {
        #[rustfmt::skip]
        let registers =
            [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip];
        Self { task, registers: registers.map(Some), past_call, page: None }
    }

    pub fn address(&self) -> u64 {
        self.registers[RETURN_ADDRESS].unwrap_or(0).saturating_sub(self.past_call.into())
    }

    /// Moves to the caller. Code with no rule, such as Go's or a JIT's, is taken to keep a frame pointer.
    pub fn ascend(&mut self, rule: Option<&Rule>) -> Option<()> {
        let slot = |offset| Some(RegisterValue { register: None, offset, in_memory: true });
        let by_pointer = [(FRAME_POINTER, slot(-16)), (RETURN_ADDRESS, slot(-8))];
        let (frame, saved, is_signal) = match rule {
            Some(rule) => (rule.frame, &rule.saved[..], rule.is_signal),
            None => {
                (RegisterValue { register: Some(FRAME_POINTER), offset: 16, in_memory: false }, &by_pointer[..], false)
            }
        };
        let frame = self.evaluate(frame, 0)?;
        // A handler may have a stack of its own. Any other caller's frame lies above.
        if !is_signal && Some(frame) < self.registers[STACK_POINTER] {
            return None;
        }
        let mut caller = self.registers;
        (caller[STACK_POINTER], caller[RETURN_ADDRESS]) = (Some(frame), None);
        for (register, value) in saved {
            caller[*register] = value.and_then(|value| self.evaluate(value, frame));
        }
        (self.registers, self.past_call) = (caller, !is_signal);
        caller[RETURN_ADDRESS].filter(|address| *address != 0).map(drop)
    }

    fn evaluate(&mut self, RegisterValue { register, offset, in_memory }: RegisterValue, frame: u64) -> Option<u64> {
        let base = register.map_or(Some(frame), |register| *self.registers.get(register)?)?;
        let address = base.wrapping_add_signed(offset);
        if !in_memory {
            return Some(address);
        }
        let start = address - address % PAGE_BYTES;
        let within = (address % PAGE_BYTES) as usize;
        if self.page.as_ref().is_none_or(|(held, _)| *held != start) {
            self.page = Some((start, self.task.read(start, PAGE_BYTES as usize).ok()?));
        }
        self.page.as_ref()?.1.get(within..within + size_of::<u64>()).map(bytemuck::pod_read_unaligned)
    }
}
