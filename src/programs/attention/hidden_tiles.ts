/** Lets tiled attention skip the tiles of keys that a mask hides. */
import {ceilDiv} from '../../arithmetic';
import type {Attention, FreshPart} from './attention';
import {DOWN, TILE_KEYS, TILED_THREADS, type TiledAttentionConfig} from './tiles';

/**
 * Declares `isHidden`, which says that no key of a tile can weigh anything, whatever the mask is made of. The largest element of the
 * tile's Q, K and V bounds its scores, so each logit lies between the logits of the two bounds. Both must give a weight of zero beside
 * what the query's maximum is known to reach: `least`, or the logit of the first key, which is all that a later split knows. So
 * skipping the tile changes no result, and hides no NaN.
 */
export function hiddenTilesCode(
    {headSize, valueSize}: Attention, {queriesPerThread, width}: TiledAttentionConfig, gridCode: string,
    rowIn: (part: FreshPart, own: string) => string): string {
  const queries = queriesPerThread * DOWN;
  const measure = (part: FreshPart, rows: number, size: number, row: string): string =>
    `for (var item = i32(lane); item < ${rows * ceilDiv(size, 4)}; item += ${TILED_THREADS}) {
    let at = divMod(item, ${ceilDiv(size, 4)});
    peaks = max(peaks, bitcast<vec4<u32>>(quadOf${part}(${rowIn(part, row)}, at.y)) & vec4(0x7fffffffu));
  }`;
  return `var<workgroup> peak: atomic<u32>;
var<workgroup> shows: atomic<u32>;
var<workgroup> verdict: u32;
fn logitsAt(score: f32, firstRow: i32, query: i32, key: i32, end: i32) -> vec4<f32> {
  let index = (firstRow + min(query, uniforms.queries - 1)) * uniforms.keys + min(key, end - ${width});
  return vec4(logitOf(${width === 4 ? 'vec4(score)' : 'score'}, index));
}
fn isHidden(firstRow: i32, firstRows: vec3<i32>, firstQuery: i32, tile: i32, end: i32, lane: u32, least: f32) -> bool {
  // A causal mask hides this corner last. Most tiles that are needed stop here, before any barrier.
  if (finiteOf(logitsAt(0.0, firstRow, firstQuery + ${queries - 1}, tile, end).x) > -1000.0) { return false; }
  if (lane == 0) { atomicStore(&peak, 0u); atomicStore(&shows, 0u); }
  workgroupBarrier();
  var peaks = vec4(0u);
  ${measure('Q', queries, headSize, 'min(firstQuery + at.x, uniforms.queries - 1)')}
  ${measure('K', TILE_KEYS + 1, headSize, `select(min(tile + at.x, end - 1), 0, at.x == ${TILE_KEYS})`)}
  ${measure('V', TILE_KEYS, valueSize, 'min(tile + at.x, end - 1)')}
  atomicMax(&peak, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  workgroupBarrier();
  let bits = min(atomicLoad(&peak), bitcast<u32>(0x1p30f));
  let bound = bitcast<f32>(bits) * bitcast<f32>(bits) * ${headSize + 1}.0;
  var weighs = bits == bitcast<u32>(0x1p30f);
  ${gridCode}
  for (var own = 0; own < ${queriesPerThread}; own++) {
    let query = firstQuery + i32(y) * ${queriesPerThread} + own;
    var ofFirstKey = -LEAST;
    // Each pair of items takes both bounds. The first pair is for the first key of all.
    for (var item = 0; item < ${2 + 8 / width}; item++) {
      let key = select(tile + i32(x) * 4 + (item / 2 - 1) * ${width}, 0, item < 2);
      let logits = logitsAt(select(bound, -bound, item % 2 == 0), firstRow, query, key, end);
      if (item < 2) {
        ofFirstKey = min(ofFirstKey, finiteOf(logits.x));
        continue;
      }
      for (var j = 0; j < ${width}; j++) {
        weighs |= magnitudeBits(weightOf(logits[j], max(max(least, ofFirstKey), finiteOf(logits[j])))) != 0u;
      }
    }
  }
  if (weighs) { atomicStore(&shows, 1u); }
  workgroupBarrier();
  if (lane == 0) { verdict = atomicLoad(&shows); }
  return workgroupUniformLoad(&verdict) == 0u;
}`;
}
