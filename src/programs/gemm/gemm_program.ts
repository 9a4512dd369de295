/** What the variants of the GEMM share. */
import {FusingProgram, type LoadFusion} from '../program';
import {type GemmProblem, multiplyAdds} from './problem';

export interface SharedConfig {
  /** The depth is shared among this many workgroups, each writing a partial result. */
  readonly splits: number;
  readonly loadFusion: LoadFusion;
}

export abstract class GemmProgram<Config extends SharedConfig> extends FusingProgram {
  constructor(protected readonly problem: GemmProblem, protected readonly config: Config, readonly takesGate = false) {
    super();
  }

  get variableNames(): string[] {
    return ['a', 'b', ...this.problem.extraInputs ?? []];
  }

  get outputShape(): readonly number[] {
    return this.config.splits > 1 ? [this.config.splits, ...this.problem.outputShape] : this.problem.outputShape;
  }

  get work(): number {
    return multiplyAdds(this.problem);
  }

  override get loadFusion(): LoadFusion {
    return this.config.loadFusion;
  }
}
