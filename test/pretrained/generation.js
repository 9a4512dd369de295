/** Decoding, as transformers.js does it: the cache is handed back unread, and the one before it is disposed. */
import {isPast, presentOf} from '../../bench/onnx/worker/cache_names.js';
import {relativeDifference} from './similarity.js';

const filled = (shape, at) => [Array.from({length: shape.reduce((a, b) => a * b)}, (_, i) => at(i % shape.at(-1))), shape];

/** The inputs that follow from the new tokens, as `[values, shape]`. */
const FROM_TOKENS = {
  input_ids: tokens => [tokens, [1, tokens.length]],
  attention_mask: (tokens, past) => filled([1, past + tokens.length], () => 1),
  position_ids: (tokens, past, shape) => filled([...shape.slice(0, -2), 1, tokens.length], i => past + i),
  use_cache_branch: (tokens, past) => [[past > 0 ? 1 : 0], [1]],
};

export class Conversation {
  length = 0;

  /** `constants` are further inputs, as `{values, shape}` by name. A cache that slides starts with `slidingRows`, and others with none. */
  constructor(model, {constants = {}, slidingRows}) {
    const firstSize = size => typeof size === 'number' ? size : size === 'past_sliding_length' ? slidingRows : 0;
    this.model = model;
    this.kept = Object.fromEntries([
      ...Object.entries(constants).map(([name, {values, shape}]) => [name, model.tensor(name, values, shape)]),
      ...model.inputs.filter(isPast)
          .map(({name, shape}) => [name, model.tensor(name, ...filled([1, ...shape.slice(1).map(firstSize)], () => 0))]),
    ]);
  }

  /** Gives the logits, as `{shape, values}`. */
  async extend(tokens) {
    const {model, kept, length: past} = this;
    const made = model.inputs.filter(({name}) => !(name in kept))
        .map(({name, shape}) => [name, model.tensor(name, ...FROM_TOKENS[name](tokens, past, shape))]);
    const outputs = await model.run({...kept, ...Object.fromEntries(made)});
    for (const {name} of model.inputs.filter(isPast)) {
      // Only the first step computes the cache of an encoder's states.
      if (past > 0 && name.includes('.encoder.')) continue;
      kept[name].dispose();
      kept[name] = outputs[presentOf(name)];
    }
    this.length += tokens.length;
    return model.read(outputs.logits);
  }

  dispose() {
    for (const tensor of Object.values(this.kept)) tensor.dispose();
  }
}

/** Gives the greedy tokens and each one's logits. With `forced`, it goes on from those tokens and not from its own. */
export async function generate(model, prompt, {most, end, constants, forced}) {
  const [conversation, tokens, logits] = [new Conversation(model, {constants}), [], []];
  while (tokens.length < most && (tokens.length === 0 || tokens.at(-1) !== end)) {
    const {shape, values} = await conversation.extend(tokens.length === 0 ? prompt : [(forced ?? tokens)[tokens.length - 1]]);
    const last = values.slice(-shape.at(-1));
    logits.push(last);
    tokens.push(last.reduce((best, value, i) => value > last[best] ? i : best, 0));
  }
  conversation.dispose();
  return {tokens, logits};
}

export function expectSameLogits(got, wanted, tolerance) {
  expect(Math.max(...wanted.logits.map((logits, i) => relativeDifference(got.logits[i] ?? [], logits)))).toBeLessThan(tolerance);
}

export function expectSameGeneration(got, wanted, tolerance) {
  expect(got.tokens).toEqual(wanted.tokens);
  expectSameLogits(got, wanted, tolerance);
}
