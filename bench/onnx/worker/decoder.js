/** Times a language model. Its cache stays on the GPU, and its logits are read. Tokens are seeded, so all engines get the same. */
import {hash} from '../../seeded.js';
import {elapsedMs, mean, median, medianMs} from '../../timing.js';
import {sample} from '../samples.js';
import {isPast} from './cache_names.js';

const SAMPLES_OF_PROMPT = 2 ** 18;
const SAMPLES_OF_TOKEN = 2 ** 11;
const MOST_LATE_TOKENS = 48;
/** For a model that does not declare its own. */
const SMALL_VOCABULARY = 256;

/** A cache starts empty. A layer's state has a fixed shape, and starts as zeros. */
function firstShapeOf({name, shape}, {shapes, headSize: listedSize}) {
  if (shape?.length > 1 && shape.slice(1).every(size => size > 0)) return [1, ...shape.slice(1)];
  const [, heads, , declaredSize] = shapes[name] ?? shapes[''] ?? shape ?? [];
  const headSize = declaredSize > 0 ? declaredSize : listedSize;
  if (!(heads > 0 && headSize > 0)) throw new Error(`the heads of ${name} are dynamic. Name an empty cache, as in MODEL.onnx:1x3x0x64`);
  return [1, heads, 0, headSize];
}

/** By input. Making millions of zeros for each text would leave the GPU idle, and so lower its clocks. */
const firstPasts = new WeakMap();

export class Text {
  length = 0;

  /** `sizes` has the `shapes` of the command line, and may have the `headSize` of a list of calls. */
  constructor(model, seed, sizes) {
    const words = model.outputs.find(({name}) => name === 'logits')?.shape?.at(-1);
    Object.assign(this, {model, seed, sizes, words: words > 0 ? words : SMALL_VOCABULARY});
  }

  feedOf(input, count) {
    const feed = (shape, at) =>
      this.model.feed(input.name, new Int32Array(shape.reduce((a, b) => a * b)).map((_, i) => at(this.length + i % shape.at(-1))), shape);
    if (isPast(input)) {
      if (!firstPasts.has(input)) firstPasts.set(input, feed(firstShapeOf(input, this.sizes), () => 0));
      return firstPasts.get(input);
    }
    if (input.name === 'input_ids') return feed([1, count], position => hash(position, this.seed) % this.words);
    // Qwen3.5 has three streams of positions, which are alike in a text.
    if (input.name === 'position_ids') return feed([...input.shape?.slice(0, -2) ?? [], 1, count], position => position);
    if (input.name === 'attention_mask') return feed([1, this.length + count], () => 1);
    throw new Error(`the race does not know what to give a decoder as ${input.name}`);
  }

  /** Appends tokens and reads the named outputs. Gives the time, and a function for the first output's values. */
  async extend(count, names = ['logits']) {
    const feeds = this.model.inputs.filter(input => this.cache === undefined || !isPast(input)).map(input => this.feedOf(input, count));
    let logits;
    const ms = await elapsedMs(async () => {
      const {read, cache} = await this.model.run(feeds, this.cache);
      this.cache = cache;
      [logits] = await read(names);
    });
    this.length += count;
    return {ms, logits};
  }

  /** The time of each of `count` tokens, and samples of their logits. */
  async generate(count) {
    const [times, samples] = [[], []];
    for (let i = 0; i < count; i++) {
      const {ms, logits} = await this.extend(1);
      times.push(ms);
      samples.push(sample(logits(), SAMPLES_OF_TOKEN, i));
    }
    return {times, samples};
  }

  dispose() {
    for (const tensor of Object.values(this.cache ?? {})) tensor.dispose();
  }
}

export async function measureDecoder(engine, model, settings) {
  const {promptLength, tokenCount, lateLength, warmUpMs, timingMs} = settings;
  const profiles = settings.isProfiled && model.listDispatches ? {} : undefined;
  const profile = async (part, work) => profiles && (profiles[part] = await model.listDispatches(work));
  const withText = async (seed, work) => {
    const text = new Text(model, seed, settings);
    return work(text).finally(() => text.dispose());
  };
  const write = async text => {
    const {ms: promptMs, logits} = await text.extend(promptLength);
    const promptSample = sample(logits(), SAMPLES_OF_PROMPT);
    const {times, samples} = await text.generate(tokenCount);
    const cacheBytes = Object.values(text.cache).reduce((sum, {size}) => sum + 4 * size, 0);
    const memory = engine.memory && {gpuBytes: engine.memory.bytes, peakBytes: engine.memory.peakBytes, cacheBytes};
    const note = model.whyEager?.();
    if (text.seed === 1) await profile('token', () => text.extend(1));
    return {promptMs, times, memory, note, samples: [promptSample, ...samples]};
  };
  const writeLate = async text => {
    while (text.length < lateLength) {
      await text.extend(Math.min(promptLength, lateLength - text.length), []);
      await engine.finished();
    }
    await model.settle?.();
    const generated = await text.generate(Math.min(tokenCount, MOST_LATE_TOKENS));
    await profile('late token', () => text.extend(1));
    return generated;
  };

  const [first, second] = [await withText(0, write), await withText(1, write)];
  let prompted;
  const prompt = () => withText(2, async text => prompted = await text.extend(promptLength));
  // The texts have warmed most of it.
  const promptMs = await medianMs(prompt, timingMs, {warmUpMs: warmUpMs / 4});
  const samples = {first: first.samples, second: second.samples, prompt: [sample(prompted.logits(), SAMPLES_OF_PROMPT)]};
  await profile('prompt', prompt);
  const late = lateLength > 0 && (engine.isOurs || settings.checksLate) ? await withText(3, writeLate) : undefined;
  return {
    firstPromptMs: first.promptMs, promptMs, firstTextMs: median(first.times), firstTextMeanMs: mean(first.times),
    secondTextMs: median(second.times), lateMs: late && median(late.times), ...second.memory, note: second.note, profiles,
    samples: {...samples, late: late?.samples},
  };
}
