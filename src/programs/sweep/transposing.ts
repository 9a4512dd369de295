/**
 * Elementwise work that reads through a transpose. It visits the output in small tiles, so that neighbouring threads
 * use whole cache sectors of the source as well as of the output. No shared memory is needed, and fusion still applies.
 */
import {ceilDiv} from '../../arithmetic';
import type {Lifted} from '../../symbolic/derived';
import {type Dim, isAlwaysMultiple} from '../../symbolic/dim';
import {type IndexMap, sizeOfMap} from '../../wgsl/index_map';
import {unroll, type Width} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../program';

/** The output as [outer, lines, length], where the source is contiguous along `lines`. */
export interface TransposedShape {
  readonly outer: number;
  readonly lines: number;
  readonly length: number;
  readonly width: Width;
}

const THREADS = 256;
const TILE = 32;
const RUN = 16;
/** A smaller source stays in the cache, whatever the order. */
const SMALLEST_SIZE = 65536;

function isFar(stride: Dim): boolean {
  return typeof stride !== 'number' || Math.abs(stride) >= 8;
}

/** Null if plain order suits the map as well. */
export function transposedShapeOf({axes}: IndexMap): Lifted<TransposedShape>|null {
  const axis = axes.findIndex(({stride}) => stride === 1 || stride === -1);
  if (axis < 0 || !isFar(axes[axes.length - 1].stride)) return null;
  const [outer, lines, length] = [sizeOfMap({axes: axes.slice(0, axis)}), axes[axis].size, sizeOfMap({axes: axes.slice(axis + 1)})];
  // A size that is a symbol counts as large, so that one shader serves them all.
  const reaches = (dim: Dim, least: number): boolean => typeof dim !== 'number' || dim >= least;
  if (!reaches(sizeOfMap({axes}), SMALLEST_SIZE) || !reaches(lines, RUN) || !reaches(length, RUN)) return null;
  return {outer, lines, length, width: isAlwaysMultiple(length, 4) ? 4 : 1};
}

export class TransposingSweepProgram implements WebGPUProgram {
  readonly variableNames = [];
  readonly outputShape = [];
  readonly workgroupSize: Triple = [THREADS, 1, 1];

  constructor(private readonly shape: TransposedShape) {}

  get dispatch(): Triple {
    const {outer, lines, length} = this.shape;
    return [ceilDiv(lines, TILE), ceilDiv(length, TILE), outer];
  }

  getUniforms(): Uniforms {
    return {lines: int(this.shape.lines), length: int(this.shape.length)};
  }

  getUserCode(): string {
    const {width} = this.shape;
    // Thirty-two adjacent threads write runs of 16 elements, from 8 lines as vectors or 2 as scalars.
    const across = RUN / width;
    const down = THREADS / across / (TILE / RUN);
    return `fn main(group: vec3<i32>, local: i32) {
  let position = group.y * ${TILE} + local / ${across * down} * ${RUN} + local % ${across} * ${width};
  if (position >= uniforms.length) { return; }
  ${unroll(TILE / down, i => `{
    let line = group.x * ${TILE} + local / ${across} % ${down} + ${i * down};
    if (line < uniforms.lines) { sweep0x${width}((group.z * uniforms.lines + line) * uniforms.length + position); }
  }`, ' ')}
}`;
  }
}
