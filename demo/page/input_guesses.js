/** The shapes and values that a model's inputs have at first. */
const FREE_SIDE = 224;
const FREE_TOKENS = 32;
const FREE_SAMPLES = 512;

const SAMPLE_RATE = /^(sr|sampl(e|ing)_?rate)$/i;
/** A random value would mean nothing for these. Models count a text's tokens by its mask, for one. */
const FIXED_VALUES = [[/^(attention|input)_mask/, 1], [SAMPLE_RATE, 16000], [/^use_cache_branch$/, 0], [/^num_logits_to_keep$/, 1]];

/** A decoder starts with an empty cache. */
export const isCache = ({name}) => /^past(_|\.)/.test(name);
/** A recurrent layer's state is [layers, batch, width]. */
const isState = ({name, shape}) => shape.length === 3 && shape[0] > 0 && /^([hc]n?\d*|.*state.*|hidden.*|cell.*)$/i.test(name);

/** Exporters write "?" or "None" for sizes that have nothing to do with each other. */
export function sizeNameOf({dims}, axis) {
  const name = dims?.[axis];
  return typeof name === 'string' && /\p{L}/u.test(name) && !/^(none|null|unknown)$/i.test(name) ? name : undefined;
}

/** The inputs of a model of tokens must agree on their number. Its pictures have sides of their own. */
function guessAlone(input, inputs) {
  const {shape} = input;
  const takesTokens = inputs.some(({tableRows}) => tableRows !== undefined);
  if (shape === null) return takesTokens ? [1, FREE_TOKENS] : [1, FREE_SIDE, FREE_SIDE, 3];
  const length = takesTokens ? FREE_TOKENS : inputs.some(({name}) => SAMPLE_RATE.test(name)) ? FREE_SAMPLES : FREE_SIDE;
  const free = isCache(input) ? 0 : shape.length < 4 ? length : FREE_SIDE;
  const isBatch = axis => axis === 0 || (axis === 1 && isState(input)) || /batch/i.test(sizeNameOf(input, axis) ?? '');
  return shape.map((size, axis) => size >= 0 ? size : isBatch(axis) ? 1 : free);
}

/** Sizes of one name get the least of their guesses, and 0 only if all are 0. */
export function guessShapes(inputs) {
  const shapes = inputs.map(input => guessAlone(input, inputs));
  const named = new Map();
  shapes.forEach((shape, i) => shape.forEach((size, axis) => {
    const name = sizeNameOf(inputs[i], axis);
    if (name !== undefined && size > 0) named.set(name, Math.min(size, named.get(name) ?? size));
  }));
  return shapes.map((shape, i) => shape.map((size, axis) => named.get(sizeNameOf(inputs[i], axis)) ?? size));
}

export function guessLargest({name, dtype, tableRows}) {
  if (tableRows !== undefined) return tableRows - 1;
  if (dtype === 'float32' || /mask/i.test(name)) return 1;
  return /position/i.test(name) ? FREE_TOKENS - 1 : 255;
}

export const guessFixed = ({name}) => FIXED_VALUES.find(([names]) => names.test(name))?.[1];
