// Checks a qcow2 image against the format's specification: the header, the L1 and L2 tables, and the refcounts.
// The outcome is 0 for a clean image, 1 for a bad header, 2 for corruption and 3 for leaks alone, as qemu-img's status is.
//
//! red corrupt: The header or a table is malformed, a cluster in use is missing or counted too low, or a copied flag is wrong
//! red leak: A cluster is counted more often than it is used, which wastes space and loses no data
//! unjudged snapshots: the image has internal snapshots
//! unjudged encrypted: the image is encrypted
//! unjudged bitmaps: the image has persistent bitmaps
//! unjudged features: the image is marked dirty or corrupt, or has an external data file, extended L2 entries or an unknown feature
//! unjudged compressed: the image has compressed clusters
//! unjudged aliased: a cluster is used twice, with a refcount above 1
//! steps 250000

const MAGIC = 0x514649fbu;
const OFFSET = 0x00fffffffffffe00lu;
const COPIED = 0x8000000000000000lu;
const IS_COMPRESSED = 0x4000000000000000lu;
const READS_AS_ZEROS = 1lu;
// The one incompatible feature that changes no table.
const COMPRESSION_TYPE = 8lu;
const ZSTD = 1lu;
const LONGEST_BACKING_NAME = 1023lu;

struct Header {
    version: u32,
    cluster_bits: u32,
    refcount_order: u32,
    l1: u64,
    l1_bytes: u64,
    refcount_table: u64,
    refcount_table_bytes: u64,
}

// What the tables say of 32 clusters, a bit each.
struct Uses {
    once: u32,
    twice: u32,
    // Named by an entry with the copied flag, and by one without.
    copied: u32,
    not_copied: u32,
}

// The tables are walked once for each window of clusters, so that a thread's memory is the same for any image.
const WINDOW = 256u;
var<private> uses: array<Uses, WINDOW / 32u>;
var<private> window: u64;

var<private> header: Header;
// Refcounts past this many clusters describe no part of the file, so they waste nothing.
var<private> clusters: u64;
var<private> is_corrupt: bool;
var<private> leaks: bool;

fn cluster_bytes() -> u64 {
    return 1lu << header.cluster_bits;
}

fn is_aligned(offset: u64) -> bool {
    return (offset & (cluster_bytes() - 1lu)) == 0lu;
}

// A file may end within its last cluster, whose rest reads as zeros.
fn entry_at(at: u64) -> u64 {
    if at >= file_size() {
        return 0lu;
    }
    return be64(at);
}

fn next_entry(at: u64, end: u64) -> u64 {
    let present = min(end, file_size());
    let found = skip_zeros(at, present);
    return select(end, found & ~7lu, found < present);
}

fn read_header() -> bool {
    if file_size() < 72lu || be32(0) != MAGIC {
        return false;
    }
    header = Header(be32(4), be32(20), 4u, be64(40), u64(be32(36)) * 8lu, be64(48), 0lu);
    if header.version < 2u || header.version > 3u || header.cluster_bits < 9u || header.cluster_bits > 21u {
        return false;
    }
    header.refcount_table_bytes = u64(be32(56)) << header.cluster_bits;
    var length = 72lu;
    if header.version == 3u {
        if file_size() < 104lu {
            return false;
        }
        header.refcount_order = be32(96);
        length = u64(be32(100));
        if header.refcount_order > 6u || length < 104lu || length > cluster_bytes() {
            return false;
        }
        let features = be64(72);
        if (features & ~COMPRESSION_TYPE) != 0lu {
            give_up(FEATURES);
        }
        // The type is 0, for deflate, unless its feature bit says otherwise.
        var compression = 0lu;
        if length > 104lu {
            compression = entry_at(104) >> 56u;
        }
        if compression != select(0lu, ZSTD, (features & COMPRESSION_TYPE) != 0lu) {
            return false;
        }
        if (be32(92) & 1u) != 0u {
            give_up(BITMAPS);
        }
    }
    if be32(32) != 0u {
        give_up(ENCRYPTED);
    }
    if be32(60) != 0u {
        give_up(SNAPSHOTS);
    }
    let snapshots = be64(64);
    if !is_aligned(snapshots) || (snapshots >> 63u) != 0lu {
        return false;
    }
    let size = be64(24);
    let l2_bits = 2u * header.cluster_bits - 3u;
    let l1_entries = (size >> l2_bits) + u64((size & ((1lu << l2_bits) - 1lu)) != 0lu);
    return extensions_fit(length) && header.l1_bytes / 8lu >= l1_entries && header.refcount_table_bytes != 0lu
        && is_aligned(header.l1 | header.refcount_table) && ((header.l1 | header.refcount_table) >> 56u) == 0lu;
}

// They end at an empty type, at the backing file's name, or with the first cluster.
fn extensions_fit(start: u64) -> bool {
    let backing = be64(8);
    let end = select(cluster_bytes(), backing, backing != 0lu);
    if end > cluster_bytes() {
        return false;
    }
    if backing != 0lu && u64(be32(16)) > min(LONGEST_BACKING_NAME, cluster_bytes() - backing) {
        return false;
    }
    for (var at = start; at < end; ) {
        let extension = entry_at(at);
        let length = extension & 0xfffffffflu;
        if at + 8lu + length > end {
            return false;
        }
        if (extension >> 32u) == 0lu {
            break;
        }
        at += 8lu + ((length + 7lu) & ~7lu);
    }
    return true;
}

// Counts one use of a cluster. `entry` is the L1 or L2 entry that names it, or 0.
fn use_cluster(cluster: u64, entry: u64) {
    if cluster - window < u64(WINDOW) {
        let at = u32(cluster - window);
        let bit = 1u << (at % 32u);
        var known = uses[at / 32u];
        known.twice |= known.once & bit;
        known.once |= bit;
        known.copied |= select(0u, bit, entry >= COPIED);
        known.not_copied |= select(0u, bit, entry != 0lu && entry < COPIED);
        uses[at / 32u] = known;
    }
}

// The same for a cluster that a table points to. False if there can be no such cluster.
fn use_offset(offset: u64, entry: u64) -> bool {
    if !is_aligned(offset) || offset >= file_size() {
        is_corrupt = true;
        return false;
    }
    use_cluster(offset >> header.cluster_bits, entry);
    return true;
}

fn use_table(offset: u64, bytes: u64) {
    if bytes == 0lu {
        return;
    }
    if offset + bytes >= file_size() + cluster_bytes() {
        is_corrupt = true;
        return;
    }
    let end = (offset + bytes + cluster_bytes() - 1lu) >> header.cluster_bits;
    clusters = max(clusters, end);
    for (var cluster = offset >> header.cluster_bits; cluster < end; cluster++) {
        use_cluster(cluster, 0lu);
    }
}

fn walk_l2(table: u64) {
    let end = table + cluster_bytes();
    let known = OFFSET | COPIED | select(0lu, READS_AS_ZEROS, header.version == 3u);
    for (var at = next_entry(table, end); at < end; at = next_entry(at + 8lu, end)) {
        let entry = be64(at);
        if (entry & IS_COMPRESSED) != 0lu {
            give_up(COMPRESSED);
        }
        if (entry & ~known) != 0lu {
            is_corrupt = true;
        }
        if (entry & OFFSET) != 0lu {
            use_offset(entry & OFFSET, entry);
        }
    }
}

fn walk_tables() {
    use_cluster(0lu, 0lu);
    use_table(header.l1, header.l1_bytes);
    use_table(header.refcount_table, header.refcount_table_bytes);
    var end = header.l1 + header.l1_bytes;
    for (var at = next_entry(header.l1, end); at < end; at = next_entry(at + 8lu, end)) {
        let entry = be64(at);
        if (entry & ~(OFFSET | COPIED)) != 0lu {
            is_corrupt = true;
        }
        if (entry & OFFSET) != 0lu {
            if use_offset(entry & OFFSET, entry) {
                walk_l2(entry & OFFSET);
            }
        }
    }
    end = header.refcount_table + header.refcount_table_bytes;
    for (var at = next_entry(header.refcount_table, end); at < end; at = next_entry(at + 8lu, end)) {
        let block = be64(at);
        if block != 0lu {
            use_offset(block, 0lu);
        }
    }
}

// The refcount block of this index, or 0 if there is none to read.
fn refcount_block(index: u64) -> u64 {
    if index * 8lu >= header.refcount_table_bytes {
        return 0lu;
    }
    let block = entry_at(header.refcount_table + index * 8lu);
    return select(0lu, block, is_aligned(block) && block < file_size());
}

// The refcount that starts at this bit of a big-endian word. Narrow ones fill a byte from its least significant bit.
fn refcount_in(word: u64, bit: u32) -> u64 {
    let width = 1u << header.refcount_order;
    let shift = select(64u - width - bit, 56u - (bit & 56u) + (bit & 7u), width < 8u);
    return (word >> shift) & (~0lu >> (64u - width));
}

// A block holds at least 64 refcounts, so each group of 32 clusters lies in one.
fn compare_refcounts() {
    let block_bits = header.cluster_bits + 3u - header.refcount_order;
    for (var first = window; first < min(clusters, window + u64(WINDOW)); first += 32lu) {
        let block = refcount_block(first >> block_bits);
        let first_bit = u32(first & ((1lu << block_bits) - 1lu)) << header.refcount_order;
        var counted = 0u;
        var many = 0u;
        var word = 0lu;
        for (var at = 0u; block != 0lu && at < u32(min(32lu, clusters - first)); at++) {
            let bit = first_bit + (at << header.refcount_order);
            if at == 0u || bit % 64u == 0u {
                word = entry_at(block + u64(bit / 64u * 8u));
            }
            let refcount = refcount_in(word, bit % 64u);
            counted |= u32(refcount != 0lu) << at;
            many |= u32(refcount > 1lu) << at;
        }
        let known = uses[u32(first - window) / 32u];
        if (known.twice & many) != 0u {
            give_up(ALIASED);
        }
        let one = counted & ~many;
        if ((known.once & ~counted) | known.twice | (known.copied & ~one) | (known.not_copied & one)) != 0u {
            is_corrupt = true;
        }
        if ((counted & ~known.once) | many) != 0u {
            leaks = true;
        }
    }
}

fn judge() -> u32 {
    if !read_header() {
        flag(CORRUPT);
        return 1u;
    }
    clusters = (file_size() + cluster_bytes() - 1lu) >> header.cluster_bits;
    for (; window < clusters; window += u64(WINDOW)) {
        if window != 0lu {
            uses = array<Uses, WINDOW / 32u>();
        }
        walk_tables();
        compare_refcounts();
    }
    if leaks {
        flag(LEAK);
    }
    if is_corrupt {
        flag(CORRUPT);
        return 2u;
    }
    return select(0u, 3u, leaks);
}
