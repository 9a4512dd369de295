/**
 * An optimizer keeps its settings in JavaScript, where a replay would freeze them. Its learning rate becomes an input of
 * the replay; a change to any other setting makes the function record again.
 */
import {type Optimizer, scalar, SGDOptimizer, Tensor} from '@tensorflow/tfjs-core';
import {type CountingOptimizer, watchRateReads} from '../backend/patches';

type Fields = Record<string, unknown>;

/** Far enough ahead to pass the turns of a schedule, and prime, so that no period hides it. */
const STEPS_AHEAD = 100003;

/** A field that holds a learning rate: the number `learningRate`, or `c`, the scalar that SGD and Momentum multiply by. */
export class Rate {
  /** What the field holds during `withOtherRates`, which tells its uses from every other number. */
  readonly probe: number;
  /** Whether anything but the optimizer's update has read it. One probe cannot show what that does with other rates, as a clamp does. */
  isReadElsewhere = false;

  constructor(readonly fields: Fields, readonly name: string, index: number) {
    this.probe = Math.fround(0.0123457 + index * 0.00010007);
  }

  /** As after the optimizer's `dispose()`. */
  get isDisposed(): boolean {
    const rate = this.fields[this.name];
    return rate instanceof Tensor && rate.isDisposed;
  }

  get current(): number {
    const rate = this.fields[this.name];
    return rate instanceof Tensor ? rate.dataSync()[0] : rate as number;
  }
}

export function ratesOf(optimizers: readonly Optimizer[]): Rate[] {
  const rates: Rate[] = [];
  for (const optimizer of optimizers) {
    const fields = optimizer as unknown as Fields;
    const isPlainNumber = typeof Object.getOwnPropertyDescriptor(fields, 'learningRate')?.value === 'number';
    if (isPlainNumber) rates.push(new Rate(fields, 'learningRate', rates.length));
    if (optimizer instanceof SGDOptimizer && fields.c instanceof Tensor && !fields.c.isDisposed) {
      rates.push(new Rate(fields, 'c', rates.length));
    }
  }
  return rates;
}

export function withOtherRates<T>(rates: readonly Rate[], work: () => T): T {
  const originals = rates.map(({fields, name}) => fields[name]);
  for (const {fields, name, probe} of rates) fields[name] = fields[name] instanceof Tensor ? scalar(probe) : probe;
  const watches = rates.filter(({name}) => name === 'learningRate')
      .map(rate => watchRateReads(rate.fields as unknown as Optimizer, () => rate.isReadElsewhere = true));
  try {
    return work();
  } finally {
    for (const stop of watches) stop();
    rates.forEach(({fields, name}, i) => {
      if (fields[name] instanceof Tensor) fields[name].dispose();
      fields[name] = originals[i];
    });
  }
}

/** Shows whether `work` depends on the count of steps, as a schedule or a hand-written bias correction does. */
export function atLaterStep<T>(optimizers: readonly Optimizer[], work: () => T): T {
  const skip = (steps: number): void => {
    for (const optimizer of optimizers) (optimizer as unknown as CountingOptimizer).iterations_ = optimizer.iterations + steps;
  };
  skip(STEPS_AHEAD);
  try {
    return work();
  } finally {
    skip(-STEPS_AHEAD);
  }
}

/** Returns a test of whether the optimizers' fields, other than `free` ones, are still what they are now. */
export function watchSettings(optimizers: readonly Optimizer[], free: readonly Rate[]): () => boolean {
  const settings = (optimizers as unknown as Fields[]).flatMap(fields => [...new Set(['learningRate', ...Object.keys(fields)])]
      .filter(name => name !== 'iterations_' && !free.some(rate => rate.fields === fields && rate.name === name))
      .map(name => ({fields, name, value: fields[name]})));
  return () => settings.every(({fields, name, value}) => Object.is(fields[name], value));
}
