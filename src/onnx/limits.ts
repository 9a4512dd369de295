/** How much work a file may ask for. A few bytes can name any size, so each is checked before anything of that size is built. */
import {decide} from '../symbolic/derived';
import {atMost, type Dim, type Dims} from '../symbolic/dim';
import {checkSupported, shapeText} from './errors';

const MOST_AXES = 64;
export const MOST_ELEMENTS = 2 ** 30;
/** Of a list that is made in JavaScript, such as the positions that a Resize reads. */
export const MOST_ENTRIES = 2 ** 24;
/** Of a value that is computed or read in JavaScript because a size comes from it. */
export const MOST_ELEMENTS_BEHIND_SIZES = 2 ** 18;
/** Of the places in a window, where each takes ops of its own. */
export const MOST_TAPS = 2 ** 12;
/** Of subgraphs inside each other. */
export const MOST_NESTED_GRAPHS = 24;
export const MOST_NESTED_CALLS = 64;
/** Of the nodes that calls of functions unfold to, with their inputs, outputs and attributes. */
export const MOST_UNFOLDED_NODES = 2 ** 20;
export const MOST_SEQUENCE_ITEMS = 2 ** 20;
/** Of all loops in one call of `execute`, which nothing could abort. */
export const MOST_SYNCHRONOUS_TRIPS = 100_000;
export const MOST_RECORDED_STEPS_IN_LOOPS = 2 ** 15;

export function assertAtMost(count: Dim, limit: number, what: string): void {
  checkSupported(atMost(count, limit), () => `it needs ${count} ${what}, and the limit is ${limit}`);
}

/** Of all the values that are on the host at one time. */
export function assertFitsHeap(elements: number): void {
  assertAtMost(elements, 2 ** 23, 'numbers at once for its shape arithmetic');
}

export function assertRank(rank: number): void {
  assertAtMost(rank, MOST_AXES, 'axes');
}

/** A size of 0 counts as 1, because kernels loop over the other axes of an empty tensor too. */
function isBuildable(shape: readonly number[]): boolean {
  return shape.reduce((count, size) => count * Math.max(size, 1), 1) <= MOST_ELEMENTS;
}

export function assertBuildable(shape: Dims): void {
  assertRank(shape.length);
  checkSupported(decide(isBuildable, shape), () => `the shape ${shapeText(shape)} is too large: the limit is ${MOST_ELEMENTS} elements`);
}
