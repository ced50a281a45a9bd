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
  constants: Record<string, number | string | boolean>;
  slowest_rank: number | null;
  slowest_rank_ns: number | null;
  mean_rank_ns: number | null;
  caller_function: string | null;
  caller_file: string | null;
  caller_line: number | null;
  caller_share: number | null;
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
  host_activity: string | null;
  call: string | null;
}

/** The costliest stacks. Numbers are positions in these lists. */
export interface FlameData {
  frames: { label: string; whole: string; is_library: boolean }[];
  nodes: [caller: number | null, frame: number][];
  /** One that is in the table of kernels has its rank there, and any other its name. */
  leaves: { kernel: number | null; name: string | null; is_transfer: boolean }[];
  /** One without a leaf stands for cheaper stacks. The frame `caller` is never hidden. */
  samples: [node: number | null, leaf: number | null, caller: number | null, ns: number, count: number][];
  notes: string[];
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
  flame: FlameData | null;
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
  /** Each has three PNG files in Base64: expected, found, and their difference. */
  images: { caption: string; pictures: string[] }[];
  headings: string[];
  rows: { name: Name; cells: [text: string, rank: string | number | null][]; tone: string | null; chart: number | null }[];
  charts: { title: string | null; series: { label: string; samples: Samples; median_ns: number }[] }[];
}

// The page of `explain`. Its fields are those of `crates/explain/src/explanation.rs`, and null means unknown.

export interface Location {
  file: string | null;
  line: number | null;
  /** Where there is no line: the function and loop, or the instruction's offset. */
  function: string | null;
}

export interface Limit {
  resource: string;
  amount: number;
  peak_per_second: number;
  floor_ns: number;
  share: number;
  beaten: boolean;
}

export interface Finding extends Location {
  kind: string;
  gain: number | null;
  gain_is_bound: boolean;
  text: string;
}

export interface Line extends Location {
  executions: number | null;
  active_lanes: number | null;
  loaded_bytes: number | null;
  stored_bytes: number | null;
  unique_bytes: number | null;
  bytes_by_binding: Record<string, number>;
  flops: number | null;
  atomics: number | null;
  barriers: number | null;
  sector_ratio: number | null;
  bank_conflict_ratio: number | null;
  time_share: number | null;
  stalls: Record<string, number>;
}

export type TimeSource = "clock" | "estimate" | "samples";

export interface Loop extends Location {
  executions: number | null;
  time_share: number;
  time_source: TimeSource;
}

export interface Workgroups {
  count: number;
  concurrent: number | null;
  waves: number | null;
  tail_share: number | null;
  imbalance: number | null;
  /** How many run, at evenly spaced moments of the dispatch. */
  running: number[];
  /** Some of the workgroups. The start and the end are shares of the dispatch. */
  spans: [number: number, start: number, end: number][];
}

export interface Explanation {
  kernel: string;
  headline: string;
  device: string;
  mode: string;
  time_ns: number;
  launch_ns: number;
  floor_ns: number | null;
  bound: "memory" | "compute" | "latency" | "launch" | null;
  at_floor: boolean;
  counts: {
    invocations: number;
    loaded_bytes: number | null;
    stored_bytes: number | null;
    unique_bytes: number | null;
    flops: number | null;
    atomics: number | null;
    barriers: number | null;
    active_lanes: number | null;
  };
  peak: { bytes_per_second: number | null; flops_per_second: number | null };
  limits: Limit[];
  registers: number | null;
  scratch_bytes: number | null;
  subgroup_size: number | null;
  traced_share: number | null;
  findings: Finding[];
  bindings: Row[];
  lines: Line[];
  loops: Loop[];
  line_times: TimeSource | null;
  clocks: { pass: string; slowdown: number; registers: number | null; used: boolean }[];
  what_ifs: { text: string; time_ns: number | null; problem: string | null }[];
  workgroups: Workgroups;
  /** The text of each file that could be had. */
  sources: Record<string, string>;
  notes: string[];
  warnings: string[];
}

export interface Edit {
  name: string;
  verdict: string;
  verdict_text: string;
  changes: string[];
  /** A wrong edit has none. */
  explanation: Explanation | null;
}

export interface ExplanationPage {
  kind: "explanation";
  title: string;
  baseline: Explanation;
  edits: Edit[];
}

export type Page = RecordingPage | ComparisonPage | ExplanationPage;
