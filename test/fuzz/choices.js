/** What an op may choose while it writes its call for one run. */
import {Random} from './random.js';

/** With one seed, every run makes the same choices, except of sizes and scalars. */
export class Choices extends Random {
  /** The further operands that the call needs. The first is written `$0`, until the generator has found a tensor for it. */
  requests = [];
  #sizes;
  #scalars;

  constructor(seed, {sizes, scalarSeed}) {
    super(seed);
    this.#sizes = sizes;
    this.#scalars = new Random(seed ^ scalarSeed);
  }

  /** Mostly one of the run's sizes, and otherwise one that all runs share. */
  size() {
    return this.pick([...this.#sizes, ...this.#sizes, 1, 3, 4]);
  }

  scalar() {
    return this.#scalars.pick([-2, -1, -0.5, 0, 0.5, 1, 1.5, 2]);
  }

  divisor() {
    return this.#scalars.pick([-3, -2, -1, 1, 2, 3, 7]);
  }

  axis(shape) {
    return this.int(0, shape.length - 1);
  }

  axes(shape) {
    const some = [...shape.keys()].filter(() => this.chance(0.5));
    return this.chance(0.4) || some.length === 0 ? [shape.length - 1] : some;
  }

  /** Now and then more than a shader can bind. */
  several(make) {
    return Array.from({length: this.pick([1, 1, 1, 2, 3, 10])}, make);
  }

  operand(shape, dtype = 'float32') {
    return this.#request({shape, dtype});
  }

  broadcastOperand(shape, dtype) {
    const smaller = shape.slice(this.int(0, shape.length)).map(size => this.chance(0.3) ? 1 : size);
    const newShape = this.pick([shape, shape, shape, smaller, smaller, [2, ...shape.map(() => 1)]]);
    return this.#request({shape: newShape, dtype, broadcastsTo: shape});
  }

  weights(shape) {
    return this.#request({shape, dtype: 'float32', isFinite: true});
  }

  indices(shape, limit) {
    return this.#request({shape, dtype: 'int32', limit});
  }

  #request(request) {
    return `$${this.requests.push(request) - 1}`;
  }
}
