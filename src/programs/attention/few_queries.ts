/**
 * Attention for a few queries, as in decoding. A workgroup takes one query and a split of the keys, a key for each thread, with a
 * running softmax. With `token` it is all of a token's attention: it normalizes and turns the query and the new key, and extends
 * the caches.
 */
import {ceilDiv, ceilPowerOfTwo, range} from '../../arithmetic';
import type {SubgroupSizes} from '../../device_profile';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, type LoadFusion, type Triple} from '../program';
import {
  type Attention, AttentionProgram, type Fetched, fetchedQuad, fetching, type FreshPart, PARTS, quadLoader, type TokenWork,
} from './attention';
import {positionIndex, type Rotation, rotationCode} from './rotary';

export const FEW_QUERIES_THREADS = 256;
const THREADS = FEW_QUERIES_THREADS;
const CACHES = ['KeyCache', 'ValueCache'];
const NO_TOKEN_WORK: TokenWork = {appends: false, normalized: [], rotation: null};

export class FewQueriesProgram extends AttentionProgram {
  /** Each thread has this many `loads` in flight. */
  constructor(attention: Attention, splits: number, private readonly loads: number, private readonly subgroups: SubgroupSizes|null) {
    super(attention, splits);
  }

  override get variableNames(): string[] {
    const {rotation, normalized} = this.token;
    return [
      ...super.variableNames, ...rotation ? ['cos', 'sin', ...this.turnedParts.map(part => `positionsOf${part}`)] : [],
      ...normalized.flatMap(part => [`gainOf${part}`, `epsilonOf${part}`]),
    ];
  }

  get updatedNames(): string[]|undefined {
    return this.token.appends ? CACHES : undefined;
  }

  override get loadFusion(): LoadFusion {
    return this.token.appends ? 'any' : 'views';
  }

  override get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [this.attention.batches * this.attention.queries, this.splits, 1];
  }

  override getUniforms(): Uniforms {
    const {rotation} = this.token;
    return {
      ...super.getUniforms(), ...rotation && {turnedHeads: int(rotation.heads), lastAngles: int(rotation.tableRows - 1)},
      ...rotation?.sections && {sequences: int(this.attention.batches / rotation.heads)},
    };
  }

  getUserCode(): string {
    return codeOfTwin(new FewQueriesProgram(this.withoutSizes, this.splits, this.loads, this.subgroups));
  }

  writeCode(): string {
    const [{headSize, valueSize}, {appends}] = [this.attention, this.token];
    const [headQuads, valueQuads] = [headSize, valueSize].map(size => ceilDiv(size, 4));
    // For the values, the threads are `lanes` rows of `across`. A row takes every so many keys.
    const across = ceilPowerOfTwo(valueQuads);
    const lanes = THREADS / across;
    // Loads that are far apart miss the cache together.
    const keySteps = headQuads % this.loads === 0 ? headQuads / this.loads : headQuads;
    const keys = range(headQuads / keySteps).map(j => this.fetched('Key', `key${j}`, 'start + local', `i + ${j * keySteps}`));
    const values = range(this.loads).map(i => this.fetched('Value', `value${i}`, `start + min(first + ${i * lanes}, count - 1)`, 'quad'));
    return `${this.subgroups === null ? '' : 'enable subgroups;\n'}${this.sharedCode(1)}
// The query, and then any new key and value.
var<workgroup> fresh: array<f32, ${headQuads * 4 + (appends ? headSize + valueSize : 0)}>;
var<workgroup> weights: array<f32, ${THREADS}>;
var<workgroup> maxima: array<f32, ${this.subgroups === null ? 16 : THREADS / this.subgroups.min}>;
var<workgroup> sums: array<vec4<f32>, ${THREADS}>;
var<workgroup> totals: array<f32, ${lanes}>;
fn freshQuad(quad: i32) -> vec4<f32> { return vec4(${unroll(4, j => `fresh[quad * 4 + ${j}]`, ', ')}); }
${appends ? this.appendCode() : `${quadLoader('K', headSize)}\n${quadLoader('V', valueSize)}`}
${this.freshCode()}
fn main(group: vec3<i32>, local: i32) {
  let row = group.x;
  let at = divMod(row, uniforms.queries);
  let firstRows = firstRowsOf(at.x);
  loadFresh(${this.rowIn('Q', 'at.y')}, at.x, local);
  workgroupBarrier();
  ${appends ? 'if (group.y == 0 && at.y == 0 && at.x % uniforms.group == 0) { append(firstRows.y + uniforms.keys - 1, local); }' : ''}
  let seen = keysSeenBy(at.x, at.y);
  let keysPerSplit = (seen.y - seen.x - 1) / uniforms.splits + 1;
  let end = min(seen.x + (group.y + 1) * keysPerSplit, seen.y);
  let lane = local / ${across};
  let quad = min(local % ${across}, ${valueQuads - 1});
  var largest = LEAST;
  var sum = vec4(0.0);
  var total = 0.0;
  for (var start = seen.x + group.y * keysPerSplit; start < end; start += ${THREADS}) {
    let count = min(${THREADS}, end - start);
    var logit = LEAST;
    if (local < count) {
      var products = vec4(0.0);
      for (var i = 0; i < ${keySteps}; i++) {
        ${fetching(keys, 'let ')}
        ${keys.map(([, quad], j) => `products += freshQuad(i + ${j * keySteps}) * ${quad};`).join('\n        ')}
      }
      logit = logitOf(products.x + products.y + products.z + products.w, row * uniforms.keys + start + local);
    }
    let earlier = largest;
    ${this.largestCode()}
    weights[local] = select(0.0, weightOf(logit, largest), local < count);
    workgroupBarrier();
    sum *= decay(earlier, largest);
    total *= decay(earlier, largest);
    for (var first = lane; first < count; first += ${lanes * this.loads}) {
      ${fetching(values, 'let ')}
      ${unroll(this.loads, i => `{
        let key = first + ${i * lanes};
        let weight = select(0.0, weights[min(key, ${THREADS - 1})], key < count);
        sum += weight * select(vec4(0.0), ${values[i][1]}, key < count);
        total += weight;
      }`, ' ')}
    }
    workgroupBarrier();
  }
  sums[local] = sum;
  if (local % ${across} == 0) { totals[lane] = total; }
  workgroupBarrier();
  if (local >= ${valueQuads}) { return; }
  for (var other = 1; other < ${lanes}; other++) {
    sum += sums[other * ${across} + local];
    total += totals[other];
  }
  storeSums(row, group.y, local, sum, largest, total);
  if (local == 0) { storeTotal(row, group.y, largest, total); }
}`;
  }

  /** Raises `largest` to the largest finite `logit` of all threads. */
  private largestCode(): string {
    const gather = this.subgroups !== null ? `let own = subgroupMax(finiteOf(logit));
    if (local % subgroupLanes == 0) { maxima[local / subgroupLanes] = own; }` : `weights[local] = finiteOf(logit);
    workgroupBarrier();
    if (local < 16) {
      var own = LEAST;
      for (var i = 0; i < ${THREADS}; i += 16) { own = max(own, weights[local + i]); }
      maxima[local] = own;
    }`;
    return `${gather}
    workgroupBarrier();
    for (var i = 0; i < ${this.subgroups === null ? 16 : `${THREADS} / subgroupLanes`}; i++) { largest = max(largest, maxima[i]); }`;
  }

  private get token(): TokenWork {
    return this.attention.token ?? NO_TOKEN_WORK;
  }

  private get turnedParts(): FreshPart[] {
    return this.token.rotation === null ? [] : PARTS.slice(0, this.token.appends ? 2 : 1);
  }

  /** As `fetchedQuad`, for a key's row. */
  private fetched(kind: 'Key'|'Value', variable: string, key: string, quad: string): Fetched {
    const {headSize, valueSize} = this.attention;
    const [part, size, inFresh] = kind === 'Key' ? ['K', headSize, headSize / 4] as const : ['V', valueSize, headSize / 2] as const;
    if (!this.token.appends) return fetchedQuad(part, size, variable, this.rowIn(part, key), quad);
    // Another workgroup may be writing the new row, so it is taken from `fresh`.
    const [fetch, old] = fetchedQuad(`${kind}Cache`, size, variable, this.rowIn(part, `clamp(uniforms.keys - 2, 0, ${key})`), quad);
    return [fetch, `select(${old}, freshQuad(${inFresh} + ${quad}), ${key} == uniforms.keys - 1)`];
  }

  /** Declares `loadFresh`. A norm's factor is one for a whole head, so it can follow the gain and the rotation, and delay no load. */
  private freshCode(): string {
    const [{headSize}, {appends, normalized, rotation}] = [this.attention, this.token];
    const loaderOf = (part: FreshPart): string => normalized.includes(part) ? `gained${part}` : `load${part}`;
    const load = (part: FreshPart): string => {
      const first = `${part === 'Q' ? 'row' : 'cacheBatch'} * ${this.sizeOf(part)}`;
      const position = rotation && positionIndex(rotation, 'batch / uniforms.turnedHeads', 'uniforms.sequences');
      const element = !this.turnedParts.includes(part) ? `${loaderOf(part)}(${first} + at)` :
          `turned${part}(${first}, at, clamp(loadPositionsOf${part}(${position}), 0, uniforms.lastAngles))`;
      const square = `let raw = load${part}(${first} + at); squares[${PARTS.indexOf(part)}] += raw * raw;`;
      return `{ ${this.freshAt(part)} = ${element}; ${normalized.includes(part) ? square : ''} }`;
    };
    return `${[
      ...normalized.map(part => `fn gained${part}(index: i32) -> f32 { return load${part}(index) * loadGainOf${part}(index); }`),
      ...this.turnedParts.map(part => rotationCode(part, rotation as Rotation, loaderOf(part))),
    ].join('\n')}
fn loadFresh(row: i32, batch: i32, local: i32) {
  let cacheBatch = batch / uniforms.group;
  var squares = vec4(0.0);
  ${this.eachElement(appends ? PARTS : ['Q'], load)}
  ${headSize % 4 === 0 ? '' : `if (local < ${4 - headSize % 4}) { fresh[${headSize} + local] = 0.0; }`}
  ${normalized.length === 0 ? '' : this.normCode()}
}`;
  }

  private sizeOf(part: FreshPart): number {
    return part === 'V' ? this.attention.valueSize : this.attention.headSize;
  }

  private freshAt(part: FreshPart): string {
    return `fresh[${PARTS.indexOf(part) * this.attention.headSize} + at]`;
  }

  /** The threads share the elements of each part, which `body` knows as `at`. Parts of one size share a branch, and so load together. */
  private eachElement(parts: readonly FreshPart[], body: (part: FreshPart) => string): string {
    return [...new Set(parts.map(part => this.sizeOf(part)))].map(size => unroll(ceilDiv(size, THREADS), i =>
      `if (local < ${size - i * THREADS}) {
    let at = local + ${i * THREADS};
    ${parts.filter(part => this.sizeOf(part) === size).map(body).join('\n    ')}
  }`, ' ')).join(' ');
  }

  /** Adds up the threads' `squares`, and scales the elements that each has loaded. */
  private normCode(): string {
    const {normalized} = this.token;
    const loaders = Math.min(Math.max(...normalized.map(part => this.sizeOf(part))), THREADS);
    return `sums[local] = squares;
  workgroupBarrier();
  if (local < 16) {
    for (var i = 16; i < ${loaders}; i += 16) { squares += sums[local + i]; }
    sums[local] = squares;
  }
  workgroupBarrier();
  var ofHeads = vec4(0.0);
  for (var i = 0; i < 16; i++) { ofHeads += sums[i]; }
  ${this.eachElement(normalized, part =>
      `${this.freshAt(part)} *= inverseSqrt(ofHeads[${PARTS.indexOf(part)}] / ${this.sizeOf(part)}.0 + loadEpsilonOf${part}(0));`)}`;
  }

  /** Declares `append`. Both sizes of a head are multiples of four. */
  private appendCode(): string {
    const {headSize, valueSize} = this.attention;
    const [headQuads, valueQuads] = [headSize / 4, valueSize / 4];
    return `fn append(row: i32, local: i32) {
  if (local < ${headQuads}) { storeKeyCache4(row * ${headSize} + local * 4, freshQuad(${headQuads} + local)); }
  if (local < ${valueQuads}) { storeValueCache4(row * ${valueSize} + local * 4, freshQuad(${2 * headQuads} + local)); }
}`;
  }
}
