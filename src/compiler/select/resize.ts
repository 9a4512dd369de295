/** What computes a resize. */
import {ResizeProgram} from '../../programs/image/resize';
import type {Resize} from '../../programs/image/resize_axes';
import {indexMap, mapAxis} from '../../wgsl/index_map';
import type {Selection} from './selection';

function onlyRepeats(attrs: Resize): boolean {
  return attrs.interpolation === 'nearest' && 'lines' in attrs && attrs.lines.every(({step, offset, denominator}, i) => {
    const repeats = attrs.to[i] / attrs.from[i];
    return Number.isInteger(repeats) && denominator === repeats * step && offset >= 0 && offset < step;
  });
}

/** A feature pyramid with free sizes mostly turns out to repeat whole pixels, which a plan for one size reads through a view. */
export function resize(selection: Selection, attrs: Resize): void {
  const {from: [height, width], to} = attrs;
  const [batch, , , channels] = selection.result.shape;
  if (selection.isSymbolic || !onlyRepeats(attrs)) {
    selection.run(new ResizeProgram(batch, channels, attrs, selection.variant(() => selection.isRagged(channels))));
    return;
  }
  selection.view(selection.inputs[0], indexMap([
    mapAxis(batch * height, width * channels), mapAxis(to[0] / height, 0), mapAxis(width, channels), mapAxis(to[1] / width, 0),
    mapAxis(channels, 1),
  ]));
}
