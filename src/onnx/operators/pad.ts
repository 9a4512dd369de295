/** Pad, in every mode. */
import {clamp, range} from '../../arithmetic';
import {check} from '../errors';
import {required} from '../graph_node';
import {listOf} from '../host';
import type {Operator} from '../operator';
import {gather, padOrCrop} from '../rearrange';
import {assertFitsInt32, checkedAxes, type Value} from '../value';

function modulo(index: number, period: number): number {
  return (index % period + period) % period;
}

/** Which element stands at an index beyond the ends. */
const SOURCES = {
  edge: (index: number, size: number) => clamp(index, 0, size - 1),
  reflect: (index: number, size: number) => size === 1 ? 0 : size - 1 - Math.abs(modulo(index, 2 * size - 2) - size + 1),
  wrap: modulo,
};

export const Pad: Operator = node => {
  const mode = node.choice('mode', ['constant', 'edge', 'reflect', 'wrap']);
  const padsOf = node.intsOrInput('pads', 11);
  const fixedPadding = node.float('value') ?? 0;
  return (x, padsInput?: Value, paddingInput?: Value, axesInput?: Value) => {
    const pads = required(padsOf(padsInput), 'pads');
    const axes = checkedAxes(axesInput?.numbers() ?? range(x.rank), x.rank);
    check(pads.length === 2 * axes.length, () => `it has ${pads.length} pads for ${axes.length} axes`);
    pads.forEach(assertFitsInt32);
    const [before, after] = [0, axes.length].map(first =>
        x.shape.map((_, axis) => axes.includes(axis) ? pads[first + axes.indexOf(axis)] : 0));
    if (mode === 'constant') {
      const padding = paddingInput === undefined || paddingInput.size === 0 ? fixedPadding : paddingInput.number();
      if (x.dtype === 'int32') assertFitsInt32(padding);
      return padOrCrop(x, before, after, padding);
    }
    const cropped = padOrCrop(x, before.map(amount => Math.min(amount, 0)), after.map(amount => Math.min(amount, 0)));
    return axes.reduce((padded, axis) => {
      const [size, start, end] = [cropped.shape[axis], Math.max(before[axis], 0), Math.max(after[axis], 0)];
      if (start + end === 0) return padded;
      check(size > 0, () => `axis ${axis} is empty, so it has no ${mode} padding`);
      return gather(padded, listOf(range(start + size + end).map(i => SOURCES[mode](i - start, size)), 'int32'), axis);
    }, cropped);
  };
};
