/** The fields that set the shape and the values of a model's input. */
import {element} from './dom.js';

/** 512 MiB of floats. A slip of the finger should not bring the tab down. */
const MOST_ELEMENTS = 2 ** 27;
const FREE_SIDE = 224;
const FREE_TOKENS = 32;
const LARGEST_OF_TYPE = {bool: 1, int4: 7, uint4: 15, int8: 127, uint8: 255, int16: 32767, uint16: 65535, float16: 65504};

const describe = shape => shape === null ? 'any shape' : `[${shape.map(size => size < 0 ? '?' : size).join(', ')}]`;

function parseShape(text, {name, shape: declared}) {
  const refuse = cause => {
    throw new Error(`The shape of ${name} ${cause}.`);
  };
  const parts = text.split(/[\s,x×[\]]+/).filter(part => part !== '');
  if (!parts.every(part => /^[1-9]\d*$/.test(part))) refuse(`must be whole numbers above 0, such as 1, 224, 224, 3, and not "${text}"`);
  const shape = parts.map(Number);
  const fits = declared === null || (shape.length === declared.length && declared.every((size, axis) => size < 0 || size === shape[axis]));
  if (!fits) refuse(`must fit ${describe(declared)}, and ${describe(shape)} does not`);
  if (shape.reduce((a, b) => a * b, 1) > MOST_ELEMENTS) refuse(`has more than ${MOST_ELEMENTS.toLocaleString('en')} elements`);
  return shape;
}

function guessShape({shape, tableRows}) {
  const free = tableRows === undefined ? FREE_SIDE : FREE_TOKENS;
  return shape?.map((size, axis) => size >= 0 ? size : axis === 0 ? 1 : free) ?? (tableRows === undefined ? [1, free, free, 3] : [1, free]);
}

/** Gives the `node`, and `read()`, which throws for a shape or a range that cannot be. */
export function inputFields(input) {
  const {name, dtype, type = dtype, shape, tableRows} = input;
  const isWhole = dtype !== 'float32' || tableRows !== undefined;
  const max = LARGEST_OF_TYPE[type] ?? 2 ** 31 - 1;
  const usual = tableRows !== undefined ? tableRows - 1 : isWhole && !/mask/i.test(name) ? 255 : 1;
  const isFixed = shape?.every(size => size >= 0) ?? false;
  const shapeField = element('input', {value: guessShape(input).join(', '), readOnly: isFixed, spellcheck: false});
  const largestField = element('input', {
    type: 'number', required: true, min: 0, max, step: isWhole ? 1 : 'any', value: Math.min(usual, max),
  });
  const table = tableRows !== undefined && `indices into a table of ${tableRows.toLocaleString('en')} rows`;
  return {
    node: element('fieldset', {className: 'controls'},
        element('legend', {}, element('code', {}, name), ` ${type}, ${describe(shape)}`, table && `: ${table}`),
        element('label', {}, 'Shape', shapeField),
        element('label', {}, 'Random values from 0 to', largestField)),
    read() {
      const largest = largestField.valueAsNumber;
      if (largest >= tableRows) throw new Error(`${name} holds ${table}, so its values must end at ${tableRows - 1}.`);
      return {name, dtype, type, isWhole, shape: isFixed ? shape : parseShape(shapeField.value, input), largest};
    },
  };
}
