/** The GEMM of mixed precision, which reads f16 copies of its operands. */
import {unroll} from '../../../wgsl/syntax';
import {int, type Uniforms} from '../../../wgsl/uniform_block';
import type {GemmProblem} from '../problem';
import {elementCode, type HalfConfig, HalfGemmProgram} from './gemm';
import {trailerOf} from './packing';
import type {HalfTile} from './tile';

/** How many adjacent halves one load can move: an octet, a word, or a single one. */
type Run = 8|2|1;

/** An operand's size in elements, and how its copy can be loaded. */
export interface HalfOperand {
  readonly size: number;
  readonly run: Run;
}

/** Its inputs are the operands' f16 copies, then the operands. */
export class GemmOfCopiesProgram extends HalfGemmProgram {
  constructor(problem: GemmProblem, config: HalfConfig, private readonly a: HalfOperand, private readonly b: HalfOperand) {
    super(problem, config);
  }

  get variableNames(): string[] {
    return ['halfA', 'halfB', 'a', 'b'];
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), trailerA: int(trailerOf(this.a.size)), trailerB: int(trailerOf(this.b.size))};
  }

  getUserCode(): string {
    const {layout: {a, b}, hasTail} = this;
    const operands = [loaderCode(a, this.a.run, hasTail), loaderCode(b, this.b.run, hasTail), elementCode(a), elementCode(b)];
    return this.codeAround(operands.join('\n'), `${this.sumTiles(tile => tile.stage())}
  let unscales = vec2(unscaleA(), unscaleB());
  ${this.storeSums('value = value * unscales.x * unscales.y;')}`);
  }
}

function loaderCode({name, side, alongDepth}: HalfTile, run: Run, hasTail: boolean): string {
  const loads = 8 / run;
  const outers = `array<${side.padded ? 'vec4<i32>' : 'i32'}, ${alongDepth ? 1 : loads}>`;
  const extent = name === 'A' ? 'uniforms.rows' : 'uniforms.columns';
  // Past the edge, outer indices repeat one whose results are dropped, and depth indices load the trailer's zeros.
  const outer = (j: number): string => `outer${name}(batch, select(0, i + ${j * run}, i + ${j * run} < ${extent}))`;
  const index = (j: number): string => {
    const k = `k + ${alongDepth ? j * run : 0}`;
    const conditions = [...hasTail ? [`(${k} < end)`] : [], ...side.padded ? [`inside${name}(at${j})`] : []];
    const at = side.padded ? `at${j}.x` : `at${j}`;
    return `let at${j} = outers[${alongDepth ? 0 : j}] + depth${name}(batch, ${k});
  let index${j} = ${conditions.length === 0 ? at : `select(uniforms.trailer${name}, ${at}, ${conditions.join(' & ')})`};`;
  };
  const word = (j: number): string => `loadHalf${name}(index${j} >> 1u)`;
  const half = (j: number): string => `((${word(j)} >> (u32(index${j} & 1) * 16u)) & 0xffff)`;
  const octet = run === 8 ? `loadHalf${name}4(index0 >> 1u)` :
      `vec4(${unroll(4, j => run === 2 ? word(j) : `${half(j * 2)} | (${half(j * 2 + 1)} << 16u)`, ', ')})`;
  const lastWords = `uniforms.trailer${name} / 2 + 4`;
  return `alias Octet${name} = vec4<u32>;
fn places${name}(batch: i32, i: i32) -> ${outers} { return ${outers}(${unroll(alongDepth ? 1 : loads, outer, ', ')}); }
fn octet${name}(outers: ${outers}, batch: i32, k: i32, end: i32) -> vec4<u32> {
  ${unroll(loads, index, '\n  ')}
  return bitcast<vec4<u32>>(${octet});
}
fn unscale${name}() -> f32 { return bitcast<f32>(${run === 8 ? `loadHalf${name}4(${lastWords}).x` : `loadHalf${name}(${lastWords})`}); }`;
}
