//! `put BYTES` commits a value of that length to the database `db`, and `dump` describes what is there.

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use std::{env, error::Error};

const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("values");

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["put", bytes] => put(bytes.parse()?),
        ["dump"] => dump(),
        _ => Err("usage: put BYTES | dump".into()),
    }
}

fn put(bytes: usize) -> Result<(), Box<dyn Error>> {
    let database = Database::create("db")?;
    let transaction = database.begin_write()?;
    transaction.open_table(TABLE)?.insert(bytes as u64, vec![1; bytes].as_slice())?;
    transaction.commit()?;
    println!("committed");
    Ok(())
}

fn dump() -> Result<(), Box<dyn Error>> {
    let database = Database::open("db")?;
    for row in database.begin_read()?.open_table(TABLE)?.iter()? {
        let (key, value) = row?;
        let sum: u64 = value.value().iter().copied().map(u64::from).sum();
        println!("{}: {} bytes, sum {sum}", key.value(), value.value().len());
    }
    Ok(())
}
