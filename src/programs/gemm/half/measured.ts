/**
 * The GEMM of mixed precision. Like that of float16 models it rounds its operands as it stages them, but their peaks are known beforehand.
 * So it sums once at any scale, and uses all of f16's range.
 */
import {int, type Uniforms} from '../../../wgsl/uniform_block';
import type {GemmProblem, SideName} from '../problem';
import {type HalfConfig, HalfGemmProgram} from './gemm';
import {accessorOctets, halvedOctets} from './octets';
import {peaksOf, TENSOR_SCALING} from './tensor_scales';
import type {HalfTile} from './tile';

/** An operand that a HalvingProgram has rounded already, and its size. */
export interface Halved {
  readonly name: SideName;
  readonly size: number;
}

/** Its inputs are the operands, their peaks, and the halves of those in `halved`. */
export class MeasuredGemmProgram extends HalfGemmProgram {
  constructor(problem: GemmProblem, config: HalfConfig, private readonly halved: readonly Halved[]) {
    super(problem, config);
  }

  get variableNames(): string[] {
    return ['a', 'b', 'peaks', ...this.halved.map(({name}) => `halves${name}`)];
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), ...Object.fromEntries(this.halved.map(({name, size}) => [`zeros${name}`, int(size)]))};
  }

  getUserCode(): string {
    const {layout: {a, b}, hasTail} = this;
    const isHalved = (tile: HalfTile): boolean => this.halved.some(({name}) => name === tile.name);
    const operands = [a, b].map(tile => (isHalved(tile) ? halvedOctets : accessorOctets)(tile, hasTail));
    const stage = (tile: HalfTile): string =>
      tile.stage(octet => isHalved(tile) ? octet : `scaledHalves(floatsOf${tile.name}(${octet}), peaks${tile.name})`);
    return this.codeAround([TENSOR_SCALING, ...operands].join('\n'), `let peaksA = ${peaksOf('A')};
  let peaksB = ${peaksOf('B')};
  ${this.sumTiles(stage)}
  ${this.storeSums('value = value * powerOfTwo(-exponentFor(peaksA)) * powerOfTwo(-exponentFor(peaksB));')}`);
  }
}
