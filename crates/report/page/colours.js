// The costliest kernels have a colour each, the same all over the page. See `src/page/tracks.rs`.

export const NAMED_COLOURS = 8;
export const OTHER_KERNELS = NAMED_COLOURS;
export const TRANSFERS = NAMED_COLOURS + 1;

/** The names of the style sheet's colour variables. */
export const COLOURS = Array.from({ length: TRANSFERS + 1 }, (_, at) => `--series-${at}`);

/** @param {number} rank A kernel's rank by total time, from 0. */
export const kernelColour = (rank) => COLOURS[Math.min(rank, OTHER_KERNELS)];
