/** Loops that several programs write. */
import {ceilDiv, range} from '../arithmetic';
import {unroll} from './syntax';
import {uint} from './uniform_block';

/** For a program that has rolled loops. */
export const ROLLED_UNIFORMS = {one: uint(1)};

/**
 * Runs `body` for each u32 `index` below `count`, in a loop that no compiler can unroll. Unrolled, all its loads would start at once, and
 * their registers add up. The constant bound is never reached: without one, Dawn adds a 64-bit counter against endless loops.
 */
export function rolled(index: string, count: number, body: string): string {
  if (count === 1) return `{ let ${index} = 0u; ${body} }`;
  // The minimum changes nothing, but lets the compiler drop bounds checks.
  return `for (var ${index}Turn = 0u; ${index}Turn < 0xffffu; ${index}Turn++) {
      let ${index} = min(${index}Turn, ${count - 1}u);
      ${body}
      if (${index}Turn >= ${count - 1}u * uniforms.one) { break; }
    }`;
}

/** Of `count` values, the one that a u32 names. */
export function pick(index: string, count: number, value: (i: number) => string): string {
  return range(count).map(value).reduce((others, own, i) => `select(${others}, ${own}, ${index} == ${i}u)`);
}

/** Runs the one of `count` bodies that an i32 names. */
export function switchCode(selector: string, count: number, body: (i: number) => string): string {
  return `switch (${selector}) {
      ${unroll(count, i => `${i === 0 ? 'default' : `case ${i}`} { ${body(i)} }`, '\n      ')}
    }`;
}

/** The threads of a workgroup, by their `lane`, run `body` for each `item` below `count`. The thread `first` takes the first. */
export function together(count: number, threads: number, body: string|((turn: number) => string), first = 0): string {
  const own = first % threads === 0 ? 'lane' : `(lane + ${threads - first % threads}u) % ${threads}u`;
  return unroll(ceilDiv(count, threads), i => {
    const guard = (i + 1) * threads > count ? `if (item < ${count}u) ` : '';
    return `{ let item = ${own} + ${i * threads}u; ${guard}{ ${typeof body === 'string' ? body : body(i)} } }`;
  }, '\n      ');
}

/** What `together` gives a thread of so many items. Where that is none, it is the last again, so that no load waits for a branch. */
export function ownItems(count: number, threads: number): string[] {
  return range(ceilDiv(count, threads)).map(i => `min(lane + ${i * threads}u, ${count - 1}u)`);
}

/**
 * Declares the `x` and `y` of a `lane` in a grid of threads. Adjacent lanes have one `x`, and lanes that are two apart one `y`. NVIDIA then
 * reads a quad of shared memory for a subgroup in two cycles, not four, whichever of the two its address follows.
 */
export function placeInGrid(across: number, down: number): string {
  return `let x = lane / 2u % ${across}u;
  let y = lane / ${2 * across}u % ${down / 2}u * 2u + lane % 2u;`;
}
