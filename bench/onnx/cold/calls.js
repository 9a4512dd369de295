/** Times the calls that a model's file lists. A call makes its tensors from typed arrays, runs, and reads every output. */
import {profiled} from '../../profiling.js';
import {elapsedMs, mean, median, medianMs} from '../../timing.js';
import {sample} from '../samples.js';
import {feedsOfCall} from '../worker/inputs.js';

const SAMPLES_OF_OUTPUT = 2 ** 12;
/** An engine may record a call, and compile for that, only once it has come back. */
const FEWEST_CALLS_TO_SETTLE = 3;

export const PASSES = ['first pass', 'second pass', 'third pass', 'fourth pass'];

const converted = (model, feeds) => feeds.map(({name, values, shape}) => model.feed(name, values, shape));
const call = async (model, feeds) => (await model.run(feeds)).read();
const samplesOf = outputs => outputs.map((values, i) => sample(values(), SAMPLES_OF_OUTPUT, i));

export async function measureSizes(page, {calls, keepsValues}) {
  const feedsOfPass = pass => calls.map((inputs, i) => feedsOfCall(inputs, keepsValues ? i : pass * calls.length + i));
  const [times, samples] = [{}, {}];
  let model, earlyShaders;
  for (const [pass, part] of PASSES.entries()) {
    // Little other work comes between the load and the calls of a pass, as an engine could compile behind it.
    const [feeds, outputs] = [feedsOfPass(pass), []];
    model ??= await page.load();
    times[part] = [];
    await profiled(part, async () => {
      for (const each of feeds.map(unconverted => converted(model, unconverted))) {
        times[part].push(await elapsedMs(async () => outputs.push(...await call(model, each))));
        earlyShaders ??= page.counted().shaders;
      }
    });
    samples[part] = samplesOf(outputs);
  }
  const [[firstMs, ...unseen], second, , fourth] = Object.values(times);
  return {
    firstMs, newMeanMs: mean(unseen), newMs: median(unseen), newWorstMs: Math.max(...unseen),
    againMs: mean(second), fourthMs: mean(fourth), repeatedMs: median(fourth), ...page.counted(), earlyShaders, times, samples,
  };
}

export async function measureHeavy(page, {calls: [inputs]}, {warmUpMs, timingMs}) {
  const unconverted = [feedsOfCall(inputs, 0), feedsOfCall(inputs, 1)];
  const model = await page.load();
  const [firstFeeds, feeds] = unconverted.map(each => converted(model, each));
  let first;
  const firstMs = await profiled('first call', () => elapsedMs(async () => first = await call(model, firstFeeds)));
  const earlyShaders = page.counted().shaders;
  const settling = [];
  for (let shaders; settling.length < FEWEST_CALLS_TO_SETTLE || shaders < page.counted().shaders;) {
    shaders = page.counted().shaders;
    settling.push(await elapsedMs(() => call(model, feeds)));
    await page.compiled();
  }
  const warmMs = await medianMs(() => call(model, feeds), 2 * timingMs, {warmUpMs});
  const samples = {first: samplesOf(first), last: samplesOf(await call(model, feeds))};
  return {firstMs, warmMs, ...page.counted(), earlyShaders, times: {'first calls': [firstMs, ...settling]}, samples};
}
