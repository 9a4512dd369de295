/** The GEMM of float16 and quantized models. It reads its operands where they are, and rounds them to f16 as it stages them. */
import type {Uniforms} from '../../../wgsl/uniform_block';
import {type Unpacking, unpackingInputs, unpackingUniforms} from '../../packed/unpack';
import {codeOfTwin} from '../../program';
import {type GemmProblem, ProblemForm} from '../problem';
import {type HalfConfig, HalfGemmProgram} from './gemm';
import {LineScales, USUAL_EXPONENT} from './line_scales';
import {accessorOctets, isPlainHalves, weightOctets} from './octets';

/** With `weight`, the inputs after A are the words, scales and zero points of B. */
export class InPlaceGemmProgram extends HalfGemmProgram {
  constructor(problem: GemmProblem, config: HalfConfig, private readonly weight: Unpacking|null) {
    super(problem, config);
  }

  get variableNames(): string[] {
    return ['a', ...this.weight === null ? ['b'] : unpackingInputs(this.weight), ...this.problem.extraInputs ?? []];
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), ...this.weight && unpackingUniforms(this.weight)};
  }

  getUserCode(): string {
    return codeOfTwin(new InPlaceGemmProgram(new ProblemForm(this.problem, this.config.tileDepth), this.config, this.weight));
  }

  writeCode(): string {
    const {weight, hasTail, config: {tileDepth}, layout: {a, b, rows, columns, threads}} = this;
    const [ofA, ofB] = [new LineScales(a, 0), new LineScales(b, rows)];
    const scalesB = !isPlainHalves(weight);
    const scaled = scalesB ? [ofA, ofB] : [ofA];
    const operands = `${accessorOctets(a, hasTail)}
${weight === null ? accessorOctets(b, hasTail) : weightOctets(weight, hasTail)}
${LineScales.declarations(rows + columns)}
${unscalingCode(scalesB)}`;
    const stageB = scalesB ? ofB.stage() : b.stage(octet => `bitcast<vec4<u32>>(${octet}.words)`);
    // Halves need no scale, so only the checks of a second attempt want their peaks.
    const measureB = `${ofB.setUp()}
      for (var k = start; k < end; k += ${tileDepth}) { ${b.fetch('k')} ${ofB.stage()} }
      ${ofB.handIn()}`;
    const unscale = `if (isRescaled) {
        for (var j = 0; j < 4; j++) {
          let sum = unscaled(value[j], atomicLoad(&peaks[row - firstRow]), atomicLoad(&peaks[${rows} + column - firstColumn + j]));
          let isThis = vec4(0, 1, 2, 3) == vec4(j);
          value = select(value, vec4(sum.value), isThis);
          isSpoilt = select(isSpoilt, vec4(sum.isSpoilt), isThis);
        }
      } else {
        value *= ${2 ** (-USUAL_EXPONENT * scaled.length)};
      }`;
    return this.codeAround(operands, `for (var isRescaled = false; ; isRescaled = true) {
  ${scaled.map(scales => scales.setUp()).join('\n  ')}
  ${this.sumTiles(tile => tile.name === 'A' ? ofA.stage() : stageB)}
  if (!isRescaled) {
    ${scaled.map(scales => scales.handIn()).join('\n    ')}
    workgroupBarrier();
    for (var line = lane; line < ${rows + columns}u; line += ${threads}u) {
      if (!isUsual(atomicLoad(&peaks[line]))) { atomicStore(&hasUnusualLine, 1u); }
    }
    if (workgroupUniformLoad(&hasUnusualLine) != 0u) {
      ${scalesB ? '' : measureB}
      continue;
    }
  }
  ${this.storeSums(unscale)}
  break;
  }`);
  }
}

/**
 * Declares `unscaled`, for a sum of a second attempt. Scaling a line down loses its smallest elements, so a sum that those could have made
 * is spoilt, as is one of a line with an infinity. A line with a NaN needs no second look.
 */
function unscalingCode(scalesB: boolean): string {
  return `struct Unscaled { value: f32, isSpoilt: bool }
fn unscaled(sum: f32, ofRow: u32, ofColumn: u32) -> Unscaled {
  let peak = max(ofRow, ofColumn);
  if (peak >= INFINITE_PEAK) { return Unscaled(nan(), peak == INFINITE_PEAK); }
  let exponents = vec2(exponentFor(ofRow), ${scalesB ? 'exponentFor(ofColumn)' : '0'});
  let scaledPeaks = bitcast<vec2<f32>>(vec2(ofRow, ofColumn)) * vec2(powerOfTwo(exponents.x), powerOfTwo(exponents.y));
  let isLowered = (exponents < vec2(${USUAL_EXPONENT})) & vec2(true, ${scalesB});
  let isFaint = any(isLowered & (vec2(abs(sum)) < scaledPeaks.yx * 0x1p-12f));
  let exponent = -exponents.x - exponents.y;
  return Unscaled(sum * powerOfTwo(exponent >> 1u) * powerOfTwo(exponent - (exponent >> 1u)), isFaint);
}`;
}
