/** The fields that set the shape and the values of a model's input. */
import {element} from './dom.js';

/** 512 MiB of floats. A slip of the finger should not bring the tab down. */
const MOST_ELEMENTS = 2 ** 27;
const FREE_SIDE = 224;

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

/** Gives the `node`, and `read()`, which throws for a shape that cannot be. */
export function inputFields(input) {
  const {name, dtype, shape} = input;
  const guess = shape?.map((size, axis) => size >= 0 ? size : axis === 0 ? 1 : FREE_SIDE) ?? [1, FREE_SIDE, FREE_SIDE, 3];
  const shapeField = element('input', {value: guess.join(', '), readOnly: shape?.every(size => size >= 0) ?? false, spellcheck: false});
  const largestField = element('input', {
    type: 'number', required: true, min: 0, max: dtype === 'bool' ? 1 : 2 ** 31 - 1,
    step: dtype === 'float32' ? 'any' : 1, value: dtype === 'int32' ? 255 : 1,
  });
  return {
    node: element('fieldset', {className: 'controls'},
        element('legend', {}, element('code', {}, name), ` ${dtype}, ${describe(shape)}`),
        element('label', {}, 'Shape', shapeField),
        element('label', {}, 'Random values from 0 to', largestField)),
    read: () => ({name, dtype, shape: parseShape(shapeField.value, input), largest: largestField.valueAsNumber}),
  };
}
