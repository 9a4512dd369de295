/** The tiles of attention for many queries, and the shared memory that they take. */
import {ceilDiv} from '../../arithmetic';
import type {Width} from '../../wgsl/syntax';
import type {LoadFusion} from '../program';
import type {Attention} from './attention';

export const TILED_THREADS = 128;
export const TILE_KEYS = 64;
export const ACROSS = 16;
export const DOWN = TILED_THREADS / ACROSS;
/** A line of staged keys has a quad for each thread of a row. An odd pitch spreads the writes over the banks. */
export const KEY_PITCH = ACROSS + 1;

export interface TiledAttentionConfig {
  readonly queriesPerThread: number;
  /** How much is in shared memory at once: quads of the head of each query and key, and keys of V. Powers of two. */
  readonly stagedQuads: number;
  readonly stagedKeys: number;
  readonly splits: number;
  /** 4 where the keys are sure to be a multiple of four, so that masks load as vectors. */
  readonly width: Width;
  readonly loadFusion: LoadFusion;
  /** For the program of lean.ts. */
  readonly isLean?: true;
  /** Only for that one: two workgroups work out the same weights, and each sums half of the values. */
  readonly halvesValues?: true;
}

/** How many quads of the result a thread sums for each of its queries. */
export function sumQuadsOf({valueSize}: Attention): number {
  return ceilDiv(valueSize, 4 * ACROSS);
}

/** One area is used in turn for Q and K, and for the weights and V. */
export function sharedQuads({valueSize}: Attention, {queriesPerThread, stagedQuads, stagedKeys}: TiledAttentionConfig): number {
  const queries = queriesPerThread * DOWN;
  return Math.max((queries + 4 * KEY_PITCH) * stagedQuads, queries * ACROSS + stagedKeys * ceilDiv(valueSize, 4));
}

export function tiledAttentionBytes(attention: Attention, config: TiledAttentionConfig): number {
  return sharedQuads(attention, config) * 16 + config.queriesPerThread * TILED_THREADS * 4 + (attention.skipsMasked ? 48 : 0);
}
