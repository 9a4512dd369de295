/**
 * Loads an operand's octets from where it is. A loader whose octets may need rounding also declares `floatsOfA`, which turns an `OctetA`
 * into a mat2x4 of f32. That is left until the octet is staged, so that a thread need not wait for its load before it multiplies.
 */
import {unroll} from '../../../wgsl/syntax';
import {BITS, unpackQuad} from '../../packed/formats';
import {runOf} from '../../packed/spread';
import {scaledQuad, type Unpacking, unpackingCode} from '../../packed/unpack';
import {quadCode} from '../problem';
import {elementCode} from './gemm';
import type {HalfTile} from './tile';

export function accessorOctets(tile: HalfTile, hasTail: boolean): string {
  const {name, side, alongDepth} = tile;
  const outers = `array<${side.padded ? 'vec4<i32>' : 'i32'}, ${alongDepth || side.vectorized ? 1 : 4}>`;
  const count = alongDepth ? 1 : 2;
  const places = `array<${outers}, ${count}>`;
  const depthOf = (j: number): string => `k + ${alongDepth ? 4 * j : 0}`;
  const quad = (j: number): string => `quad${name}(places[${j % count}], depths${name}(batch, ${depthOf(j)}), end - (${depthOf(j)}))`;
  const fetch = (j: number): string => `let at${j} = places[${j % count}][0] + depth${name}(batch, ${depthOf(j)});
  let isInside${j} = ${hasTail ? `(${depthOf(j)} < end)` : 'true'}${side.padded ? ` & inside${name}(at${j})` : ''};
  let quad${j} = fetch${name}4(select(0, at${j}${side.padded ? '.x' : ''}, isInside${j}));`;
  const open = (j: number): string => `select(vec4(0f), vec4<f32>(open${name}4(octet.quad${j})), octet.isInside${j})`;
  const [type, load, floats] = side.vectorized ? [
    `struct Octet${name} { ${unroll(2, j => `quad${j}: Fetched${name}4, isInside${j}: bool`, ', ')} }`,
    `${unroll(2, fetch, '\n  ')}\n  return Octet${name}(quad0, isInside0, quad1, isInside1);`, `mat2x4(${unroll(2, open, ', ')})`,
  ] : [`alias Octet${name} = mat2x4<f32>;`, `return mat2x4(${unroll(2, quad, ', ')});`, 'octet'];
  return `${quadCode(name, side, side.along, hasTail)}
${type}
fn places${name}(batch: i32, i: i32) -> ${places} { return ${places}(${unroll(count, j => `outers${name}(batch, i + ${4 * j})`, ', ')}); }
fn octet${name}(places: ${places}, batch: i32, k: i32, end: i32) -> Octet${name} {
  ${load}
}
fn floatsOf${name}(octet: Octet${name}) -> mat2x4<f32> { return ${floats}; }
${elementCode(tile)}`;
}

/** From the result of a HalvingProgram. Padding loads its zeros, as selecting a zero would wait for the load. */
export function halvedOctets(tile: HalfTile, hasTail: boolean): string {
  const {name, side: {padded}} = tile;
  const place = padded ? 'vec4<i32>' : 'i32';
  const conditions = [hasTail ? '(k < end)' : 'true', ...padded ? [`inside${name}(at)`] : []];
  return `alias Octet${name} = vec4<u32>;
fn places${name}(batch: i32, i: i32) -> ${place} {
  return outer${name}(batch, select(0, i, i < uniforms.${name === 'A' ? 'rows' : 'columns'}));
}
fn octet${name}(place: ${place}, batch: i32, k: i32, end: i32) -> Octet${name} {
  let at = place + depth${name}(batch, k);
  return bitcast<vec4<u32>>(loadHalves${name}4(select(uniforms.zeros${name}, ${padded ? 'at.x' : 'at'}, ${conditions.join(' & ')}) >> 1u));
}
${elementCode(tile)}`;
}

/** Its words go into a tile as they are. */
export function isPlainHalves(weight: Unpacking|null): boolean {
  return weight?.format === 'float16' && weight.scales === null && weight.zeroPoints === null;
}

/** Whether each octet takes one load, with one scale and one zero point. */
export function canLoadOctets({format, scales, zeroPoints}: Unpacking): boolean {
  return BITS[format] <= 16 && [scales, zeroPoints].every(spread => spread === null || runOf(spread) >= 8);
}

/** For B. Past the depth it repeats the start of the line, which meets zeros of A. */
export function weightOctets(weight: Unpacking, hasTail: boolean): string {
  const {format, scales, zeroPoints} = weight;
  const words = {
    16: 'loadWords4(index >> 1u)',
    8: 'vec4(loadWords(index >> 2u), loadWords((index >> 2u) + 1), 0, 0)',
    4: 'vec4(loadWords(index >> 3u), 0, 0, 0)',
    2: 'vec4(loadWords(index >> 4u) >> (u32(index & 8) * 2u), 0, 0, 0)',
  }[BITS[format]];
  const kinds = [...scales === null ? [] : ['Scales'], ...zeroPoints === null ? [] : ['ZeroPoints']];
  const quad = (j: number): string => scaledQuad(weight, unpackQuad(format, i => `octet.words[${i}]`, j), kind => `octet.of${kind}`);
  return `${unpackingCode(weight)}
struct OctetB { words: vec4<i32>, ${kinds.map(kind => `of${kind}: f32`).join(', ')} }
fn octetAt(index: i32) -> OctetB { return OctetB(${words}, ${kinds.map(kind => `quadOf${kind}(index).x`).join(', ')}); }
fn placesB(batch: i32, i: i32) -> i32 { return outerB(batch, select(0, i, i < uniforms.columns)); }
fn octetB(place: i32, batch: i32, k: i32, end: i32) -> OctetB {
  return octetAt(place + depthB(batch, ${hasTail ? 'select(0, k, k < end)' : 'k'}));
}
fn floatsOfB(octet: OctetB) -> mat2x4<f32> { return mat2x4(${unroll(2, quad, ', ')}); }
fn elementB(batch: i32, i: i32, k: i32) -> f32 {
  let at = outerB(batch, i) + depthB(batch, k);
  let floats = floatsOfB(octetAt(at & ~7));
  return select(floats[0], floats[1], (at & 4) != 0)[at & 3];
}`;
}
