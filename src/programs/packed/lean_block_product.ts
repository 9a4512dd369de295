/**
 * The product of rounded rows for GPUs with few registers. Rows and columns are turned as they are staged, so that a quad has one word of
 * four of them, and a thread needs the operands of only one word at a time. `threadRows` is a multiple of four, and `columnQuads` is one.
 */
import {rolled, together} from '../../wgsl/loops';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin} from '../program';
import {BlockProductProgram, tileOf} from './block_product';
import {sumName} from './block_results';
import {ROUNDED_BLOCK, WORDS_PER_BLOCK} from './rounded_rows';
import {idOf} from './unpack';

const WORDS = ROUNDED_BLOCK / 4;
/** A staged block has a line of quads for each of its words, and then two for the bits of its factors. */
const LINES = WORDS + 2;

export class LeanBlockProductProgram extends BlockProductProgram {
  override getUniforms(): Uniforms {
    // As a constant, `tileBlocks` would let a compiler unroll its loops.
    return {...super.getUniforms(), tileBlocks: int(this.config.tileBlocks)};
  }

  override getUserCode(): string {
    return codeOfTwin(new LeanBlockProductProgram({...this.product, rows: 0}, this.config));
  }

  override writeCode(): string {
    const {rowThreads, columnThreads, threadRows, tileBlocks} = this.config;
    const [tileRows, tileColumns] = tileOf(this.config);
    const [rowQuads, pitch] = [tileRows / 4, (tileRows + tileColumns) / 4];
    const eachRow = (code: (row: number) => string): string => unroll(threadRows, code, '\n      ');
    const read = (name: string, line: string, type: string): string => {
      const at = (quad: string): string => `bitcast<vec4<${type}>>(tile[(part * ${LINES}u + ${line}) * ${pitch}u + ${quad}])`;
      return `let ${name}B = ${at(`${rowQuads}u + x`)};
      ${unroll(threadRows / 4, i => `let ${name}A${i} = ${at(`y + ${i * rowThreads}u`)};`, ' ')}`;
    };
    const ofRow = (name: string, row: number): string => `${name}A${row >> 2}[${row & 3}]`;
    const eachBlock = (body: string): string => `for (var turn = 0; turn < min(uniforms.tileBlocks, end - first); turn++) {
      let part = u32(turn) % ${tileBlocks}u;
      ${body}
    }`;
    return `${this.declarations(tileBlocks * LINES * pitch)}
${this.loaderCode()}
fn main(group: vec3<i32>, local: i32) {
  let x = u32(local) % ${columnThreads}u;
  let y = u32(local) / ${columnThreads}u % ${rowThreads}u;
  let start = group.z * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, uniforms.blocks);
  let firstRow = group.x * ${tileRows};
  let firstColumn = group.y * ${this.columnsOfWeight};
  ${eachRow(row => `var ${sumName(row, 0)}: vec4<f32>;`)}
  for (var first = start; first < end; first += ${tileBlocks}) {
    // The addend is zero. It keeps a compiler from holding every address in a register from the first tile on.
    let lane = u32(local) + (u32(first) >> 31u);
    workgroupBarrier();
    ${this.stageCode(rowQuads, pitch)}
    workgroupBarrier();
    ${eachBlock(`${eachRow(row => `var dots${row} = vec4(0);`)}
      ${rolled('word', WORDS, `${read('bytes', 'word', 'u32')}
      ${eachRow(row => `dots${row} += vec4(${unroll(4, j => `dot4I8Packed(${ofRow('bytes', row)}, bytesB[${j}])`, ', ')});`)}`)}
      ${read('scale', `${WORDS}u`, 'f32')}
      ${eachRow(row => `${sumName(row, 0)} += scaleB * (${ofRow('scale', row)} * vec4<f32>(dots${row}));`)}`)}
    // The zero point's share has a loop of its own, as no registers are left for it beside the dots.
    ${eachBlock(`${read('shift', `${WORDS + 1}u`, 'f32')}
      ${eachRow(row => `${sumName(row, 0)} += ${ofRow('shift', row)} * shiftB;`)}`)}
  }
  ${this.resultCode((y, row) => `(${y} + ${row} / 4 * ${rowThreads}) * 4 + ${row} % 4`)}
}`;
  }

  /** For a block of a line of the tile: a half of its words, and its factors. Past an edge they give the last again. */
  private loaderCode(): string {
    const [{format}] = this.product.weights;
    const bytes = (weight: number): string => format === 'uint4' ? `let codes = bitcast<vec4<u32>>(loadWords${idOf(weight)}4(at >> 3u));
  return (select(codes.xxyy, codes.zzww, half == 1) >> vec4(0u, 4u, 0u, 4u)) & vec4(0x0f0f0f0fu);` :
        `return bitcast<vec4<u32>>(loadWords${idOf(weight)}4((at >> 2u) + half * 4)) ^ vec4(0x80808080u);`;
    const factors = (weight: number): string =>
        `return bitcast<vec2<u32>>(quadOfScales${idOf(weight)}(at).x * vec2(1, ${this.offsetAt('at', weight)}));`;
    return `fn bytesOfRow(firstRow: i32, line: u32, block: i32, half: i32) -> vec4<u32> {
  let row = min(firstRow + i32(line), uniforms.rows - 1);
  return bitcast<vec4<u32>>(loadA4((row * uniforms.blocks + block) * ${WORDS_PER_BLOCK} + half * 4));
}
fn factorsOfRow(firstRow: i32, line: u32, block: i32) -> vec2<u32> { return bytesOfRow(firstRow, line, block, 2).xy; }
fn bytesOfColumn(firstColumn: i32, line: u32, block: i32, half: i32) -> vec4<u32> {
  ${this.inWeightOf('line', bytes)}
}
fn factorsOfColumn(firstColumn: i32, line: u32, block: i32) -> vec2<u32> {
  ${this.inWeightOf('line', factors)}
}`;
  }

  /** An item is a half of the words, or the factors, of one block of four rows or columns. Each kind goes to the next threads. */
  private stageCode(rowQuads: number, pitch: number): string {
    const {tileBlocks} = this.config;
    const sides = [['Row', 0, rowQuads], ['Column', rowQuads, pitch - rowQuads]] as const;
    let firstThread = 0;
    return [true, false].flatMap(isBytes => sides.map(([side, firstQuad, quads]) => {
      const halves = isBytes ? 2 : 1;
      const load = (j: number): string =>
          `${isBytes ? 'bytes' : 'factors'}Of${side}(first${side}, quad * 4u + ${j}u, block${isBytes ? ', i32(half)' : ''})`;
      const body = `let half = item % ${halves}u;
      let part = item / ${halves}u % ${tileBlocks}u; let quad = item / ${halves * tileBlocks}u;
      let block = min(first + i32(part), uniforms.blocks - 1);
      ${unroll(4, j => `let line${j} = ${load(j)};`, '\n      ')}
      let at = (part * ${LINES}u + ${isBytes ? 'half * 4u' : `${WORDS}u`}) * ${pitch}u + ${firstQuad}u + quad;
      ${unroll(isBytes ? 4 : 2, k => `tile[at + ${k * pitch}u] = vec4(${unroll(4, j => `line${j}[${k}]`, ', ')});`, '\n      ')}`;
      const code = together(quads * tileBlocks * halves, this.workgroupSize[0], body, firstThread);
      firstThread += quads * tileBlocks * halves;
      return code;
    })).join('\n    ');
  }
}
