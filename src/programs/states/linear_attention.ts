/**
 * Linear attention over all tokens. No column of a head's state depends on another, so a workgroup keeps some columns in its registers
 * from the first token to the last, and several lanes share the rows of each. It stages a tile of tokens at a time. Within a tile
 * only the delta rule needs a barrier, to add up what the lanes recall for a key.
 */
import {ceilDiv, ceilPowerOfTwo, floorPowerOfTwo, range} from '../../arithmetic';
import {BASELINE_PROFILE, type DeviceProfile} from '../../device_profile';
import {memoize} from '../../memoize';
import {rolled, ROLLED_UNIFORMS} from '../../wgsl/loops';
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

type Budget = Pick<DeviceProfile, 'isLean'|'blockRows'>;

/** A token's query, key and decays must fit WebGPU's default workgroup memory. */
export const LARGEST_LINEAR_KEY = 512;
/** A workgroup takes its tokens one by one, which no slicing shortens. Even at 10 µs each, these take a third of a second. */
export const MOST_LINEAR_TOKENS = 2 ** 15;

const THREADS = 128;
const MOST_TILE_TOKENS = 8;
/** What a token costs a thread, with its barrier and its loads of shared memory. */
const TOKEN_WORK = 256;

export function outputHeadsOf({heads, queryHeads}: Pick<LinearLayer, 'heads'|'queryHeads'>): number {
  return Math.max(heads, queryHeads);
}

/** A thread has `own` quads of rows in one of its workgroup's columns. */
function layoutOf({keySize, decay}: LinearLayer, {blockRows}: Budget): Record<'own'|'lanes'|'columns'|'tile', number> {
  const own = Math.min(ceilDiv(keySize, 4), blockRows);
  const lanes = ceilPowerOfTwo(ceilDiv(keySize, own * 4));
  const columns = THREADS / lanes;
  const wordsOfToken = lanes * own * 4 * (decay === 'by key' ? 3 : 2) + THREADS + columns + 4;
  const freeWords = BASELINE_PROFILE.maxWorkgroupBytes / 4 - THREADS * 2 * (1 + MOST_NORM_REDUCTIONS);
  return {own, lanes, columns, tile: Math.min(floorPowerOfTwo(freeWords / wordsOfToken), MOST_TILE_TOKENS)};
}

export class LinearAttentionProgram extends StreamingProgram {
  constructor(private readonly sizes: Carrying<LinearLayer>, readonly outputShape: readonly number[], private readonly budget: Budget) {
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
    return [batch * outputHeadsOf(layer) * ceilDiv(layer.valueSize, layoutOf(layer, this.budget).columns), 1, 1];
  }

  get work(): number {
    return this.dispatch[0] * THREADS * this.sizes.tokens * TOKEN_WORK;
  }

  getUniforms(): Uniforms {
    return {tokens: int(this.sizes.tokens), scale: float(this.sizes.layer.scale), ...ROLLED_UNIFORMS};
  }

  getUserCode(): string {
    return codeOf(this.sizes.layer, this.sizes.gives, this.budget);
  }
}

/** Unrolled, all the loads of a loop start at once, which is fastest where their registers are to be had. */
function repeated(isLean: boolean, index: string, count: number, body: string): string {
  return isLean ? rolled(`${index}Unsigned`, count, `let ${index} = i32(${index}Unsigned); ${body}`) :
                  unroll(count, i => `{ let ${index} = ${i}; ${body} }`, '\n  ');
}

/** Puts a tile's queries, keys and gates into shared memory. Each token has as many threads, which normalize its heads together. */
function stagingCode(layer: LinearLayer, hasOutputs: boolean, budget: Budget): string {
  const {heads, queryHeads, keyHeads, keySize, decay, isDelta, norms} = layer;
  const {own, lanes, tile} = layoutOf(layer, budget);
  const [parts, quads] = [THREADS / tile, lanes * own];
  const rows = [
    {name: 'Key', into: 'keys', norm: norms?.key ?? NO_NORM, row: `token * ${keyHeads} + stateHead / ${heads / keyHeads}`},
    {name: 'Query', into: 'queries', norm: norms?.query ?? NO_NORM,
      row: `token * ${queryHeads} + head / ${outputHeadsOf(layer) / queryHeads}`},
  ].slice(0, hasOutputs ? 2 : 1);
  // A thread reads back only the quads that it has put there, which needs no barrier.
  const forQuads = (body: string): string => repeated(budget.isLean, 'turn', ceilDiv(quads, parts), `let quad = part + turn * ${parts};
    let at = slot * ${quads} + quad;
    if (quad < ${quads}) { ${body} }`);
  const isInHead = `quad * 4 < ${keySize}`;
  const rounds = unroll(Math.max(...rows.map(({norm}) => reductionsIn(norm).length)), round => {
    const forRows = (code: (id: string, shares: string, into: string) => string): string => rows.map(({name, norm, into}, i) =>
        round < reductionsIn(norm).length ? code(`${name}${round}`, `shares[${round * 2 + i}]`, into) : '').join('\n    ');
    return `${forRows(id => `var share${id} = 0.0;`)}
  ${forQuads(`if (${isInHead}) { ${forRows((id, _, into) => `share${id} = join${id}(share${id}, terms${id}(${into}[at]));`)} }`)}
  ${forRows((id, shares) => `${shares}[local] = share${id}; total${id} = 0.0;`)}
  workgroupBarrier();
  ${repeated(budget.isLean, 'other', parts,
      forRows((id, shares) => `total${id} = join${id}(total${id}, ${shares}[local - part + other]);`))}`;
  }, '\n  ');
  const loads = rows.map(({name, into, row}) => `${into}[at] = quadOf${name}(${row}, quad);`);
  const loadDecay = `decays[at][j] = expOrNan(loadDecay(gate * ${keySize} + min(quad * 4 + j, ${keySize - 1})));`;
  const normalizations = rows.flatMap(({name, into, norm}) => norm.length > 1 ? `${into}[at] = normalized${name}(${into}[at]);` : []);
  return `${rows.map(({name, into, norm}) => `var<workgroup> ${into}: array<vec4<f32>, ${tile * quads}>;
${quadLoader(name, keySize)}
${headNormCode(name, norm, keySize)}`).join('\n')}
var<workgroup> shares: array<array<f32, ${THREADS}>, ${MOST_NORM_REDUCTIONS * 2}>;
var<workgroup> gates: array<vec2<f32>, ${tile}>;
${decay === 'by key' ? `var<workgroup> decays: array<vec4<f32>, ${tile * quads}>;` : ''}
fn stage(first: i32, count: i32, head: i32, stateHead: i32, local: i32) {
  let slot = local / ${parts};
  let part = local % ${parts};
  let token = first + min(slot, count - 1);
  let gate = token * ${heads} + stateHead;
  if (part == 0) {
    gates[slot] = vec2(${decay === 'by head' ? 'expOrNan(loadDecay(gate))' : '1.0'}, ${isDelta ? 'loadBeta(gate)' : '1.0'});
  }
  ${forQuads(loads.join('\n    '))}
  ${decay === 'by key' ? forQuads(repeated(budget.isLean, 'j', 4, loadDecay)) : ''}
  ${rounds}
  ${normalizations.length > 0 ? forQuads(`if (${isInHead}) { ${normalizations.join('\n    ')} }`) : ''}
}`;
}

const codeOf = memoize((layer: LinearLayer, gives: Given, budget: Budget): string => {
  const {heads, keySize, valueSize, decay, isDelta, isTransposed} = layer;
  const {own, lanes, columns, tile} = layoutOf(layer, budget);
  const [outputHeads, hasOutputs] = [outputHeadsOf(layer), gives !== 'state'];
  const forOwn = (code: (i: number) => string): string => unroll(own, code, '\n      ');
  const dotOf = (quad: (i: number) => string): string => unroll(own, i => `dot(state${i}, ${quad(i)})`, ' + ');
  const sumOfLanes = (array: string, first: string): string => `var sum = 0.0;
      ${repeated(budget.isLean && lanes > budget.blockRows * 2, 'other', lanes, `sum += ${array}[${first} + other * ${columns}];`)}`;
  const recall = dotOf(i => `keys[at + ${i}]`);
  const correction = lanes === 1 ? `let sum = ${recall};` : `let bank = (t & 1) * ${THREADS};
      recalled[bank + local] = ${recall};
      workgroupBarrier();
      ${sumOfLanes('recalled', 'bank + column')}`;
  const forTile = (code: string): string => `for (var item = local; item < count * ${columns}; item += ${THREADS}) {
      let t = item / ${columns};
      ${code}
    }`;
  return `${stagingCode(layer, hasOutputs, budget)}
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
      ${isDelta ? correction : ''}
      let added = (values[t * ${columns} + column]${isDelta ? ' - sum' : ''}) * gate.y;
      ${forOwn(i => `state${i} += keys[at + ${i}] * added;`)}
      ${hasOutputs ? `seen[t * ${THREADS} + local] = ${dotOf(i => `queries[at + ${i}]`)};` : ''}
    }
    workgroupBarrier();
    ${hasOutputs ? forTile(`${sumOfLanes('seen', `t * ${THREADS} + column`)}
      if (wanted < ${valueSize}) { store(((first + t) * ${outputHeads} + head) * ${valueSize} + wanted, sum * uniforms.scale); }`) : ''}
  }
  ${gives === 'outputs' ? '' : `if (wanted < ${valueSize} && head % ${outputHeads / heads} == 0) {
      // A compiler would otherwise hold the places of the loads in registers until here.
      let sameRow = row * i32(uniforms.one);
      ${forOwn(i => unroll(4, j => `keepAt(stateAt, sameRow + ${i * 4 + j}, state${i}[${j}]);`, ' '))}
  }`}
}`;
});
