//! redb, unchanged, through its storage backend. Copy this into `tests/` of a crate that depends on redb and tearline.

use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};
use std::io;
use tearline::{CrashTest, File, Folder, Result};

const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("values");

#[derive(Debug)]
struct Backend(File);

impl StorageBackend for Backend {
    fn len(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn set_len(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn sync_data(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }
}

fn open(folder: &Folder) -> Result<Database> {
    Ok(Database::builder().create_with_backend(Backend(folder.open_or_create("db")?))?)
}

fn put(folder: Folder, bytes: usize) -> Result {
    let database = open(&folder)?;
    let transaction = database.begin_write()?;
    transaction.open_table(TABLE)?.insert(bytes as u64, vec![1; bytes].as_slice())?;
    transaction.commit()?;
    folder.mark("committed");
    Ok(())
}

/// Each key, and whether its value is whole.
fn dump(folder: Folder) -> Result<Vec<(u64, bool)>> {
    let database = open(&folder)?;
    let table = database.begin_read()?.open_table(TABLE)?;
    let rows =
        table.iter()?.map(|row| row.map(|(key, value)| (key.value(), value.value() == vec![1; key.value() as usize])));
    Ok(rows.collect::<std::result::Result<_, _>>()?)
}

fn test() -> CrashTest<Folder> {
    CrashTest::on_files().setup(|folder| put(folder, 10)).dump(dump)
}

/// Red with redb 4.1.0: the header lands, and the growth does not. Repair reads the whole value, hence the depth.
#[test]
fn a_commit_that_grows_the_file() {
    test().depth(1).run(|folder| put(folder, 1_200_000));
}

#[test]
fn a_small_commit() {
    test().run(|folder| put(folder, 100));
}
