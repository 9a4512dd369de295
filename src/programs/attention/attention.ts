/**
 * What the attention programs share. They compute softmax(logits) x V, where the logits are Q x K transposed after some
 * elementwise steps, and never store the logits.
 */
import {ceilDiv, range, roundUp} from '../../arithmetic';
import type {ScalarFunction} from '../../wgsl/expression';
import {unroll, type Width, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniform, type Uniforms} from '../../wgsl/uniform_block';
import type {Roundable} from '../gemm/problem';
import {ROUNDED_BLOCK, type RoundedRows, WORDS_PER_BLOCK} from '../packed/rounded_rows';
import {FusingProgram, type Triple} from '../program';
import type {Rotation} from './rotary';

/** A tile of longer heads would not fit the shared memory that every device has. */
export const LARGEST_DECODER_HEAD = 512;

/** In place of the number of an extra input: the result of the step before. */
export const SCORE = -1;

/** One elementwise op between the product and the softmax, such as a scale or a mask. */
export interface LogitStep {
  readonly fn: ScalarFunction;
  /** SCORE, or the number of an extra input, which has a value for each logit. */
  readonly args: readonly number[];
}

/** The queries are the last tokens of a sequence, and each sees the keys up to its own. A batch is one head of one sequence. */
export interface Causality {
  /** A query sees at most so many keys. */
  readonly window: number;
  /** Set where sequences differ in length: the heads of each. An input then has the index of each sequence's last key. */
  readonly heads: number|null;
  /** Every query sees all the keys of its sequence, also those after its own. */
  readonly seesAhead?: boolean;
}

/** The query, the new key or the new value. */
export const PARTS = ['Q', 'K', 'V'] as const;
export type FreshPart = typeof PARTS[number];

/** What comes before a token's attention, and is done in its dispatch. */
export interface TokenWork {
  /** The last key and value are new. The inputs K and V are only those, and the program writes them into the two caches. */
  readonly appends: boolean;
  /** The parts whose heads it first divides by their root mean square. Each has an input of gains, and one for its epsilon. */
  readonly normalized: readonly FreshPart[];
  /** Set where it then turns the query and any new key. Each sequence has `heads` batches. */
  readonly rotation: Rotation&{readonly heads: number, readonly tableRows: number}|null;
}

/** The rows that give zeros in place of their softmax. */
export interface ZeroedRows {
  /** Those whose softmax is NaN, for whatever reason. */
  readonly zeroesNaN?: boolean;
  /** Those in which every logit is -Infinity or the least float. A NaN still shows. */
  readonly zeroesMasked?: boolean;
}

/** Where the rows of Q, K or V lie in their input, counted in rows. Its batches are the `heads` of one sequence after another. */
export interface RowLayout {
  readonly first: number;
  readonly heads: number;
  readonly sequenceStep: number;
  readonly headStep: number;
  readonly rowStep: number;
}

/** Q is [batches, queries, headSize], K is [batches, keys, headSize] and V is [batches, keys, valueSize]. */
export interface Attention extends ZeroedRows, Roundable {
  readonly batches: number;
  readonly queries: number;
  readonly keys: number;
  readonly headSize: number;
  readonly valueSize: number;
  /** Whether all batches use the one K, or the one V. */
  readonly sharesKeys: boolean;
  readonly sharesValues: boolean;
  /** So many batches in a row use one K and V. */
  readonly group?: number;
  /** Set where K and V are caches, which have this many rows for each batch. */
  readonly capacity?: number;
  /** For each of PARTS, where any is read out of a larger value or in another order. */
  readonly layouts?: readonly RowLayout[];
  /** Set where the result is [sequences, queries, so many heads, valueSize]. */
  readonly joinedHeads?: number;
  /** Set where the result is rounded to bytes, as by a RoundedRowsProgram. A head is then a whole number of blocks. */
  readonly rounding?: Pick<RoundedRows, 'splitsOctets'>;
  readonly token?: TokenWork;
  /** Set where each of so many heads has a sink: the logit of one more key, whose value is zero. An input then has them. */
  readonly sinks?: number;
  readonly steps: readonly LogitStep[];
  readonly extraInputs: number;
  readonly causality?: Causality;
  /** Whether to look for tiles of keys that a mask hides. Each step must then only rise, or only fall, with the score. */
  readonly skipsMasked?: boolean;
}

/** The most keys that so many queries in a row see together. */
export function keysInReach({keys, causality}: Attention, queries: number): number {
  return Math.min(keys, (causality?.window ?? keys) + queries - 1);
}

/** A split of the keys leaves, for each query, its weighted sum of values, and then a quad with its largest logit and total weight. */
export function partialSize(valueSize: number): number {
  return roundUp(valueSize, 4) + 4;
}

/**
 * Maxima start from the least float, and leave out what is not finite, so that no finite input meets an infinity. As in a
 * plain softmax, -Infinity weighs nothing, and NaN or Infinity makes its whole row NaN.
 */
export const WEIGHTS = `const LEAST = -0x1.fffffep+127f;
fn finiteOf(logit: f32) -> f32 { return select(LEAST, logit, isFinite(logit)); }
// Halves cannot overflow when they are subtracted.
fn decay(lower: f32, largest: f32) -> f32 { return exp2(max(lower * 0.5 - largest * 0.5, -64.0) * 2.88539008); }
fn weightOf(logit: f32, largest: f32) -> f32 {
  return select(select(nan(), 0.0, bitcast<u32>(logit) == 0xff800000u), decay(finiteOf(logit), largest), isFinite(logit));
}
fn share(total: f32) -> f32 { return select(1.0 / total, nan(), magnitudeBits(total) == 0u); }`;

export abstract class AttentionProgram extends FusingProgram {
  /** Each of `splits` workgroups takes a share of the keys. With more than one, a MergeSplitsProgram must follow. */
  constructor(protected readonly attention: Attention, readonly splits: number) {
    super();
  }

  get variableNames(): string[] {
    const {extraInputs, causality, sinks} = this.attention;
    return ['q', 'k', 'v', ...range(extraInputs).map(i => `extra${i}_`), ...causality?.heads ? ['lasts'] : [], ...sinks ? ['sinks'] : []];
  }

  /** A mask is loaded once for each logit, and computing it beforehand would take as much memory as the logits. */
  get firstStreamedInput(): number {
    return 3;
  }

  /** Whether it does the `rounding` that is asked for. Otherwise it stores floats. */
  get roundsResult(): boolean {
    return false;
  }

  get outputShape(): number[] {
    const {batches, queries, valueSize} = this.attention;
    if (this.roundsResult) return [batches, queries, valueSize / ROUNDED_BLOCK * WORDS_PER_BLOCK];
    return this.splits > 1 ? [batches * queries, this.splits, partialSize(valueSize)] : [batches, queries, valueSize];
  }

  get work(): number {
    const {batches, queries, headSize, valueSize} = this.attention;
    return batches * queries * keysInReach(this.attention, 1) * (headSize + valueSize);
  }

  /** Under a causal mask the tiles of queries come last in the grid, so that the longest of every head can start first. */
  protected gridOf(tileQueries: number, parts: number): Triple {
    const {queries, batches, causality} = this.attention;
    const tiles = ceilDiv(queries, tileQueries);
    return causality ? [batches, parts, tiles] : [tiles, parts, batches];
  }

  /** For the twin that writes its code. */
  protected get withoutSizes(): Attention {
    const {attention} = this;
    return {...attention, batches: 0, queries: 0, keys: 0, capacity: 0, ...attention.layouts && {layouts: []}};
  }

  getUniforms(): Uniforms {
    const {queries, keys, sharesKeys, sharesValues, group = 1, capacity = keys, causality, layouts, joinedHeads} = this.attention;
    return {
      queries: int(queries), keys: int(keys), splits: int(this.splits), group: int(group),
      ...layouts ? layoutUniforms(layouts) : {batchRows: int(sharesKeys ? 0 : capacity, sharesValues ? 0 : capacity)},
      ...joinedHeads && {joinedHeads: int(joinedHeads)},
      ...causality && {heads: int(causality.heads ?? 1), window: int(causality.window)},
    };
  }

  /** For a workgroup with so many queries. Its splits share the keys from the first quad that it sees, in whole tiles. */
  protected splitUniforms(queries: number, tileKeys: number): Uniforms {
    return {keysPerSplit: int(roundUp(keysInReach(this.attention, queries + 3) / this.splits, tileKeys))};
  }

  /**
   * Declares `logitOf`, from a product and its index, at this width; `firstRowsOf` a batch in Q, K and V; `keysSeenBy` a query, as a first
   * and an end; `storeSums` and `storeTotal`; and the functions of WEIGHTS.
   */
  protected sharedCode(width: Width): string {
    return `${WEIGHTS}
${this.logitCode(width)}
${this.keysCode()}
${this.storeCode()}`;
  }

  /** Where a batch's query or key is in the input of that part. `firstRows` must be in scope. */
  protected rowIn(part: FreshPart, own: string): string {
    const lane = 'xyz'[PARTS.indexOf(part)];
    return `firstRows.${lane} + (${own})${this.attention.layouts ? ` * uniforms.rowStep.${lane}` : ''}`;
  }

  private keysCode(): string {
    const {causality, group, layouts} = this.attention;
    const total = causality?.heads ? 'clamp(loadLasts(batch / uniforms.heads), 0, uniforms.keys - 1) + 1' : 'uniforms.keys';
    return `fn firstRowsOf(batch: i32) -> vec3<i32> {
  let ofKeys = ${group ? 'batch / uniforms.group' : 'batch'};
  ${layouts ? FIRST_ROWS_IN_LAYOUTS : 'return vec3(batch * uniforms.queries, ofKeys * uniforms.batchRows);'}
}
fn keysSeenBy(batch: i32, query: i32) -> vec2<i32> {
  ${causality ? `let total = ${total};
  let end = ${causality.seesAhead ? 'total' : 'min(max(total - uniforms.queries, 0) + query + 1, total)'};
  return vec2(max(end - uniforms.window, 0), end);` : 'return vec2(0, uniforms.keys);'}
}`;
  }

  private logitCode(width: Width): string {
    const {steps, extraInputs} = this.attention;
    const type = width === 4 ? 'vec4<f32>' : 'f32';
    const lane = (name: string, j: number): string => width === 4 ? `${name}[${j}]` : name;
    const functions = steps.map(({fn}, i) =>
      `fn logitStep${i}(${fn.parameters.map((parameter, j) => `${'abc'[j]}: ${parameter}`).join(', ')}) -> f32 { ${fn.body} }`);
    const logit = (j: number): string => steps.reduce((score, {fn, args}, i) => {
      const values = args.map((arg, k) => `${fn.parameters[k]}(${arg === SCORE ? score : lane(`extra${arg}`, j)})`);
      return `logitStep${i}(${values.join(', ')})`;
    }, lane('score', j));
    return `${functions.join('\n')}
fn logitOf(score: ${type}, index: i32) -> ${type} {
  ${unroll(extraInputs, i => `let extra${i} = loadExtra${i}_${widthSuffix(width)}(index);`, '\n  ')}
  return ${type}(${unroll(width, logit, ', ')});
}`;
  }

  /** A program that rounds its result stores it by itself, from `resultOf` each quad of sums and `placeOfRow`. */
  private storeCode(): string {
    const {valueSize, sinks, joinedHeads} = this.attention;
    const partial = `(placeOfRow(row) * uniforms.splits + split) * ${partialSize(valueSize)}`;
    const write = valueSize % 4 === 0 ? 'store4(index, result);' :
        `for (var j = 0; j < 4; j++) { if (quad * 4 + j < ${valueSize}) { store(index + j, result[j]); } }`;
    const [storeSums, storeTotal] = this.splits > 1 ? [
      `store4(${partial} + quad * 4, sums * withSink(row, split, largest, total).z);`,
      `store4(${partial} + ${roundUp(valueSize, 4)}, vec4(withSink(row, split, largest, total).xy, 0, 0));`,
    ] : [`let index = placeOfRow(row) * ${valueSize} + quad * 4;
  let result = resultOf(row, sums, largest, total);
  ${write}`, ''];
    return `fn placeOfRow(row: i32) -> i32 { ${joinedHeads ? JOINED_ROW : 'return row;'} }
// The largest logit, the total weight, and the factor for the sums.
fn withSink(row: i32, split: i32, largest: f32, total: f32) -> vec3<f32> { ${sinks ? sinkCode(sinks) : 'return vec3(largest, total, 1);'} }
fn resultOf(row: i32, sums: vec4<f32>, largestOfKeys: f32, total: f32) -> vec4<f32> {
  let joined = withSink(row, 0, largestOfKeys, total);
  let largest = joined.x;
  return ${normalized('sums * joined.z', 'joined.y', this.attention)};
}
${this.roundsResult ? '' : `fn storeSums(row: i32, split: i32, quad: i32, sums: vec4<f32>, largest: f32, total: f32) {
  ${storeSums}
}
fn storeTotal(row: i32, split: i32, largest: f32, total: f32) { ${storeTotal} }`}`;
  }
}

function layoutUniforms(layouts: readonly RowLayout[]): Uniforms {
  const ofParts = (field: keyof RowLayout): Uniform => int(...layouts.map(layout => layout[field]));
  return {
    firstRow: ofParts('first'), partHeads: ofParts('heads'), sequenceStep: ofParts('sequenceStep'), headStep: ofParts('headStep'),
    rowStep: ofParts('rowStep'),
  };
}

const FIRST_ROWS_IN_LAYOUTS = `let batches = vec3(batch, ofKeys, ofKeys);
  let sequences = vec3<i32>(vec3<u32>(batches) / vec3<u32>(uniforms.partHeads));
  return uniforms.firstRow + sequences * uniforms.sequenceStep + (batches - sequences * uniforms.partHeads) * uniforms.headStep;`;

const JOINED_ROW = `let query = divMod(row, uniforms.queries);
  let head = divMod(query.x, uniforms.joinedHeads);
  return (head.x * uniforms.queries + query.y) * uniforms.joinedHeads + head.y;`;

/** The sink joins a row's first split as that is stored, so no program's loop knows of it. */
function sinkCode(heads: number): string {
  return `if (split > 0) { return vec3(largest, total, 1); }
  let sink = loadSinks(row / uniforms.queries % ${heads});
  let peak = max(largest, finiteOf(sink));
  return vec3(peak, total * decay(largest, peak) + weightOf(sink, peak), decay(largest, peak));`;
}

/** `largest` must be in scope, as the largest finite logit of the row. */
export function normalized(sums: string, total: string, {zeroesNaN, zeroesMasked}: ZeroedRows): string {
  const weighted = `${sums} * share(${total})`;
  const result = zeroesMasked ? `select(${weighted}, vec4(0.0), largest == LEAST && !isNan(${total}))` : weighted;
  return zeroesNaN ? `select(${result}, vec4(0.0), isNan(${total}) || magnitudeBits(${total}) == 0u)` : result;
}

/** Declares `quadOfNAME`, which gives four elements of a row, and zeros past its end. */
export function quadLoader(name: string, length: number): string {
  const element = (j: number): string => `select(0.0, load${name}(row * ${length} + min(at + ${j}, ${length - 1})), at + ${j} < ${length})`;
  const quad = length % 4 !== 0 ? `vec4(${unroll(4, element, ', ')})` :
                                  `select(vec4(0.0), load${name}4(row * ${length} + min(at, ${length - 4})), at < ${length})`;
  return `fn quadOf${name}(row: i32, quad: i32) -> vec4<f32> {\n  let at = quad * 4;\n  return ${quad};\n}`;
}

export type Fetched = [fetch: string, quad: string];

/** `quadOfNAME` in two steps: an assignment that starts the load into `variable`, and then the quad. */
export function fetchedQuad(name: string, length: number, variable: string, row: string, quad: string): Fetched {
  if (length % 4 !== 0) return [`${variable} = quadOf${name}(${row}, ${quad});`, variable];
  return [
    `${variable} = fetch${name}4((${row}) * ${length} + min(${quad}, ${length / 4 - 1}) * 4);`,
    `select(vec4(0.0), open${name}4(${variable}), ${quad} < ${length / 4})`,
  ];
}

/** Starts the loads. With a keyword it also declares what they go into. */
export function fetching(loads: readonly Fetched[], keyword: 'let '|'var '|'' = ''): string {
  return loads.map(([fetch]) => keyword + fetch).join('\n      ');
}
