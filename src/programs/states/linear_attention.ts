/**
 * Linear attention over all tokens. No column of a head's state depends on another, so a workgroup keeps some columns in its registers
 * from the first token to the last, and several lanes share the rows of each. It stages a tile of tokens at a time. Within a tile
 * only the delta rule needs a barrier, to add up what the lanes recall for a key.
 */
import {ceilDiv, ceilPowerOfTwo, floorPowerOfTwo, range} from '../../arithmetic';
import {BASELINE_PROFILE} from '../../device_profile';
import {memoize} from '../../memoize';
import {unroll} from '../../wgsl/syntax';
import {float, int, type Uniforms} from '../../wgsl/uniform_block';
import {quadLoader} from '../attention/attention';
import {StreamingProgram, type Triple} from '../program';
import {type Carrying, type Given, stateStoreOf} from './carried';
import {type HeadNorm, headNormCode, MOST_NORM_REDUCTIONS, NO_NORM, reductionsIn, scalarName} from './head_norm';

export interface LinearLayer {
  /** Of the states and the values. The keys' number divides it. It divides the queries' number, or that divides it. */
  readonly heads: number;
  readonly queryHeads: number;
  readonly keyHeads: number;
  readonly keySize: number;
  readonly valueSize: number;
  readonly scale: number;
  readonly decay: 'none'|'by head'|'by key';
  /** Whether it has a beta for each head, and adds only what the state does not recall. */
  readonly isDelta: boolean;
  /** Whether a state is [values, keys], and not [keys, values]. */
  readonly isTransposed: boolean;
  /** What a rewrite has taken in. Their scalars are the last inputs. */
  readonly norms?: {readonly query: HeadNorm, readonly key: HeadNorm, readonly scalars: number};
}

/** A token's query, key and decays must fit WebGPU's default workgroup memory. */
export const LARGEST_LINEAR_KEY = 512;
/** A workgroup goes through its tokens one by one, which no slicing shortens. These take it under a tenth of a second. */
export const MOST_LINEAR_TOKENS = 2 ** 15;

const THREADS = 128;
const MOST_OWN_QUADS = 4;
const MOST_TILE_TOKENS = 8;
/** What a token costs a thread, with its barrier and its loads of shared memory. */
const TOKEN_WORK = 256;

export function outputHeadsOf({heads, queryHeads}: Pick<LinearLayer, 'heads'|'queryHeads'>): number {
  return Math.max(heads, queryHeads);
}

/** A thread has `own` quads of rows in one of its workgroup's columns. */
function layoutOf({keySize, decay}: LinearLayer): Record<'own'|'lanes'|'columns'|'tile', number> {
  const own = Math.min(ceilDiv(keySize, 4), MOST_OWN_QUADS);
  const lanes = ceilPowerOfTwo(ceilDiv(keySize, own * 4));
  const columns = THREADS / lanes;
  const wordsOfToken = lanes * own * 4 * (decay === 'by key' ? 3 : 2) + THREADS + columns + 4;
  const freeWords = BASELINE_PROFILE.maxWorkgroupBytes / 4 - THREADS * 2 * (1 + MOST_NORM_REDUCTIONS);
  return {own, lanes, columns, tile: Math.min(floorPowerOfTwo(freeWords / wordsOfToken), MOST_TILE_TOKENS)};
}

export class LinearAttentionProgram extends StreamingProgram {
  constructor(private readonly sizes: Carrying<LinearLayer>, readonly outputShape: readonly number[]) {
    super();
  }

  get variableNames(): string[] {
    const {decay, isDelta, norms} = this.sizes.layer;
    const scalars = range(norms?.scalars ?? 0).map(scalarName);
    return ['query', 'key', 'value', 'past', ...decay === 'none' ? [] : ['decay'], ...isDelta ? ['beta'] : [], ...scalars];
  }

  override get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  /** Where several queries read one state, each works it out for itself. */
  get dispatch(): Triple {
    const {layer, batch} = this.sizes;
    return [batch * outputHeadsOf(layer) * ceilDiv(layer.valueSize, layoutOf(layer).columns), 1, 1];
  }

  get work(): number {
    return this.dispatch[0] * THREADS * this.sizes.tokens * TOKEN_WORK;
  }

  getUniforms(): Uniforms {
    return {tokens: int(this.sizes.tokens), scale: float(this.sizes.layer.scale)};
  }

  getUserCode(): string {
    return codeOf(this.sizes.layer, this.sizes.gives);
  }
}

/** Puts a tile's queries, keys and gates into shared memory. Each token has as many threads, which normalize its heads together. */
function stagingCode(layer: LinearLayer, hasOutputs: boolean): string {
  const {heads, queryHeads, keyHeads, keySize, decay, isDelta, norms} = layer;
  const {own, lanes, tile} = layoutOf(layer);
  const [parts, quads] = [THREADS / tile, lanes * own];
  const rows = [
    {name: 'Key', into: 'keys', norm: norms?.key ?? NO_NORM, row: `token * ${keyHeads} + stateHead / ${heads / keyHeads}`},
    {name: 'Query', into: 'queries', norm: norms?.query ?? NO_NORM,
      row: `token * ${queryHeads} + head / ${outputHeadsOf(layer) / queryHeads}`},
  ].slice(0, hasOutputs ? 2 : 1);
  const forQuads = (code: (quad: string, i: number) => string): string =>
      unroll(ceilDiv(quads, parts), i => code(`part + ${i * parts}`, i), '\n  ');
  const isInHead = (quad: string): string => `(${quad}) * 4 < ${keySize}`;
  const rounds = unroll(Math.max(...rows.map(({norm}) => reductionsIn(norm).length)), round => {
    const forRows = (code: (id: string, shares: string, name: string) => string): string => rows.map(({name, norm}, i) =>
        round < reductionsIn(norm).length ? code(`${name}${round}`, `shares[${round * 2 + i}]`, name) : '').join('\n  ');
    return `${forRows((id, shares, name) => `var share${id} = 0.0;
  ${forQuads((quad, i) => `if (${isInHead(quad)}) { share${id} = join${id}(share${id}, terms${id}(raw${name}${i})); }`)}
  ${shares}[local] = share${id};`)}
  workgroupBarrier();
  ${forRows((id, shares) => `total${id} = 0.0;
  for (var i = 0; i < ${parts}; i++) { total${id} = join${id}(total${id}, ${shares}[local - part + i]); }`)}`;
  }, '\n  ');
  const place = (array: string, value: (quad: string, i: number) => string): string => forQuads((quad, i) =>
      `if (${quad} < ${quads}) { ${array}[slot * ${quads} + ${quad}] = select(vec4(0.0), ${value(quad, i)}, ${isInHead(quad)}); }`);
  return `${rows.map(({name, into, norm}) => `var<workgroup> ${into}: array<vec4<f32>, ${tile * quads}>;
${quadLoader(name, keySize)}
${headNormCode(name, norm, keySize)}`).join('\n')}
var<workgroup> shares: array<array<f32, ${THREADS}>, ${MOST_NORM_REDUCTIONS * 2}>;
var<workgroup> gates: array<vec2<f32>, ${tile}>;
${decay === 'by key' ? `var<workgroup> decays: array<vec4<f32>, ${tile * quads}>;
${quadLoader('Decay', keySize)}
fn factorsOf(logs: vec4<f32>) -> vec4<f32> { return vec4(${unroll(4, j => `expOrNan(logs[${j}])`, ', ')}); }` : ''}
fn stage(first: i32, count: i32, head: i32, stateHead: i32, local: i32) {
  let slot = local / ${parts};
  let part = local % ${parts};
  let token = first + min(slot, count - 1);
  let gate = token * ${heads} + stateHead;
  ${rows.map(({name, row}) => forQuads((quad, i) => `let raw${name}${i} = quadOf${name}(${row}, ${quad});`)).join('\n  ')}
  if (part == 0) {
    gates[slot] = vec2(${decay === 'by head' ? 'expOrNan(loadDecay(gate))' : '1.0'}, ${isDelta ? 'loadBeta(gate)' : '1.0'});
  }
  ${decay === 'by key' ? place('decays', quad => `factorsOf(quadOfDecay(gate, ${quad}))`) : ''}
  ${rounds}
  ${rows.map(({name, into}) => place(into, (_, i) => `normalized${name}(raw${name}${i})`)).join('\n  ')}
}`;
}

const codeOf = memoize((layer: LinearLayer, gives: Given): string => {
  const {heads, keySize, valueSize, decay, isDelta, isTransposed} = layer;
  const {own, lanes, columns, tile} = layoutOf(layer);
  const [outputHeads, hasOutputs] = [outputHeadsOf(layer), gives !== 'state'];
  const forOwn = (code: (i: number) => string): string => unroll(own, code, '\n      ');
  const dotOf = (quad: (i: number) => string): string => unroll(own, i => `dot(state${i}, ${quad(i)})`, ' + ');
  const overLanes = (array: string, first: string): string => unroll(lanes, lane => `${array}[${first} + ${lane * columns}]`, ' + ');
  const correction = lanes === 1 ? `added = (added - (${dotOf(i => `key${i}`)})) * gate.y;` :
                                   `let turn = (t & 1) * ${THREADS};
      recalled[turn + local] = ${dotOf(i => `key${i}`)};
      workgroupBarrier();
      added = (added - (${overLanes('recalled', 'turn + column')})) * gate.y;`;
  const forTile = (code: string): string => `for (var item = local; item < count * ${columns}; item += ${THREADS}) {
      let t = item / ${columns};
      ${code}
    }`;
  return `${stagingCode(layer, hasOutputs)}
var<workgroup> values: array<f32, ${tile * columns}>;
var<workgroup> recalled: array<f32, ${THREADS * 2}>;
var<workgroup> seen: array<f32, ${tile * THREADS}>;
fn pastAt(first: i32, row: i32) -> f32 {
  return select(0.0, loadPast(first + min(row, ${keySize - 1}) * ${isTransposed ? 1 : valueSize}), row < ${keySize});
}
${gives === 'outputs' ? '' : `fn keepAt(first: i32, row: i32, value: f32) {
  if (row < ${keySize}) { ${stateStoreOf(gives)}(first + row * ${isTransposed ? 1 : valueSize}, value); }
}`}
fn main(group: vec3<i32>, local: i32) {
  let block = divMod(group.x, ${ceilDiv(valueSize, columns)});
  let sequence = block.x / ${outputHeads};
  let head = block.x % ${outputHeads};
  let stateHead = head / ${outputHeads / heads};
  let lane = local / ${columns};
  let column = local % ${columns};
  let wanted = block.y * ${columns} + column;
  let valueAt = min(wanted, ${valueSize - 1});
  let stateAt = (sequence * ${heads} + stateHead) * ${keySize * valueSize} + valueAt * ${isTransposed ? keySize : 1};
  let row = lane * ${own * 4};
  ${forOwn(i => `var state${i} = vec4(${unroll(4, j => `pastAt(stateAt, row + ${i * 4 + j})`, ', ')});`)}
  for (var start = 0; start < uniforms.tokens; start += ${tile}) {
    let first = sequence * uniforms.tokens + start;
    let count = min(uniforms.tokens - start, ${tile});
    ${forTile(`values[item] = loadValue(((first + t) * ${heads} + stateHead) * ${valueSize} + valueAt);`)}
    stage(first, count, head, stateHead, local);
    workgroupBarrier();
    for (var t = 0; t < count; t++) {
      let at = (t * ${lanes} + lane) * ${own};
      let gate = gates[t];
      ${decay === 'none' ? '' : forOwn(i => `state${i} *= ${decay === 'by key' ? `decays[at + ${i}]` : 'gate.x'};`)}
      ${forOwn(i => `let key${i} = keys[at + ${i}];`)}
      var added = values[t * ${columns} + column];
      ${isDelta ? correction : ''}
      ${forOwn(i => `state${i} += key${i} * added;`)}
      ${hasOutputs ? `seen[t * ${THREADS} + local] = ${dotOf(i => `queries[at + ${i}]`)};` : ''}
    }
    workgroupBarrier();
    ${hasOutputs ? forTile(`let sum = ${overLanes('seen', `t * ${THREADS} + column`)};
      if (wanted < ${valueSize}) { store(((first + t) * ${outputHeads} + head) * ${valueSize} + wanted, sum * uniforms.scale); }`) : ''}
  }
  ${gives === 'outputs' ? '' : `if (wanted < ${valueSize} && head % ${outputHeads / heads} == 0) {
      ${forOwn(i => unroll(4, j => `keepAt(stateAt, row + ${i * 4 + j}, state${i}[${j}]);`, ' '))}
  }`}
}`;
});
