/** Steps that run as one, and replay as one while the shapes and the host values that they are given stay the same. */
import {clone, type Tensor} from '@tensorflow/tfjs-core';
import {accelerate} from '../../api';
import {Slots, type Step, type Wired} from '../slots';
import {type Routine, routineOf} from '../steps';
import {OnnxValue} from '../value';

/** Makes a value again, from the tensor that it has now, if it has one. */
type Form = (tensor: Tensor) => OnnxValue;

/** A replay passes a function on as it is, and would copy a list. */
type Results = [tensors: (Tensor|null)[], forms: () => Form[]];

/** Equal for two values of which an operator makes the same ops. */
export function keyOf({shape, dtype, host, order}: OnnxValue): string {
  return `${dtype}[${shape.join()}]${host === null ? order.join() : `=${host.map(each => Object.is(each, -0) ? '-0' : each).join()}`};`;
}

function formOf({shape, dtype, host, order}: OnnxValue): Form {
  if (host === null) return tensor => OnnxValue.of(tensor, order);
  const value = OnnxValue.onHost(host, shape, dtype);
  return () => value;
}

export class Stretch {
  readonly step: Step;
  private readonly routine: Routine;

  /** `wired` leaves out the constants. */
  constructor(steps: readonly Step[], wired: Wired, private readonly constants: readonly (OnnxValue|undefined)[]) {
    this.routine = routineOf(steps, wired);
    this.step = {...wired, label: 'a token', run: (...inputs: OnnxValue[]) => this.execute(inputs)};
    accelerate(this);
  }

  /** Tells `accelerate` to treat this like a model. */
  get [Symbol.for('tfjs-backend-webgpu-custom.OnnxModel')](): boolean {
    return true;
  }

  execute(inputs: readonly OnnxValue[]): OnnxValue[] {
    const run = ([tensors]: [(Tensor|null)[], string]): Results =>
        this.runSteps(inputs.map((input, i) => input.host === null ? OnnxValue.of(tensors[i] as Tensor, input.order) : input));
    const given = inputs.map(({host, stored}) => host === null ? stored : null);
    const [tensors, forms] = this.replayOr(run, run, [given, inputs.map(keyOf).join('')]);
    return forms().map((form, i) => form(tensors[i] as Tensor));
  }

  /** `accelerate` wraps this, as it does a model's. */
  replayOr<Inputs>(run: (inputs: Inputs) => Results, _runToRecord: (inputs: Inputs) => Results, inputs: Inputs): Results {
    return run(inputs);
  }

  /** `accelerate` wraps this too, to free the recordings. */
  dispose(): void {
    // It owns nothing else.
  }

  private runSteps(inputs: readonly OnnxValue[]): Results {
    const {routine} = this;
    const slots = new Slots(this.constants.slice());
    try {
      inputs.forEach((input, i) => {
        if (input.stored !== null) slots.borrow(input.stored);
        slots.set(routine.inputs[i], input);
      });
      routine.steps.forEach((step, i) => {
        slots.run(step as Step);
        for (const slot of routine.releases[i]) slots.clear(slot);
      });
      const results = slots.read(routine.outputs);
      const forms = results.map(formOf);
      return [results.map(({host, stored}) => host === null ? clone(stored as Tensor) : null), () => forms];
    } finally {
      slots.dispose();
    }
  }
}
