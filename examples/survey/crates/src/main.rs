//! `surveyed-crates CRATE VALUE` stores a value durably in `db`, as that crate's documents say to. With no value, it prints what is there.

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use std::io::Write;
use std::path::Path;

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match (arguments.first().map(String::as_str), arguments.get(1).map(String::as_str)) {
        (Some("atomic-write-file"), Some(value)) => {
            let mut file = atomic_write_file::AtomicWriteFile::open("db")?;
            file.write_all(value.as_bytes())?;
            Ok(file.commit()?)
        }
        (Some("atomicwrites"), Some(value)) => {
            let file = atomicwrites::AtomicFile::new("db", atomicwrites::AllowOverwrite);
            Ok(file.write(|file| file.write_all(value.as_bytes()))?)
        }
        (Some("fjall"), value) => fjall(value),
        (Some("jammdb"), value) => jammdb(value),
        (Some("persy"), value) => persy(value),
        (Some("redb"), value) => redb(value),
        _ => Err("usage: surveyed-crates CRATE [VALUE]".into()),
    }
}

fn show(value: &[u8]) {
    println!("{}", value.escape_ascii());
}

fn fjall(value: Option<&str>) -> Result {
    let database = fjall::Database::builder("db").worker_threads(1).open()?;
    let values = database.keyspace("values", fjall::KeyspaceCreateOptions::default)?;
    let Some(value) = value else { return values.iter().try_for_each(|row| Ok(row.value().map(|it| show(&it))?)) };
    values.insert(value, value)?;
    database.persist(fjall::PersistMode::SyncAll)?;
    show(b"saved");
    Ok(())
}

fn jammdb(value: Option<&str>) -> Result {
    let database = jammdb::DB::open("db")?;
    let transaction = database.tx(value.is_some())?;
    let Some(value) = value else {
        transaction.get_bucket("values")?.kv_pairs().for_each(|row| show(row.value()));
        return Ok(database.check()?);
    };
    transaction.get_or_create_bucket("values")?.put(value.to_owned(), value.to_owned())?;
    transaction.commit()?;
    show(b"saved");
    Ok(())
}

fn persy(value: Option<&str>) -> Result {
    if !Path::new("db").exists() {
        persy::Persy::create("db")?;
    }
    let database = persy::Persy::open("db", persy::Config::new())?;
    let Some(value) = value else {
        database.scan("values")?.for_each(|(_, value)| show(&value));
        return Ok(());
    };
    let mut transaction = database.begin()?;
    if !transaction.exists_segment("values")? {
        transaction.create_segment("values")?;
    }
    transaction.insert("values", value.as_bytes())?;
    transaction.prepare()?.commit()?;
    show(b"saved");
    Ok(())
}

fn redb(value: Option<&str>) -> Result {
    const TABLE: TableDefinition<&str, ()> = TableDefinition::new("values");
    let database = redb::Database::create("db")?;
    let Some(value) = value else {
        let table = database.begin_read()?.open_table(TABLE)?;
        return table.iter()?.try_for_each(|row| Ok(row.map(|(key, _)| show(key.value().as_bytes()))?));
    };
    let transaction = database.begin_write()?;
    transaction.open_table(TABLE)?.insert(value, ())?;
    transaction.commit()?;
    show(b"saved");
    Ok(())
}
