/** Greedy decoding, as transformers.js does it: the cache is handed back unread, and the one before it is disposed. */
import {relativeDifference} from './similarity.js';

const isPast = ({name}) => name.startsWith('past_key_values.');
const count = (length, start = 0) => Array.from({length}, (_, i) => start + i);

/** The inputs that follow from the tokens, as `[values, shape]`. */
const FROM_TOKENS = {
  input_ids: (tokens, past) => [tokens.slice(past), [1, tokens.length - past]],
  attention_mask: tokens => [tokens.map(() => 1), [1, tokens.length]],
  position_ids: (tokens, past) => [count(tokens.length - past, past), [1, tokens.length - past]],
  use_cache_branch: (tokens, past) => [[past > 0 ? 1 : 0], [1]],
};

/** Gives the new tokens and each one's logits. `constants` are further inputs, as `{values, shape}` by name. */
export async function generate(model, prompt, {most, end, constants = {}}) {
  const [tokens, logits] = [[...prompt], []];
  const kept = Object.fromEntries([
    ...Object.entries(constants).map(([name, {values, shape}]) => [name, model.tensor(name, values, shape)]),
    ...model.inputs.filter(isPast).map(({name, shape}) => [name, model.tensor(name, [], [1, shape[1], 0, shape[3]])]),
  ]);
  for (let past = 0; logits.length < most && (past === 0 || tokens.at(-1) !== end); past = tokens.length - 1) {
    const made = model.inputs.filter(({name}) => !(name in kept))
        .map(({name}) => [name, model.tensor(name, ...FROM_TOKENS[name](tokens, past))]);
    const outputs = await model.run({...kept, ...Object.fromEntries(made)});
    for (const {name} of model.inputs.filter(isPast)) {
      // Only the first step computes the cache of an encoder's states.
      if (past > 0 && name.includes('.encoder.')) continue;
      kept[name].dispose();
      kept[name] = outputs[name.replace('past_key_values', 'present')];
    }
    const {shape, values} = await model.read(outputs.logits);
    const last = values.slice(-shape.at(-1));
    logits.push(last);
    tokens.push(last.reduce((best, value, i) => value > last[best] ? i : best, 0));
  }
  return {tokens: tokens.slice(prompt.length), logits};
}

export function expectSameGeneration(got, wanted, tolerance) {
  expect(got.tokens).toEqual(wanted.tokens);
  expect(Math.max(...wanted.logits.map((logits, i) => relativeDifference(got.logits[i] ?? [], logits)))).toBeLessThan(tolerance);
}
