//! Tables from which a shader gets the CRC of any range in a few steps.
//!
//! A CRC is linear. With the running CRC of the uploaded bytes at every word, that of a range is the
//! one at its end, less the one at its start carried through as many zeros.

/// Each function of the prelude, and its reflected polynomial.
pub const POLYNOMIALS: [(&str, u32); 2] = [("crc32c", 0x82f6_3b78), ("crc32", 0xedb8_8320)];
/// For each power of two, what that many zero bytes make of each value of each of a CRC's nibbles.
pub const SHIFT_WORDS: u32 = 64 * POWER_WORDS as u32;
const POWER_WORDS: usize = 8 * 16;

/// The shift tables, then the running CRC before each word and after the last.
pub fn table(polynomial: u32, words: &[u32]) -> Vec<u32> {
    let nibbles = || (0..8).flat_map(|place| (0..16u32).map(move |value| value << (4 * place)));
    let one_byte = |crc: u32| (0..8).fold(crc, |crc, _| (crc >> 1) ^ ((crc & 1) * polynomial));
    let mut table: Vec<_> = nibbles().map(one_byte).collect();
    for power in 0..63 {
        let half = &table[power * POWER_WORDS..];
        let doubled: Vec<_> = nibbles().map(|crc| shift(half, shift(half, crc))).collect();
        table.extend(doubled);
    }
    let four_bytes = table[2 * POWER_WORDS..][..POWER_WORDS].to_vec();
    let mut crc = 0;
    table.push(crc);
    table.extend(words.iter().map(|word| {
        crc = shift(&four_bytes, crc ^ word);
        crc
    }));
    table
}

fn shift(power: &[u32], crc: u32) -> u32 {
    (0..8).fold(0, |sum, place| sum ^ power[place * 16 + (crc >> (4 * place) & 15) as usize])
}
