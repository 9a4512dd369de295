/** What `session.run` adds to `execute`, on the very model that the session holds. Both upload their inputs and read the first output. */
import * as tf from '@tensorflow/tfjs-core';
import {Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {elapsedMs} from '../timing.js';
import {repeatFor} from './pipelines.js';

const MOST_CALLS_IN_A_ROW = 16;
const isPast = name => name.startsWith('past_key_values');
const presentOf = name => name.replace('past_key_values', 'present');
const median = values => values.sort((a, b) => a - b)[values.length >> 1];

function throughSession(session) {
  return {
    integers: (values, shape) => new Tensor('int64', BigInt64Array.from(values, BigInt), shape),
    empty: (type, shape) => new Tensor(type, type === 'float16' ? new Uint16Array() : new Float32Array(), shape),
    run: feeds => session.run(feeds),
  };
}

function direct({handler: {engine, model}, outputNames}) {
  return {
    integers: (values, shape) => engine.enter(() => tf.tensor(values, shape, 'int32')),
    empty: (_, shape) => engine.enter(() => tf.zeros(shape)),
    async run(feeds) {
      const outputs = engine.enter(() => model.execute(feeds));
      await outputs[outputNames[0]].data();
      return outputs;
    },
  };
}

/** The time of each call but the first, which for a decoder is the prompt. */
async function timeCalls({inputMetadata}, way, {length, calls}) {
  const pasts = inputMetadata.filter(({name}) => isPast(name));
  let cache = Object.fromEntries(pasts.map(({name, type, shape}) => [name, way.empty(type, [1, shape[1], 0, shape[3]])]));
  const times = [];
  for (let call = 0; call <= calls; call++) {
    const [start, total] = pasts.length > 0 && call > 0 ? [length + call - 1, length + call] : [0, length];
    const positions = Int32Array.from({length: total - start}, (_, i) => start + i);
    const values = {input_ids: positions, position_ids: positions, attention_mask: new Int32Array(total).fill(1)};
    const feeds = {...cache};
    for (const {name} of inputMetadata.filter(({name}) => !isPast(name))) {
      const integers = values[name] ?? new Int32Array(total);
      feeds[name] = way.integers(integers, [1, integers.length]);
    }
    times.push(await elapsedMs(async () => {
      const outputs = await way.run(feeds);
      cache = Object.fromEntries(pasts.map(({name}) => [name, outputs[presentOf(name)]]));
      for (const name in outputs) if (!name.startsWith('present')) outputs[name].dispose();
      for (const name in feeds) feeds[name].dispose();
    }));
  }
  for (const name in cache) cache[name].dispose();
  return times.slice(1);
}

export async function measureAdapter(session, {mostWords, tokenCount, warmUpMs, timingMs}) {
  const sizes = {length: Math.floor(mostWords / 4), calls: Math.min(tokenCount, MOST_CALLS_IN_A_ROW)};
  const both = async () => [await timeCalls(session, throughSession(session), sizes), await timeCalls(session, direct(session), sizes)];
  await repeatFor(warmUpMs / 2, both);
  const rounds = await repeatFor(timingMs, both);
  const [runMs, executeMs] = [0, 1].map(way => median(rounds.flatMap(round => round[way])));
  return {runMs, executeMs, addedShare: runMs / executeMs - 1};
}
