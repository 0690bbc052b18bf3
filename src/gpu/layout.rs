//! The structures that the host and the shaders in shaders/shared/ both have. Their WGSL is generated from this file.

/// A shared structure as the host lays it out.
pub struct Layout {
    pub name: &'static str,
    pub bytes: usize,
    /// Each field's name, type and offset.
    pub fields: &'static [(&'static str, &'static str, usize)],
}

impl Layout {
    pub fn wgsl(&self) -> String {
        let fields: String = self.fields.iter().map(|(name, kind, _)| format!("{name}: {kind}, ")).collect();
        format!("struct {} {{ {fields}}}\n", self.name)
    }
}

macro_rules! describe {
    ($($name:ident { $($field:ident: $type:ident),* })*) => {
        &[$(Layout {
            name: stringify!($name),
            bytes: size_of::<$name>(),
            fields: &[$((stringify!($field), stringify!($type), std::mem::offset_of!($name, $field))),*],
        }),*]
    };
}

macro_rules! shared {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ident,)* })*) => {
        $(
            $(#[$doc])*
            #[repr(C)]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
        )*
        const OWN: &[Layout] = $crate::gpu::layout::describe! { $($name { $($field: $type),* })* };
    };
}

pub(crate) use describe;
pub(crate) use shared;

/// An atomic on the card.
pub type Counter = u32;

pub fn shared_layouts() -> &'static [Layout] {
    OWN
}

shared! {
    /// A digit's value is `base`, plus a bit field of the state's packed digits if it is free.
    struct Digit {
        base: u32,
        shift: u32,
        mask: u32,
        /// So that a card reads the structure at once.
        spare: u32,
    }

    /// Free digits that end with one whose radix is no power of two. The others are bit fields of an offset already.
    struct Division {
        states: u32,
        next_shift: u32,
    }

    struct Batch {
        states: u32,
        /// For a kernel in which a thread takes several states.
        threads: u32,
        divisions: u32,
        ids: u32,
    }

    /// One pass of the reduction. Offsets and strides are in words.
    struct Level {
        number: u32,
        groups: u32,
        width: u32,
        input: u32,
        group_stride: u32,
        word_stride: u32,
        output: u32,
        ids: u32,
        canary: u32,
    }

    struct Tally {
        judged: Counter,
        reduced: Counter,
        logged: Counter,
        overflowed: Counter,
        /// How many states counted their look-ups of a location, and the sum.
        sampled: Counter,
        look_ups: Counter,
    }
}
