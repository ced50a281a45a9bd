// What `src/page` puts in a page. Rows are those of the commands' JSON, in docs/commands.md.

/** Base64 of unsigned LEB128 numbers. */
export type Packed = string;

/** Durations, each with how often it was seen, shortest first. */
export type Samples = [ns: number, count: number][];

export type Row = Record<string, string | number | boolean | null | undefined>;

/** A name in three lengths. Each keeps what distinguishes it from the others on the page. */
export interface Name {
  tiny: string;
  short: string;
  long: string;
  whole: string;
  /** The page had no room for all of `whole`. */
  is_cut: boolean;
}

export interface Kernel {
  name: Name;
  id: string;
  share: number | null;
  count: number;
  untimed: number;
  total_ns: number;
  median_ns: number | null;
  min_ns: number | null;
  p95_ns: number | null;
  max_ns: number | null;
  estimated: boolean;
  timing: string | null;
  fallback: string | null;
  registers: number | null;
  shared_bytes: number | null;
  scratch_bytes: number | null;
  workgroup_x: number | null;
  workgroup_y: number | null;
  workgroup_z: number | null;
  specialization: Record<string, number | string>;
  slowest_rank: number | null;
  slowest_rank_ns: number | null;
  mean_rank_ns: number | null;
  detail?: KernelDetail;
}

export interface KernelDetail {
  samples: Samples;
  /** For each chosen execution: its start as a delta from the previous one, and its duration. */
  executions: Packed;
  shapes: Shape[];
  more_shapes: number;
  capture: string | null;
}

export interface Shape {
  id: string;
  groups: number[] | null;
  /** Null in the row that combines the remaining shapes. */
  constants: string | null;
  count: number;
  total_ns: number;
  median_ns: number | null;
}

export interface Gap {
  start_ns: number;
  duration_ns: number;
  cause: string;
  after: string;
  before: string;
}

export interface Summary {
  complete: boolean;
  from_ns: number | null;
  until_ns: number | null;
  dispatches: number;
  busy_ns: number;
  span_ns: number;
  idle: Record<string, number> & { largest_gaps: Gap[] };
  processes: { pid: number; host: string; command: string[]; closed: boolean }[];
  devices: Row[];
  warnings: string[];
}

export interface TrackData {
  name: string;
  place: string;
  queue: number;
  is_host: boolean;
  /** Slices: start as a delta, duration, what, detail, submission. Or buckets: count, then a share for each colour. */
  data: Packed;
}

export interface TimelineData {
  start_ns: number;
  end_ns: number;
  /** The width of a bucket, if the timeline is summarised. */
  bucket_ns: number | null;
  /** What a slice can be besides a listed kernel, numbered on from those. */
  others: string[];
  details: string[];
  tracks: TrackData[];
  /** Notes on what the timeline leaves out. */
  limits: string[];
}

export interface Heap {
  name: string;
  levels: [at_ns: number, bytes: number][];
}

export interface RecordingPage {
  kind: "recording";
  title: string;
  summary: Summary;
  what_ran: string | null;
  verdict: string | null;
  notes: string[];
  kernels: Kernel[];
  kernel_limits: string[];
  timeline: TimelineData;
  heaps: Heap[];
  views: Record<string, { rows: Row[]; notes: string[] }>;
}

/** Whether the outputs of one of the rows are right. */
export interface Check {
  row: number;
  outcome: string;
  tone: string | null;
  reason: string | null;
  error: string | null;
  allowed: string | null;
  explanation: string | null;
}

/** A table whose rows have distributions to be seen side by side. */
export interface ComparisonPage {
  kind: "comparison";
  title: string;
  headline: string;
  notes: string[];
  warnings: string[];
  lead: string | null;
  legend: string | null;
  checks: Check[];
  headings: string[];
  rows: { name: Name; cells: [text: string, rank: string | number | null][]; tone: string | null; chart: number | null }[];
  charts: { title: string | null; series: { label: string; samples: Samples; median_ns: number }[] }[];
}

export type Page = RecordingPage | ComparisonPage;
