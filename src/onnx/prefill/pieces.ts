/** An output that no buffer could hold. It is computed from the input of its head as it is read, some rows at a time. */
import {backend as activeBackend, clone, dispose, keep, reshape, slice, type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {product} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {type Call, type Enter, execute} from '../running/execution';
import {OnnxValue} from '../values/value';
import {isOneRow} from './head';

/** Two pieces are under way at a time, and each has a buffer to be read through. */
const MOST_BYTES = 2 ** 26;

export class Pieces {
  readonly shape: number[];

  /** Takes over the inputs of `head`, a call of only the head. The first has the rows. */
  constructor(private readonly head: Call, private readonly width: number, private readonly enter: Enter) {
    this.shape = [...OnnxValue.of(head.inputs[0]).shape.slice(0, -1), width];
  }

  /**
   * Shows each piece to `read`, inside `enter`, with the place of its first element. A piece is disposed when that returns.
   * The caller may dispose this as soon as it has the promise.
   */
  async forEach(read: (piece: Tensor, offset: number) => Promise<void>): Promise<void> {
    const {head, width, enter} = this;
    const inputs = enter(() => head.inputs.map(input => keep(clone(input))));
    const [rows, step] = [product(this.shape.slice(0, -1)), enter(() => this.rowsInPiece())];
    let earlier: Promise<void>|undefined;
    try {
      for (let start = 0; start < rows; start += step) {
        check(!head.graph.isDisposed, () => 'its model is disposed');
        let reading!: Promise<void>;
        enter(() => tidy(() => {
          const count = Math.min(step, rows - start);
          const [piece] = execute({...head, inputs: count === rows ? inputs : [rowsOf(inputs[0], start, count), ...inputs.slice(1)]});
          const {size, shape} = OnnxValue.of(piece);
          check(size === count * width, () => `${count} of its rows have the shape ${shapeText(shape)}, and not ${width} numbers each`);
          reading = read(piece, start * width);
        }));
        // If the earlier one fails, nobody awaits this.
        reading.catch(() => undefined);
        await earlier;
        earlier = reading;
      }
      await earlier;
    } finally {
      dispose(inputs);
    }
  }

  dispose(): void {
    dispose([...this.head.inputs]);
  }

  /** All of them, if another input differs from row to row. */
  private rowsInPiece(): number {
    const [x, ...others] = this.head.inputs.map(input => OnnxValue.of(input));
    if (!others.every(({shape, size, rank}) => rank <= x.rank && isOneRow(shape) && [1, this.width].includes(size))) return Infinity;
    const {maxBindingBytes} = (activeBackend() as WebGPUCustomBackend).graph.profile;
    return Math.max(1, Math.floor(Math.min(MOST_BYTES, maxBindingBytes) / 4 / this.width));
  }
}

/** It keeps the rank. */
function rowsOf(x: Tensor, start: number, count: number): Tensor {
  const {shape} = OnnxValue.of(x);
  const depth = shape[shape.length - 1];
  return reshape(slice(reshape(x, [-1, depth]), [start, 0], [count, depth]), [...shape.slice(2).fill(1), count, depth]);
}
