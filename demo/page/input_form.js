/** The fields that set the shapes and the values of a model's inputs. Sizes of one name are one size. */
import {element} from './dom.js';
import {guessShapes, isCache, sizeNameOf} from './input_guesses.js';
import {describeTable, valueFields} from './value_fields.js';

/** 512 MiB of floats. A slip of the finger should not bring the tab down. */
const MOST_ELEMENTS = 2 ** 27;

const countOf = shape => shape.reduce((a, b) => a * b, 1);
const partsOf = text => text.split(/[\s,x×[\]]+/).filter(part => part !== '');
const isFixed = ({shape}) => shape?.every(size => size >= 0) ?? false;

function describe(input) {
  return input.shape === null ? 'any shape' :
    `[${input.shape.map((size, axis) => size < 0 ? sizeNameOf(input, axis) ?? '?' : size).join(', ')}]`;
}

function parseShape(text, input) {
  const {name, shape: declared} = input;
  const refuse = cause => {
    throw new Error(`The shape of ${name} ${cause}.`);
  };
  const parts = partsOf(text);
  const isSize = part => /^[1-9]\d*$/.test(part) || (part === '0' && isCache(input));
  if (!parts.every(isSize)) refuse(`must be whole numbers above 0, such as 1, 224, 224, 3, and not "${text}"`);
  const shape = parts.map(Number);
  const fits = declared === null || (shape.length === declared.length && declared.every((size, axis) => size < 0 || size === shape[axis]));
  if (!fits) refuse(`must fit ${describe(input)}, and ${describe({shape})} does not`);
  if (countOf(shape) > MOST_ELEMENTS) refuse(`has more than ${MOST_ELEMENTS.toLocaleString('en')} elements`);
  return shape;
}

/** Copies each named size of the field that was `edited` to the other inputs that have it. */
function shareSizes(edited, fields) {
  const typed = partsOf(edited.shapeField.value);
  if (typed.length !== edited.input.shape?.length || !typed.every(part => /^\d+$/.test(part))) return;
  const sizes = new Map(typed.map((size, axis) => [sizeNameOf(edited.input, axis), size]).filter(([name]) => name !== undefined));
  for (const {input, shapeField} of fields.filter(each => each !== edited)) {
    shapeField.value = partsOf(shapeField.value).map((part, axis) => sizes.get(sizeNameOf(input, axis)) ?? part).join(', ');
  }
}

function checkNamedSizes(inputs, shapes) {
  const first = new Map();
  inputs.forEach((input, i) => shapes[i].forEach((size, axis) => {
    const name = sizeNameOf(input, axis);
    if (name === undefined) return;
    if (!first.has(name)) first.set(name, {size, of: input.name});
    const other = first.get(name);
    if (other.size === size) return;
    throw new Error(`The size ${name} must have one value, and is ${other.size} in ${other.of} and ${size} in ${input.name}.`);
  }));
}

/** Gives the `nodes`, and `read()`, which throws for a shape or a value that cannot be. */
export function inputForm(inputs) {
  const fields = guessShapes(inputs).map((guess, i) => ({
    input: inputs[i],
    shapeField: element('input', {
      value: guess.join(', '), readOnly: isFixed(inputs[i]), spellcheck: false, oninput: () => shareSizes(fields[i], fields),
    }),
    values: valueFields(inputs[i]),
  }));
  return {
    nodes: fields.map(({input, shapeField, values}) => element('fieldset', {className: 'controls'},
        element('legend', {}, element('code', {}, input.name), ` ${input.type ?? input.dtype}, ${describe(input)}`,
            input.tableRows !== undefined && `: ${describeTable(input)}`),
        input.shape?.length !== 0 && element('label', {}, 'Shape', shapeField),
        values.nodes)),
    read() {
      const shapes = fields.map(({input, shapeField}) => isFixed(input) ? input.shape : parseShape(shapeField.value, input));
      checkNamedSizes(inputs, shapes);
      return fields.map(({input: {name, dtype, type = dtype}, values}, i) =>
        ({name, dtype, type, shape: shapes[i], ...values.read(countOf(shapes[i]))}));
    },
  };
}
