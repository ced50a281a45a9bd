//! One row for each dispatch, as Parquet.
//!
//! The survey gathers a row group while another thread encodes the one before.

mod columns;
mod rows;

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::{panic, thread};

use gpulap_trace::read::{Recording, Work};
use gpulap_trace::record::Families;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use self::columns::Column;
use self::rows::{Catalog, Gatherer, Group};
use crate::Summary;
use crate::output::SCHEMA;
use crate::summary::Survey;
use crate::view::missing_family;

/// Writes the dispatches of `recording`. The caller should show the summary's warnings.
pub fn write(recording: &Recording, out: &mut (dyn Write + Send)) -> io::Result<Summary> {
    let catalog = Catalog::of(recording);
    let mut file = begin(&columns::all(), out).map_err(to_io)?;
    let mut summary = thread::scope(|scope| {
        let (sender, groups) = mpsc::sync_channel(0);
        let encoder = thread::Builder::new().spawn_scoped(scope, || {
            groups.into_iter().try_for_each(|group| write_group(&group, &mut file))
        })?;
        let surveyed = gather(recording, &catalog, sender);
        // The encoder's error is the cause of the survey's.
        encoder.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).map_err(to_io)?;
        surveyed
    })?;
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));

    let metadata = |key: &str, value: String| KeyValue::new(key.into(), value);
    file.append_key_value_metadata(metadata("gpulap.schema", SCHEMA.to_string()));
    file.append_key_value_metadata(metadata("gpulap.summary", serde_json::to_string(&summary)?));
    file.close().map_err(to_io)?;
    Ok(summary)
}

fn gather<'a>(
    recording: &Recording,
    catalog: &'a Catalog<'a>,
    encoder: mpsc::SyncSender<Group<'a>>,
) -> io::Result<Summary> {
    let send = |group| encoder.send(group).map_err(|_| io::Error::other("the encoder stopped"));
    let mut gatherer = Gatherer::new(catalog);
    let on_work = |work: &Work| gatherer.add(work, send);
    let mut summary = Survey::new(recording, &catalog.stacks).run(on_work, |_| {})?;
    summary.warnings.extend(gatherer.tree.overflow());
    gatherer.finish().into_iter().try_for_each(send)?;
    Ok(summary)
}

fn begin<W: Write + Send>(
    columns: &[Column<'_>],
    out: W,
) -> Result<SerializedFileWriter<W>, ParquetError> {
    let fields = columns.iter().map(|column| column.field().map(Arc::new));
    let schema =
        Type::group_type_builder("dispatch").with_fields(fields.collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    let properties = columns.iter().fold(properties, |so_far, column| column.configure(so_far));
    SerializedFileWriter::new(out, Arc::new(schema.build()?), Arc::new(properties.build()))
}

fn write_group<W: Write + Send>(
    group: &Group<'_>,
    file: &mut SerializedFileWriter<W>,
) -> Result<(), ParquetError> {
    let mut row_group = file.next_row_group()?;
    for column in columns::all() {
        let mut chunk = row_group.next_column()?.expect("the schema has the same columns");
        column.write(group, &mut chunk)?;
        chunk.close()?;
    }
    row_group.close().map(drop)
}

/// Keeps the system's own words for a full disk.
fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |io| *io),
        other => other.into(),
    }
}
