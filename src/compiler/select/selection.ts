/** What a row of the table of meanings uses to say how its meaning is computed. */
import {product} from '../../arithmetic';
import type {DeviceProfile} from '../../device_profile';
import type {WebGPUProgram} from '../../programs/program';
import type {Chooser, Tunable} from '../../tuning/choices';
import type {ElementwiseName} from '../../wgsl/elementwise_ops';
import type {IndexMap} from '../../wgsl/index_map';
import type {DeviceDType} from '../../wgsl/syntax';
import {elementwiseOperation, type Operation, programOperation, type TensorType, viewOperation} from '../operation';

/** An input of the meaning, or a result on the way. The inputs are numbered first. */
export interface Intermediate extends TensorType {
  readonly index: number;
}

export interface Stage {
  readonly operation: Operation;
  readonly inputs: readonly number[];
  readonly size: number;
  readonly dtype: DeviceDType;
}

export class Selection {
  /** The last gives the meaning's result. */
  readonly stages: Stage[] = [];
  readonly inputs: readonly Intermediate[];
  /** The sizes that were passed to `changes`, in order. */
  readonly sizes: number[] = [];
  /** Whether any of them changes. */
  isGeneral = false;
  tunable: Tunable<unknown>|null = null;

  /** `earlier` was made for the same place in a graph of the same structure. */
  constructor(
      inputs: readonly TensorType[], readonly result: TensorType, readonly profile: DeviceProfile, private readonly chooser: Chooser,
      readonly earlier: Selection|null) {
    this.inputs = inputs.map(({shape, dtype}, index) => ({shape, dtype, index}));
  }

  run(program: WebGPUProgram, inputs = this.inputs, dtype = this.result.dtype): Intermediate {
    const operation = programOperation(program, inputs.map(input => input.shape));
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
    const operation = viewOperation(map);
    return this.add({operation, inputs: [source.index], size: operation.size, dtype: source.dtype}, [operation.size]);
  }

  /** Whether this size differs from call to call, as a text's length does. Such a size should not pick a shader of its own. */
  changes(size: number): boolean {
    const changes = (this.earlier?.sizes[this.sizes.length] ?? size) !== size;
    this.sizes.push(size);
    this.isGeneral ||= changes;
    return changes;
  }

  /** The variant that tuning found, if any. */
  tuned<Config>(tunable: Tunable<Config>): Config|null {
    this.tunable = tunable;
    return this.chooser.winnerFor(tunable);
  }

  private add(stage: Stage, shape: readonly number[]): Intermediate {
    return {shape, dtype: stage.dtype, index: this.inputs.length + this.stages.push(stage) - 1};
  }
}

/** Stands for every size near this one when a program is chosen. Classes are a factor of four apart, so there are few. */
export function sizeClassOf(size: number, least = 1): number {
  return Math.max(4 ** Math.round(Math.log2(size) / 2), least);
}
