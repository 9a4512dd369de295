/** Finds what tuning would time, and runs an op in a variant of the spec's choice. */
import * as tf from '@tensorflow/tfjs-core';
import {warmUp} from 'tfjs-backend-webgpu-custom';
import {Selector} from '../../src/compiler/select';

/** Of the last tunable op that `build` adds. */
export function tunableOf(build) {
  const {graph} = tf.backend();
  let tunable;
  graph.add = (operation, ...rest) => {
    if (operation.kind === 'meaning') tunable = graph.plans.compiler.selector.selectionFor(operation).tunable ?? tunable;
    return Object.getPrototypeOf(graph).add.call(graph, operation, ...rest);
  };
  try {
    tf.tidy(() => void build());
  } finally {
    delete graph.add;
  }
  return tunable;
}

/** The keys that `warmUp` tunes for `fn`. Each has two candidates, since compiling all would take minutes. */
export async function keysTunedFor(fn) {
  const {selectionFor} = Selector.prototype;
  spyOn(Selector.prototype, 'selectionFor').and.callFake(function(...args) {
    const selection = selectionFor.apply(this, args);
    const {tunable} = selection;
    if (tunable !== null) selection.tunable = {...tunable, candidates: () => tunable.candidates().slice(0, 2)};
    return selection;
  });
  const set = spyOn(tf.backend().graph.runtime.choices, 'set').and.callThrough();
  await warmUp(fn, {tune: true});
  return set.calls.allArgs().map(([key]) => key);
}

/** The variant need not be among the candidates. */
export async function withVariant(config, work) {
  const {choices} = tf.backend().graph.runtime;
  choices.winnerFor = () => config;
  choices.version++;
  try {
    return await work();
  } finally {
    delete choices.winnerFor;
    choices.version++;
  }
}
