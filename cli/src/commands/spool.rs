//! Lets a subcommand see all of its work before it does any, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::iter::from_fn;

/// A list of byte strings in a temporary file, which has no name and goes with the process.
pub struct Spool(BufWriter<File>);

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile()?)))
    }

    pub fn push(&mut self, item: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.write_all(&item.as_ref().len().to_le_bytes())?;
        self.0.write_all(item.as_ref())
    }

    /// Reads from the first item on, with [`read_batch`].
    pub fn read_batches(
        &mut self,
        max_count: usize,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<Vec<u8>>>>> {
        self.0.rewind()?;
        let mut reader = BufReader::new(self.0.get_ref());
        let mut read_item = move || {
            let mut length = [0; _];
            if reader.fill_buf()?.is_empty() {
                return Ok(None);
            }
            reader.read_exact(&mut length)?;
            let mut item = vec![0; usize::from_le_bytes(length)];
            reader.read_exact(&mut item)?;
            Ok(Some(item))
        };
        let mut items = from_fn(move || read_item().transpose());
        Ok(from_fn(move || read_batch(&mut items, max_count).transpose()))
    }
}

/// Up to `max_count` items, and none more once they pass 4 MiB. `None` at the end.
pub fn read_batch(
    items: &mut impl Iterator<Item = io::Result<Vec<u8>>>,
    max_count: usize,
) -> io::Result<Option<Vec<Vec<u8>>>> {
    let (mut batch, mut byte_count) = (Vec::new(), 0);
    while batch.len() < max_count
        && byte_count <= 4 << 20
        && let Some(item) = items.next().transpose()?
    {
        byte_count += item.len();
        batch.push(item);
    }
    Ok((!batch.is_empty()).then_some(batch))
}
