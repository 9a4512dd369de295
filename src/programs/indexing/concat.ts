/** Joins inputs of shape [outer, length] along their second axis. */
import {vectorType, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {type LoadFusion, PerElementProgram} from '../program';

export class ConcatProgram extends PerElementProgram {
  constructor(outer: number, private readonly lengths: readonly number[], isRagged = false) {
    super([outer, lengths.reduce((a, b) => a + b)], !isRagged && lengths.every(length => length % 4 === 0) ? 4 : 1);
  }

  get variableNames(): string[] {
    return this.lengths.map((_, i) => `part${i}_`);
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getUniforms(): Uniforms {
    let start = 0;
    return Object.fromEntries(this.lengths.map((length, i) => [`span${i}`, int(start, start += length)]));
  }

  getElementCode(): string {
    const type = vectorType('Out', this.width);
    const last = this.lengths.length - 1;
    const parts = this.lengths.map((_, i) => {
      const span = `uniforms.span${i}`;
      const load = `return ${type}(loadPart${i}_${widthSuffix(this.width)}(at.x * (${span}.y - ${span}.x) + at.y - ${span}.x));`;
      return i === last ? load : `if (at.y < ${span}.y) { ${load} }`;
    });
    return `fn element(index: i32) -> ${type} {
  let at = divMod(index, uniforms.span${last}.y);
  ${parts.join('\n  ')}
}`;
  }
}
