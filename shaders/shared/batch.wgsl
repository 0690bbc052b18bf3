// A batch of consecutive states, and the digits of this thread's own. Every judge's kernel starts here.

@group(2) @binding(0) var<uniform> batch: Batch;
@group(2) @binding(1) var<storage> digits: array<Digit>;
@group(2) @binding(2) var<storage, read_write> words: array<u32>;
@group(2) @binding(3) var<storage, read_write> report: Report;

// The values of this thread's free digits, as bit fields.
var<private> packed_digits: u32;

fn decode_state(offset: u32) {
    var rest = offset;
    for (var at = 0u; at < batch.free_digits; at++) {
        let digit = digits[at];
        let above = rest / digit.radix;
        packed_digits |= (rest - above * digit.radix) << digit.shift;
        rest = above;
    }
}

fn digit_value(at: u32) -> u32 {
    let digit = digits[at];
    return digit.base + ((packed_digits >> digit.shift) & digit.mask);
}
