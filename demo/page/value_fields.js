/** The fields that set the values of a model's input: random, or fixed. */
import {element} from './dom.js';
import {guessFixed, guessLargest} from './input_guesses.js';

const LARGEST_OF_TYPE = {bool: 1, int4: 7, uint4: 15, int8: 127, uint8: 255, int16: 32767, uint16: 65535, float16: 65504};

export const describeTable = ({tableRows}) => `indices into a table of ${tableRows.toLocaleString('en')} rows`;

function parseFixed(text, {name, isWhole, least, most}, count) {
  const values = text.split(/[\s,[\]]+/).filter(part => part !== '').map(Number);
  if (values.length === 0 || !values.every(value => value >= least && value <= most && (!isWhole || Number.isInteger(value)))) {
    throw new Error(`The values of ${name} must be ${isWhole ? 'whole ' : ''}numbers from ${least} to ${most}, and not "${text}".`);
  }
  if (values.length !== 1 && values.length !== count) {
    throw new Error(`${name} takes one value${count > 1 ? `, or one for each of its ${count} elements` : ''}, and not ${values.length}.`);
  }
  return values;
}

/** Gives the `nodes`, and `read(count)`, which throws for values that an input of `count` elements cannot have. */
export function valueFields(input) {
  const {name, dtype, type = dtype, tableRows} = input;
  const isWhole = dtype !== 'float32' || tableRows !== undefined;
  const max = LARGEST_OF_TYPE[type] ?? 2 ** 31 - 1;
  const least = /^(bool|uint)/.test(type) || tableRows !== undefined ? 0 : isWhole ? -max - 1 : -max;
  const guess = guessFixed(input);
  const kind = element('select', {onchange: showKind}, ['Random', 'Fixed'].map(text => element('option', {}, text)));
  const largestField = element('input', {
    type: 'number', required: true, min: 0, max, step: isWhole ? 1 : 'any', value: Math.min(guessLargest(input), max),
  });
  const fixedField = element('input', {value: guess ?? 0, spellcheck: false});
  const labels = {
    Random: element('label', {}, 'From 0 to', largestField),
    Fixed: element('label', {}, 'One number, or a list', fixedField),
  };
  function showKind() {
    // A disabled field cannot keep the form from being sent.
    for (const [each, label] of Object.entries(labels)) label.hidden = label.lastChild.disabled = each !== kind.value;
  }
  kind.value = guess === undefined ? 'Random' : 'Fixed';
  showKind();
  return {
    nodes: [element('label', {}, 'Values', kind), ...Object.values(labels)],
    read(count) {
      const fixed = kind.value === 'Fixed' ? parseFixed(fixedField.value, {name, isWhole, least, most: max}, count) : undefined;
      const largest = fixed === undefined ? largestField.valueAsNumber : undefined;
      if ((fixed ?? [largest]).some(value => value >= tableRows)) {
        throw new Error(`${name} holds ${describeTable(input)}, so its values must end at ${tableRows - 1}.`);
      }
      return {isWhole, fixed, largest};
    },
  };
}
