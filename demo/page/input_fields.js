/** The fields that set the shape and the values of a model's input. */
import {element} from './dom.js';

/** 512 MiB of floats. A slip of the finger should not bring the tab down. */
const MOST_ELEMENTS = 2 ** 27;
const FREE_SIDE = 224;
const FREE_TOKENS = 32;
const LARGEST_OF_TYPE = {bool: 1, int4: 7, uint4: 15, int8: 127, uint8: 255, int16: 32767, uint16: 65535, float16: 65504};

/** A decoder starts with an empty cache. */
const isCache = ({name}) => /^past(_|\.)/.test(name);
const describe = shape => shape === null ? 'any shape' : `[${shape.map(size => size < 0 ? '?' : size).join(', ')}]`;

function parseShape(text, {name, shape: declared}) {
  const refuse = cause => {
    throw new Error(`The shape of ${name} ${cause}.`);
  };
  const parts = text.split(/[\s,x×[\]]+/).filter(part => part !== '');
  const isSize = part => /^[1-9]\d*$/.test(part) || (part === '0' && isCache({name}));
  if (!parts.every(isSize)) refuse(`must be whole numbers above 0, such as 1, 224, 224, 3, and not "${text}"`);
  const shape = parts.map(Number);
  const fits = declared === null || (shape.length === declared.length && declared.every((size, axis) => size < 0 || size === shape[axis]));
  if (!fits) refuse(`must fit ${describe(declared)}, and ${describe(shape)} does not`);
  if (shape.reduce((a, b) => a * b, 1) > MOST_ELEMENTS) refuse(`has more than ${MOST_ELEMENTS.toLocaleString('en')} elements`);
  return shape;
}

/** The inputs of a model of tokens must agree on their number. Its pictures have sides of their own. */
function guessShape(input, takesTokens) {
  const {shape} = input;
  if (shape === null) return takesTokens ? [1, FREE_TOKENS] : [1, FREE_SIDE, FREE_SIDE, 3];
  const free = isCache(input) ? 0 : takesTokens && shape.length < 4 ? FREE_TOKENS : FREE_SIDE;
  return shape.map((size, axis) => size >= 0 ? size : axis === 0 ? 1 : free);
}

function guessLargest({name, dtype, tableRows}) {
  if (tableRows !== undefined) return tableRows - 1;
  if (dtype === 'float32' || /mask/i.test(name)) return 1;
  return /position/i.test(name) ? FREE_TOKENS - 1 : 255;
}

/** Gives the `node`, and `read()`, which throws for a shape or a range that cannot be. `input` is one of `inputs`. */
export function inputFields(input, inputs) {
  const {name, dtype, type = dtype, shape, tableRows} = input;
  const isWhole = dtype !== 'float32' || tableRows !== undefined;
  const max = LARGEST_OF_TYPE[type] ?? 2 ** 31 - 1;
  const takesTokens = inputs.some(each => each.tableRows !== undefined);
  // Models count a text's tokens by its mask, so a random one describes no text.
  const isOnes = /^(attention|input)_mask/.test(name);
  const isFixed = shape?.every(size => size >= 0) ?? false;
  const shapeField = element('input', {value: guessShape(input, takesTokens).join(', '), readOnly: isFixed, spellcheck: false});
  const largestField = element('input', {
    type: 'number', required: true, min: 0, max, step: isWhole ? 1 : 'any', value: Math.min(guessLargest(input), max),
  });
  const table = tableRows !== undefined && `indices into a table of ${tableRows.toLocaleString('en')} rows`;
  return {
    node: element('fieldset', {className: 'controls'},
        element('legend', {}, element('code', {}, name), ` ${type}, ${describe(shape)}`, table && `: ${table}`),
        element('label', {}, 'Shape', shapeField),
        isOnes ? element('span', {}, 'Every value is 1') : element('label', {}, 'Random values from 0 to', largestField)),
    read() {
      const largest = largestField.valueAsNumber;
      if (largest >= tableRows) throw new Error(`${name} holds ${table}, so its values must end at ${tableRows - 1}.`);
      return {name, dtype, type, isWhole, isOnes, shape: isFixed ? shape : parseShape(shapeField.value, input), largest};
    },
  };
}
