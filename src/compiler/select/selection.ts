/** What a row of the table of meanings uses to say how its meaning is computed. */
import {product} from '../../arithmetic';
import type {DeviceProfile} from '../../device_profile';
import type {WebGPUProgram} from '../../programs/program';
import {now} from '../../symbolic/derived';
import type {Chooser, Tunable} from '../../tuning/choices';
import type {ElementwiseName} from '../../wgsl/elementwise_ops';
import {type IndexMap, universalMap} from '../../wgsl/index_map';
import type {DeviceDType} from '../../wgsl/syntax';
import {elementwiseOperation, type Primitive, programOperation, type TensorType, viewOperation} from '../primitive';

/** An input of the meaning, or a result on the way. The inputs are numbered first. */
export interface Intermediate extends TensorType {
  readonly index: number;
}

export interface Stage {
  readonly operation: Primitive;
  readonly inputs: readonly number[];
  readonly size: number;
  readonly dtype: DeviceDType;
}

/**
 * 'symbolic' is for sizes that are symbols. The last two are for a plan that should need no new shader: 'as earlier' has the variants that
 * other sizes had, and 'universal' takes every size for one that changes.
 */
export type Purpose = 'speed'|'symbolic'|'as earlier'|'universal';

export class Selection {
  /** The last gives the meaning's result. */
  readonly stages: Stage[] = [];
  readonly inputs: readonly Intermediate[];
  /** The sizes that were passed to `changes`, in order. */
  readonly sizes: number[] = [];
  /** Whether any of them changes. */
  isGeneral = false;
  tunable: Tunable<unknown>|null = null;
  /** The multiply-adds of its programs. */
  work = 0;
  readonly variants: unknown[] = [];
  /** Of those variants that can stand in at other sizes. */
  private readonly kinds: string[] = [];

  /**
   * `earlier` was made for the same place at other sizes, and so tells which sizes change. `settled` is given where a plan is only
   * bound to new sizes, and its variants are then taken as they are. For a plan that borrows, it has variants whose shaders are compiled.
   */
  constructor(
      inputs: readonly TensorType[], readonly result: TensorType, readonly profile: DeviceProfile, private readonly chooser: Chooser,
      private readonly purpose: Purpose, readonly earlier: Selection|null, private readonly settled: Selection|null = null) {
    this.inputs = inputs.map(({shape, dtype}, index) => ({shape, dtype, index}));
  }

  /** Whether its programs must serve every value of the sizes that change, and not only those of their class. */
  get isSymbolic(): boolean {
    return this.purpose === 'symbolic' || this.isUniversal;
  }

  /** Whether its programs only stand in, so that small shaders count for more than speed. */
  get isUniversal(): boolean {
    return this.purpose === 'universal';
  }

  private get borrows(): boolean {
    return this.purpose === 'as earlier' || this.isUniversal;
  }

  run(program: WebGPUProgram, inputs = this.inputs, dtype = this.result.dtype): Intermediate {
    const operation = programOperation(program, inputs.map(input => input.shape));
    this.work += program.work ?? 0;
    return this.add({operation, inputs: inputs.map(input => input.index), size: operation.size, dtype}, program.outputShape);
  }

  /** On float32 operands of one size. */
  apply(name: ElementwiseName, ...operands: Intermediate[]): Intermediate {
    const [{shape}] = operands;
    const operation = elementwiseOperation(name, operands.length, 'float32');
    const size = product(shape);
    return this.add({operation, inputs: operands.map(each => each.index), size, dtype: operation.fn.dtype}, shape);
  }

  view(source: Intermediate, map: IndexMap): Intermediate {
    const operation = viewOperation(this.isUniversal ? universalMap(map) : map);
    const size = now(operation.size);
    return this.add({operation, inputs: [source.index], size, dtype: source.dtype}, [size]);
  }

  /**
   * All that a row chooses by sizes, and that the text of a shader depends on, is chosen in here. The result must be right at any
   * value of the sizes that change, since a recording keeps it for them.
   */
  variant<Variant>(choose: () => Variant): Variant {
    const {settled} = this;
    const variant = settled === null || this.borrows ? choose() : settled.variants[this.variants.length] as Variant;
    this.variants.push(variant);
    return variant;
  }

  /** Inside `variant`: whether this size differs from call to call, as a prompt's length does. */
  changes(size: number): boolean {
    const changes = this.isUniversal || (this.earlier?.sizes[this.sizes.length] ?? size) !== size;
    this.sizes.push(size);
    this.isGeneral ||= changes;
    return changes;
  }

  /** Inside `variant`: whether a size that is mostly 1, as what follows a reduced axis is, can be taken to stay so. */
  staysOne(size: number): boolean {
    return (!this.changes(size) || this.isUniversal) && size === 1;
  }

  /** Inside `variant`: whether it changes, and is not a multiple of four each time. A shader must then not load it in quads. */
  isRagged(size: number): boolean {
    const earlier = this.earlier?.sizes[this.sizes.length] ?? size;
    return this.changes(size) && (this.isUniversal || size % 4 !== 0 || earlier % 4 !== 0);
  }

  /** Whether the plan is a trial of this tunable's variants, and so must not compute the meaning by another method. */
  isTrialOf(tunable: Tunable<unknown>): boolean {
    const {timedKey} = this.chooser;
    return timedKey !== undefined && timedKey === tunable.key();
  }

  /** Inside `variant`: the one that tuning found, if any. */
  tuned<Config>(tunable: Tunable<Config>): Config|null {
    this.tunable = tunable;
    return this.borrows ? null : this.chooser.winnerFor(tunable);
  }

  /**
   * Like `variant`, where one from other sizes can stand in until the best has compiled. It must be of the same `kind`, which has
   * all but those sizes that its being right depends on, and must pass `suits`.
   */
  anyVariant<Variant>(kind: string, choose: () => Variant, suits: (other: Variant, best: Variant) => boolean = () => true): Variant {
    const [standIn, place] = [this.borrows ? this.settled : null, this.variants.length];
    this.kinds[place] = kind;
    return this.variant(() => {
      const [best, other] = [choose(), standIn?.variants[place] as Variant];
      return standIn?.kinds[place] === kind && suits(other, best) ? other : best;
    });
  }

  private add(stage: Stage, shape: readonly number[]): Intermediate {
    return {shape, dtype: stage.dtype, index: this.inputs.length + this.stages.push(stage) - 1};
  }
}

/** Stands for every size near this one when a program is chosen. Classes are a factor of four apart, so there are few. */
export function sizeClassOf(size: number, least = 1): number {
  return Math.max(4 ** Math.round(Math.log2(size) / 2), least);
}
