/** How a product of rounded rows ends, whichever program sums it: it stores its floats, or finishes them and rounds them for the next. */
import {switchCode, together} from '../../wgsl/loops';
import {unroll} from '../../wgsl/syntax';
import {BLOCK_PITCH, QUADS_PER_BLOCK, ROUNDED_BLOCK, roundingBesideSums, WORDS_PER_BLOCK} from './rounded_rows';

/** Where the sums of a tile are. The quad `q` of the thread at `x` is the tile's quad `x + q * columnThreads`. */
export interface TileSums {
  readonly rowThreads: number;
  readonly columnThreads: number;
  readonly threadRows: number;
  readonly columnQuads: number;
  /** WGSL for the row in the tile, from two i32: a thread's `y`, and one of its own rows. */
  rowOf(y: string, row: string): string;
}

export const sumName = (row: number, quad: number): string => `sum${row}_${quad}`;

/** `uniforms.rounds` is the number of a thread's quads. */
export function storedResultCode({columnThreads, threadRows, columnQuads, rowOf}: TileSums): string {
  return `for (var round = 0; round < uniforms.rounds; round++) {
    var value = vec4<f32>();
    ${switchCode('round', threadRows * columnQuads, i => `value = ${sumName(Math.floor(i / columnQuads), i % columnQuads)};`)}
    storeQuad(0, group.z, firstRow + ${rowOf('i32(y)', `round / ${columnQuads}`)},
        firstColumn + (i32(x) + round % ${columnQuads} * ${columnThreads}) * 4, value);
  }`;
}

/** How much of the shared `tile` a rounded result needs. */
export function stagedQuadsOf({rowThreads, columnThreads, columnQuads}: Omit<TileSums, 'rowOf'>): number {
  return rowThreads * columnThreads * columnQuads / QUADS_PER_BLOCK * BLOCK_PITCH;
}

/**
 * A thread rounds a whole block, so the sums pass through the shared `tile`, one row of each thread at a time. Each of the `products` has
 * an equal part of the tile's columns. `uniforms.rounds` is the number of a thread's rows.
 */
export function roundedResultCode(sums: TileSums, products: number, splitsOctets: boolean): string {
  const {rowThreads, columnThreads, threadRows, columnQuads, rowOf} = sums;
  const [threads, tileQuads] = [rowThreads * columnThreads, columnThreads * columnQuads];
  const [quads, blocks] = [tileQuads / products, tileQuads / products / QUADS_PER_BLOCK];
  const pitch = tileQuads / QUADS_PER_BLOCK * BLOCK_PITCH;
  const staged = (row: string, quad: string): string => `tile[${row} * ${pitch}u + (${quad}) + (${quad}) / ${QUADS_PER_BLOCK}u]`;
  const stage = (row: number): string => unroll(columnQuads, quad =>
      `${staged('y', `x + ${quad * columnThreads}u`)} = bitcast<vec4<u32>>(${sumName(row, quad)});`, ' ');
  const finish = `let line = item / ${quads}u; let quad = item % ${quads}u;
      ${unroll(products, i => `product${i} = bitcast<vec4<f32>>(${staged('line', `quad + ${i * quads}u`)});`, '\n      ')}
      let row = min(firstRow + ${rowOf('i32(line)', 'round')}, uniforms.rows - 1);
      let column = min(firstColumn + i32(quad) * 4, uniforms.columns - 4);
      ${staged('line', 'quad')} = bitcast<vec4<u32>>(loadFinished4(row * uniforms.columns + column));`;
  const load = (quad: number, factor: string): string => `bitcast<vec4<f32>>(tile[block${factor} + ${quad}u])`;
  return `for (var round = 0; round < uniforms.rounds; round++) {
    let lane = u32(local) * uniforms.one % ${threads}u;
    workgroupBarrier();
    ${switchCode('round', threadRows, stage)}
    workgroupBarrier();
    ${together(rowThreads * quads, threads, finish)}
    workgroupBarrier();
    let row = firstRow + ${rowOf(`i32(lane / ${blocks}u)`, 'round')};
    let column = firstColumn + i32(lane % ${blocks}u) * ${ROUNDED_BLOCK};
    if (lane < ${rowThreads * blocks}u && row < uniforms.rows && column < uniforms.columns) {
      let block = lane / ${blocks}u % ${rowThreads}u * ${pitch}u + lane % ${blocks}u * ${BLOCK_PITCH}u;
      let firstWord = (row * uniforms.columns + column) / ${ROUNDED_BLOCK} * ${WORDS_PER_BLOCK};
      ${roundingBesideSums(splitsOctets, load)}
    }
  }`;
}
