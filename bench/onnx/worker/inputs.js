/** The same inputs for every engine, from their names, shapes and kinds. */
import {hash} from '../../seeded.js';

const LARGEST_TOKEN = 100;

function shapeOf({name, shape: declared}, shapes) {
  const isKnown = declared !== null && declared.every((size, axis) => size >= 0 || axis === 0);
  const common = (declared === null || (declared.includes(-1) && declared.length === shapes['']?.length)) && shapes[''];
  const shape = shapes[name] ?? (common || isKnown && declared.map(size => size < 0 ? 1 : size));
  if (!shape) throw new Error(`the input ${name} is dynamic. Name its shape, as in MODEL.onnx:${name}=1x128`);
  return shape;
}

/** Floats are exact in 16 bits. Integers are valid as tokens, and as what goes with them. */
function valueAt({name, kind, below = LARGEST_TOKEN}, shape, seed) {
  if (/mask/.test(name)) return () => 1;
  if (kind === 'float') return i => hash(i, seed) % 1024 / 1024;
  if (kind === 'bool') return i => (hash(i, seed) >>> 7) & 1;
  if (/type|segment/.test(name)) return () => 0;
  if (/position/.test(name)) return i => i % (shape.at(-1) ?? 1);
  return i => hash(i, seed) % below;
}

function valuesOf(input, shape, seed) {
  const [at, values] = [valueAt(input, shape, seed), new Float32Array(shape.reduce((a, b) => a * b, 1))];
  for (let i = 0; i < values.length; i++) values[i] = at(i);
  return values;
}

/** For a call of a list, which has each input's `shape`, and may have its `values`, or the number that its integers are `below`. */
export function feedsOfCall(call, seed) {
  return Object.entries(call).map(([name, {shape, values, below}], i, all) => {
    const input = {name, kind: below === undefined ? 'float' : 'integer', below};
    return {name, shape, values: values ?? valuesOf(input, shape, seed * all.length + i)};
  });
}

export function makeFeeds(model, shapes) {
  const unknown = Object.keys(shapes).find(key => key !== '' && !model.inputs.some(({name}) => name === key));
  if (unknown !== undefined) throw new Error(`the model has no input ${unknown}`);
  return model.inputs.map((input, seed) => {
    const shape = shapeOf(input, shapes);
    return model.feed(input.name, valuesOf(input, shape, seed), shape);
  });
}
