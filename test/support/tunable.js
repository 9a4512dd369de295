/** Finds what tuning would time, and runs an op in a variant of the spec's choice. */
import * as tf from '@tensorflow/tfjs-core';

/** Of the last tunable op that `build` adds. */
export function tunableOf(build) {
  const {graph} = tf.backend();
  let tunable;
  const observer = meaning => tunable = graph.plans.compiler.selector.selectionFor(meaning).tunable ?? tunable;
  graph.meaningObservers.add(observer);
  tf.tidy(() => void build());
  graph.meaningObservers.delete(observer);
  return tunable;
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
