// `put N` makes N synced puts to the database `db`, and says so after each. `dump` prints what is there.
#include <cstdlib>
#include <iostream>
#include <leveldb/db.h>
#include <memory>

static void check(const leveldb::Status &status) {
    if (!status.ok()) {
        std::cerr << status.ToString() << std::endl;
        std::exit(1);
    }
}

int main(int argc, char **argv) {
    bool puts = argc == 3;
    leveldb::Options options;
    options.create_if_missing = puts;
    leveldb::DB *opened;
    check(leveldb::DB::Open(options, "db", &opened));
    std::unique_ptr<leveldb::DB> db(opened);
    if (puts) {
        leveldb::WriteOptions synced;
        synced.sync = true;
        for (int at = 0; at < std::atoi(argv[2]); at++) {
            check(db->Put(synced, "key " + std::to_string(at), std::string(100, 'a' + at % 26)));
            std::cout << "put " << at << std::endl;
        }
        return 0;
    }
    std::unique_ptr<leveldb::Iterator> row(db->NewIterator({}));
    for (row->SeekToFirst(); row->Valid(); row->Next()) {
        std::cout << row->key().ToString() << ": " << row->value().ToString() << "\n";
    }
    check(row->status());
}
