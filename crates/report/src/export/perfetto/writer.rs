//! Tracks, slices and counters as Perfetto's packets.
//!
//! Perfetto sorts events by time and keeps the order of equals, so slices can come in any order.

use std::io::{self, Write};

use gpulap_trace::clock::Interval;

use super::schema::{annotation, counter, event, packet, process, trace, track};
use super::strings::{Strings, Text};
use super::track_pool::{MAX_TRACKS, TrackPool};
use super::wire::Fields;
use crate::output::units::counted;

const BUFFER_BYTES: usize = 1 << 20;

/// Perfetto's page holds a trace in the browser's memory, which more slices than this may exceed.
const COMFORTABLE_SLICES: u64 = 5_000_000;

/// All packets are on one sequence, which is what shares interned texts.
const SEQUENCE: u64 = 1;

/// A row of the picture. It has as many tracks as its slices need, and none until it has a slice.
pub(super) struct Row {
    parent: u64,
    name: String,
    track_pool: TrackPool,
    instants: Option<u64>,
}

impl Row {
    pub(super) fn new(parent: u64, name: impl Into<String>) -> Self {
        Self { parent, name: name.into(), track_pool: TrackPool::default(), instants: None }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(u64),
    Text(Text<'a>),
}

/// An end of an arrow between two slices.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    From(u64),
    To(u64),
}

#[derive(Clone, Copy)]
pub(super) struct Slice<'a> {
    pub(super) category: &'static str,
    pub(super) name: &'a str,
    /// Those without a value are left out.
    pub(super) arguments: &'a [(&'static str, Option<Value<'a>>)],
    pub(super) flow: Option<Flow>,
}

impl<'a> Slice<'a> {
    pub(super) fn plain(category: &'static str, name: &'a str) -> Self {
        Self { category, name, arguments: &[], flow: None }
    }
}

pub(super) struct Writer<'a> {
    out: &'a mut dyn Write,
    packets: Fields,
    strings: Strings,
    tracks: u64,
    slices: u64,
    /// Slices that began before time 0, which Perfetto would drop.
    moved: u64,
    /// Slices that found no free track.
    without_track: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        let (packets, strings) = Default::default();
        let mut writer =
            Self { out, packets, strings, tracks: 0, slices: 0, moved: 0, without_track: 0 };
        writer.forget_strings();
        writer
    }

    pub(super) fn process(&mut self, pid: u32, name: &str) -> u64 {
        self.track(|descriptor| {
            descriptor.message(track::PROCESS, |details| {
                details.number(process::PID, pid.into());
                details.text(process::NAME, name);
            });
        })
    }

    pub(super) fn child(&mut self, parent: u64, name: &str) -> u64 {
        self.track(|descriptor| name_track(descriptor, parent, name))
    }

    pub(super) fn counter_of_bytes(&mut self, parent: u64, name: &str) -> u64 {
        self.track(|descriptor| {
            name_track(descriptor, parent, name);
            descriptor.message(track::COUNTER, |it| it.number(counter::UNIT, counter::UNIT_BYTES));
        })
    }

    pub(super) fn count(&mut self, track: u64, at_ns: i64, value: u64) -> io::Result<()> {
        write_packet(&mut self.packets, |packet| {
            write_event(packet, event::TYPE_COUNTER, track, at_ns, |event| {
                event.number(event::COUNTER_VALUE, value.min(i64::MAX as u64));
            });
        });
        self.flush_if_full()
    }

    pub(super) fn slice(
        &mut self,
        row: &mut Row,
        time: Interval,
        slice: Slice<'_>,
    ) -> io::Result<()> {
        let early_ns = time.start_ns.min(0);
        self.moved += u64::from(early_ns < 0);
        let time = Interval { start_ns: time.start_ns - early_ns, end_ns: time.end_ns - early_ns };
        let Some(track) = row.track_pool.take(time, || self.child(row.parent, &row.name)) else {
            self.without_track += 1;
            return self.instant(row, time.start_ns, slice);
        };
        self.begin(event::TYPE_BEGIN, track, time.start_ns, slice);
        write_packet(&mut self.packets, |packet| {
            write_event(packet, event::TYPE_END, track, time.end_ns, |_| {});
        });
        self.flush_if_full()
    }

    pub(super) fn instant(
        &mut self,
        row: &mut Row,
        at_ns: i64,
        slice: Slice<'_>,
    ) -> io::Result<()> {
        let track = *row.instants.get_or_insert_with(|| self.child(row.parent, &row.name));
        self.begin(event::TYPE_INSTANT, track, at_ns, slice);
        self.flush_if_full()
    }

    /// Where the trace so far differs from the recording.
    pub(super) fn losses(&self) -> impl Iterator<Item = String> + use<> {
        let slices = |count| (count > 0).then(|| counted(count, "slice", "slices"));
        let moved = slices(self.moved).map(|slices| {
            format!("An inexact clock put {slices} before the start; they begin at 0 instead.")
        });
        let without_track = slices(self.without_track).map(|slices| {
            format!("More than {MAX_TRACKS} slices overlap, so instants stand for {slices}.")
        });
        moved.into_iter().chain(without_track)
    }

    /// Returns a warning if the trace is very large.
    pub(super) fn finish(self) -> io::Result<Option<String>> {
        self.out.write_all(&self.packets.0)?;
        Ok((self.slices > COMFORTABLE_SLICES).then(|| {
            format!(
                "The trace has {} slices, which may be too many for a browser. Pass --from and \
                 --until for a part of it.",
                self.slices
            )
        }))
    }

    fn begin(&mut self, kind: u64, track: u64, at_ns: i64, slice: Slice<'_>) {
        if self.strings.is_full() {
            self.forget_strings();
        }
        self.slices += 1;
        let strings = &mut self.strings;
        write_packet(&mut self.packets, |packet| {
            packet.number(packet::SEQUENCE_FLAGS, packet::FLAG_NEEDS_STATE);
            write_event(packet, kind, track, at_ns, |event| describe(event, slice, strings));
            if !strings.fresh.0.is_empty() {
                packet.message(packet::INTERNED_DATA, |data| data.0.append(&mut strings.fresh.0));
            }
        });
    }

    fn forget_strings(&mut self) {
        self.strings = Strings::default();
        write_packet(&mut self.packets, |packet| {
            packet.number(packet::SEQUENCE_FLAGS, packet::FLAG_STATE_CLEARED);
        });
    }

    fn track(&mut self, describe: impl FnOnce(&mut Fields)) -> u64 {
        self.tracks += 1;
        write_packet(&mut self.packets, |packet| {
            packet.message(packet::TRACK_DESCRIPTOR, |descriptor| {
                descriptor.number(track::UUID, self.tracks);
                describe(descriptor);
            });
        });
        self.tracks
    }

    #[inline]
    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.packets.0.len() >= BUFFER_BYTES {
            self.out.write_all(&self.packets.0)?;
            self.packets.0.clear();
        }
        Ok(())
    }
}

#[inline]
fn write_packet(packets: &mut Fields, fill: impl FnOnce(&mut Fields)) {
    packets.message(trace::PACKET, |packet| {
        packet.number(packet::SEQUENCE_ID, SEQUENCE);
        fill(packet);
    });
}

#[inline]
fn write_event(
    packet: &mut Fields,
    kind: u64,
    track: u64,
    at_ns: i64,
    fill: impl FnOnce(&mut Fields),
) {
    packet.number(packet::TIMESTAMP, at_ns.max(0).unsigned_abs());
    packet.message(packet::TRACK_EVENT, |event| {
        event.number(event::TYPE, kind);
        event.number(event::TRACK_UUID, track);
        fill(event);
    });
}

fn describe(event: &mut Fields, slice: Slice<'_>, strings: &mut Strings) {
    event.number(event::CATEGORY_IIDS, strings.number(Text::Category(slice.category)));
    event.number(event::NAME_IID, strings.number(Text::EventName(slice.name)));
    for &(name, value) in slice.arguments {
        let Some(value) = value else { continue };
        event.message(event::ANNOTATIONS, |argument| {
            argument.number(annotation::NAME_IID, strings.number(Text::ArgumentName(name)));
            match value {
                Value::Number(number) => argument.number(annotation::UINT_VALUE, number),
                Value::Text(text) => {
                    argument.number(annotation::STRING_VALUE_IID, strings.number(text));
                }
            }
        });
    }
    match slice.flow {
        Some(Flow::From(id)) => event.fixed(event::FLOW_IDS, id),
        Some(Flow::To(id)) => event.fixed(event::TERMINATING_FLOW_IDS, id),
        None => {}
    }
}

fn name_track(descriptor: &mut Fields, parent: u64, name: &str) {
    descriptor.number(track::PARENT_UUID, parent);
    descriptor.text(track::NAME, name);
}
