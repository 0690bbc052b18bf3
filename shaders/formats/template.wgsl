// A judge to copy and change. As it stands, it checks the log that examples/shader/append.py writes:
// a header of five little-endian words, and the records from byte 512.
//
//! red bad-header: The file has no header
//! red bad-records: The records that the header counts are not all there
//! red lost: A record that the program promised is gone
//! shown spare-bytes: There are bytes after the last record, which the next append overwrites
//! unjudged newer: the log has a version after 1

const MAGIC = 0x474f4c54u;
const RECORDS_START = 512lu;
// The program prints a line for each record. Its exit is one more mark, which promises no record.
const APPENDS = 3u;

// Runs once for each crash state. What it returns is shown and counted, and only a red bit makes the state red.
fn judge() -> u32 {
    if !exists() || file_size() < RECORDS_START || le32(0) != MAGIC {
        flag(BAD_HEADER);
        return 0u;
    }
    if le32(4) != 1u {
        give_up(NEWER);
        return 0u;
    }
    let records = le32(8);
    let length = u64(le32(12));
    let room = file_size() - RECORDS_START;
    if length > room || crc32(0u, RECORDS_START, length) != le32(16) {
        flag(BAD_RECORDS);
        return 0u;
    }
    if length < room {
        flag(SPARE_BYTES);
    }
    if records < min(marks(), APPENDS) {
        flag(LOST);
    }
    return records;
}
