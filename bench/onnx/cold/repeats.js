/** Repeats a heavy call, or a chat's long prompt, to show what tuning in the background gains and costs. */
import {elapsedMs, mean} from '../../timing.js';
import {sample} from '../samples.js';
import {Text} from '../worker/decoder.js';
import {feedsOfCall} from '../worker/inputs.js';

const SAMPLES = 2 ** 12;
const CALLS_IN_MEAN = 10;

/** Each gives a function that makes one call, and gives a function for its first output's values. */
const CALLERS = {
  heavy(model, {calls: [inputs]}) {
    const feeds = feedsOfCall(inputs, 0).map(({name, values, shape}) => model.feed(name, values, shape));
    return async () => (await (await model.run(feeds)).read())[0];
  },
  chat: (model, {longPrompt, headSize}, shapes) => async () => {
    const text = new Text(model, 0, {shapes, headSize});
    const {logits} = await text.extend(longPrompt);
    text.dispose();
    return logits;
  },
};

export async function measureRepeats(page, workload, {repeats, shapes}) {
  if (!(workload.table in CALLERS)) throw new Error('--repeat is for heavy work and chats');
  const call = CALLERS[workload.table](await page.load(), workload, shapes);
  const times = [];
  let last;
  while (times.length < repeats) times.push(await elapsedMs(async () => last = await call()));
  const [firstMs, ...later] = times;
  return {
    firstMs, earlyCallsMs: mean(later.slice(0, CALLS_IN_MEAN)), lastCallsMs: mean(later.slice(-CALLS_IN_MEAN)),
    worstCallMs: Math.max(...later), ...page.counted(), times: {calls: times}, samples: {last: [sample(last(), SAMPLES)]},
  };
}
