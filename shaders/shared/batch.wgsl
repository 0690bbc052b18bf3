// A batch of consecutive states, and the digits of the one in hand. Every judge's kernel starts here.

@group(2) @binding(0) var<uniform> batch: Batch;
@group(2) @binding(1) var<storage> digits: array<Digit>;
@group(2) @binding(2) var<storage> divisions: array<Division>;
@group(2) @binding(3) var<storage, read_write> words: array<u32>;
@group(2) @binding(4) var<storage, read_write> report: Report;

// The values of this state's free digits, as bit fields.
var<private> packed_digits: u32;

fn decode_state(offset: u32) {
    var rest = offset;
    var shift = 0u;
    packed_digits = 0u;
    for (var at = 0u; at < batch.divisions; at++) {
        let division = divisions[at];
        let above = rest / division.states;
        packed_digits |= (rest - above * division.states) << shift;
        rest = above;
        shift = division.next_shift;
    }
    packed_digits |= rest << shift;
}

fn digit_value(at: u32) -> u32 {
    let digit = digits[at];
    return digit.base + ((packed_digits >> digit.shift) & digit.mask);
}
