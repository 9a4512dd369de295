/** Records a model as it loads, and compiles the shaders that serve every size, so that no call waits for one. */
import type {WebGPUCustomBackend} from '../../api';
import type {Pipeline} from '../../runtime/execute/pipeline_cache';
import type {LoweredGraph} from '../lowering/lower';
import type {DeclaredTensor} from '../lowering/signature';
import type {Enter} from '../running/execution';
import {OnnxValue} from '../values/value';
import {isCache, samplesFor, type Situation} from './guesses';
import type {Segments} from './segments';

/** A smaller model is mostly a step of preprocessing. Its few shaders depend on where its inputs are, and any of them is fast enough. */
const LEAST_WEIGHTS = 2 ** 18;
/** A batch of 2 gives a recording that serves every batch. Some models leave open a size of image that is in truth fixed. */
const FIRST_GUESSES: readonly Situation[] = [
  {batch: 2, length: 40, past: 0, image: [384, 448]},
  {batch: 1, length: 40, past: 0, image: [384, 448]},
  {batch: 2, length: 40, past: 0, image: [224, 224]},
];
/** With the first guess, plans for these suit every length from 16 to 4,000. */
const LONGER_LENGTHS = [1600, 200];

/** Resolves once the shaders are compiled. Meanwhile, and later when the model is idle, it prepares faster plans for likely sizes. */
export async function prepare(
    backend: WebGPUCustomBackend, segments: Segments, graph: LoweredGraph, inputs: readonly DeclaredTensor[], enter: Enter,
    onProgress: (fraction: number) => void): Promise<void> {
  const {runtime} = backend.graph;
  const isLarge = graph.tensors.reduce((sum, tensor) => sum + OnnxValue.of(tensor).size, 0) >= LEAST_WEIGHTS;
  const isOpen = inputs.some(({dims}) => dims?.some(size => typeof size === 'string'));
  if (!isLarge && !isOpen) return;
  const samplesIn = (situation: Situation): ReturnType<typeof samplesFor> => samplesFor(inputs, graph.steeringInputs, situation);
  const needed = new Set<Pipeline>();
  const need = (situation: Situation, mayBeLoose: boolean): boolean => {
    const samples = samplesIn(situation);
    const plan = samples && enter(() => segments.anticipate(backend, samples, mayBeLoose))?.firstPlan;
    for (const pipeline of plan ? runtime.pipelinesFor(plan) : []) {
      needed.add(pipeline);
      void pipeline.compile();
    }
    return Boolean(plan);
  };
  const first = FIRST_GUESSES.find(situation => need(situation, true));
  if (first === undefined) return;
  const single = {...first, batch: 1};
  // A browser sends off the compiles so far only when the script pauses.
  await Promise.resolve();
  need(single, true);
  if (inputs.some(isCache)) need({...single, length: 1, past: first.length}, false);

  for (const length of isLarge ? [single.length, ...LONGER_LENGTHS] : []) {
    const samples = samplesIn({...single, length});
    if (samples !== null) segments.expect(samples);
  }
  let compiled = 0;
  const all = runtime.lifetime.guard(
      Promise.all([...needed].map(pipeline => pipeline.compile().then(() => onProgress(++compiled / needed.size)))));
  do {
    await Promise.race([all, new Promise(resolve => setTimeout(resolve))]);
  } while (compiled < needed.size && segments.chores.doFirst('when idle'));
  await all;
}
