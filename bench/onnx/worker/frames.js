/** Times a model whose shapes stay. A frame makes the inputs from typed arrays, runs, and reads every output. */
import {elapsedMs, medianMs} from '../../timing.js';
import {sample} from '../samples.js';
import {makeFeeds} from './inputs.js';

const MOST_SAMPLES = 2 ** 20;

export async function measureFrames(engine, model, {shapes, warmUpMs, timingMs, isProfiled}) {
  const feeds = makeFeeds(model, shapes);
  const frame = async () => (await model.run(feeds)).read();
  const samplesOf = outputs => outputs.map(values => sample(values(), MOST_SAMPLES));
  let first;
  const firstMs = await elapsedMs(async () => first = await frame());
  await frame();
  await model.settle?.();
  const ms = await medianMs(frame, 2 * timingMs, {warmUpMs});
  return {
    ms, firstMs, note: model.whyEager?.(), samples: {first: samplesOf(first), last: samplesOf(await frame())},
    profiles: isProfiled && model.listDispatches ? {frame: await model.listDispatches(frame)} : undefined,
  };
}
