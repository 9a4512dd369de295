/** Random geometry for convolutions and pools. */
import fc from 'fast-check';

export function perAxis(rank, min, max) {
  return fc.array(fc.integer({min, max}), {minLength: rank, maxLength: rank});
}

/** Odd counts, and multiples of four, which take other paths. */
export const channelCounts = fc.constantFrom(1, 3, 4, 5, 8);

function paddingOf(pad, axis) {
  return typeof pad === 'number' ? 2 * pad : Array.isArray(pad) ? pad[axis + 1][0] + pad[axis + 1][1] : 0;
}

/**
 * {batch, size, filter, strides, dilations, pad, channels}, with at least one output. As core demands, a window has strides
 * or dilations but not both. `pads` lists the kinds of padding: 'same', 'valid', 'number' and, for two axes, 'explicit'.
 */
export function windows(rank, {pads = ['same', 'valid', 'number', 'explicit'], dilated = false, maxFilter = rank === 2 ? 4 : 3} = {}) {
  const ones = new Array(rank).fill(1);
  const kinds = {
    same: fc.constant('same'),
    valid: fc.constant('valid'),
    number: fc.integer({min: 0, max: 2}),
    explicit: fc.tuple(perAxis(2, 0, 2), perAxis(2, 0, 2)).map(([rows, columns]) => [[0, 0], rows, columns, [0, 0]]),
  };
  const fits = ({size, filter, dilations, pad}) =>
    pad === 'same' || size.every((length, i) => length + paddingOf(pad, i) > (filter[i] - 1) * dilations[i]);
  return fc.record({
    batch: fc.integer({min: 1, max: 3}),
    size: perAxis(rank, 1, rank === 2 ? 11 : 6),
    filter: perAxis(rank, 1, maxFilter),
    steps: perAxis(rank, 1, 3),
    isDilated: dilated ? fc.boolean() : fc.constant(false),
    pad: fc.oneof(...pads.map(kind => kinds[kind])),
    channels: channelCounts,
  }).map(({steps, isDilated, ...rest}) => ({...rest, strides: isDilated ? ones : steps, dilations: isDilated ? steps : ones})).filter(fits);
}

export function inputShape({batch, size, channels}) {
  return [batch, ...size, channels];
}
