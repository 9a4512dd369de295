/** Times the pipelines of transformers.js, from the text to the result. */
import {elapsedMs, mean} from '../timing.js';

const WORDS = ('the harbour was quiet before a storm came over from the west and every boat returned while children ' +
    'counted lighthouses, mathematicians argued about unpredictable weather, and somebody sold oranges.').split(' ');
const SAMPLED_LOGITS = 256;
const TOP_K = 50;

/** Both engines get the same texts in the same order. Each pass has the same spread of lengths, but other texts. */
function textsOf(pass, {textCount, mostWords}) {
  let state = pass + 1;
  const random = () => (state = Math.imul(state, 1664525) + 1013904223 >>> 0) / 2 ** 32;
  const textOf = length => Array.from({length}, () => WORDS[Math.floor(random() * WORDS.length)]).join(' ');
  return Array.from({length: textCount}, (_, i) => [random(), textOf(Math.ceil((i + random()) / textCount * mostWords))])
      .sort(([a], [b]) => a - b).map(([, text]) => text);
}

/** The results of `work`, which runs once and then until the time is up. */
export async function repeatFor(ms, work) {
  const [start, results] = [performance.now(), []];
  do results.push(await work(results.length));
  while (performance.now() - start < ms);
  return results;
}

/** Also gives the time inside `session.run`. The rest is the library's own tokenizing and pooling, which no engine changes. */
async function timeWithEngine(session, work) {
  const {run} = session;
  let engineMs = 0;
  session.run = async (...args) => {
    let outputs;
    engineMs += await elapsedMs(async () => outputs = await run.apply(session, args));
    return outputs;
  };
  const ms = await elapsedMs(work);
  delete session.run;
  return {ms, engineMs};
}

export async function measureEmbeddings(pipe, batchSize, settings) {
  let samples;
  const msPerText = async pass => {
    const texts = textsOf(pass, settings);
    const results = [];
    const {ms, engineMs} = await timeWithEngine(pipe.model.sessions.model, async () => {
      for (let i = 0; i < texts.length; i += batchSize) {
        results.push(await pipe(texts.slice(i, i + batchSize), {pooling: 'mean', normalize: true}));
      }
    });
    if (pass === 0) samples = results.map(({data}) => [...data]);
    return {ms: ms / texts.length, engineMs: engineMs / texts.length};
  };
  const warmUp = [];
  while (warmUp.length < settings.warmUpPasses) warmUp.push(await msPerText(1e6 + warmUp.length));
  const passes = await repeatFor(settings.timingMs, msPerText);
  const meanOf = name => mean(passes.map(pass => pass[name]));
  return {coldMs: warmUp[0]?.ms, earlyMs: warmUp[1]?.ms, ms: meanOf('ms'), engineMs: meanOf('engineMs'), samples};
}

/** With `seed`, a function that restarts the library's random numbers, tokens are sampled. Both engines then make the same draws. */
export async function measureGeneration(pipe, settings, seed) {
  const {tokenCount, mostWords} = settings;
  const prompt = Array.from({length: Math.floor(mostWords / 4)}, (_, i) => WORDS[i % WORDS.length]).join(' ');
  const generate = async count => {
    const [times, tokens, samples] = [[], [], []];
    const streamer = {
      put([ids]) {
        times.push(performance.now());
        tokens.push(Number(ids.at(-1)));
      },
      end() {},
    };
    const sample = (_, logits) => {
      const {data} = logits;
      samples.push(Array.from({length: SAMPLED_LOGITS}, (_, i) => data[Math.floor(data.length * (i + 0.5) / SAMPLED_LOGITS)]));
      return logits;
    };
    seed?.();
    const choice = seed === undefined ? {do_sample: false} : {do_sample: true, top_k: TOP_K, temperature: 0.8};
    // No token ends the text.
    await pipe(prompt, {max_new_tokens: count, eos_token_id: -1, ...choice, streamer, logits_processor: [sample]});
    // The first call of the streamer has the prompt.
    return {firstTokenMs: times[1] - times[0], ms: (times.at(-1) - times[1]) / (times.length - 2), tokens: tokens.slice(1), samples};
  };
  const [cold] = await repeatFor(settings.warmUpMs, () => generate(Math.min(tokenCount, 16)));
  let runs;
  const all = await timeWithEngine(pipe.model.sessions.model, async () => {
    runs = await repeatFor(settings.timingMs, () => generate(tokenCount));
  });
  const ms = mean(runs.map(run => run.ms));
  return {...runs.at(-1), coldFirstTokenMs: cold.firstTokenMs, ms, tokensPerSecond: 1000 / ms, engineShare: all.engineMs / all.ms};
}
