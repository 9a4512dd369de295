/** Times the dispatches of one run of a session. */
import type {OnnxNode} from '../../api';
import type {OnnxModel} from '../../onnx/model';
import type {DispatchTiming} from '../../runtime/execute/timing';
import type {Engine} from '../engine';

/** Of a session on this engine. */
export interface OwnWork {
  readonly engine: Engine;
  readonly model: OnnxModel;
}

/** Runs that overlap see the same dispatches, and each must be told once. */
const told = new WeakSet<DispatchTiming>();

/** `start` is called at once. A run that fails has the dispatches that it came to. */
export function timeRun({engine: {backend: {graph}}, model}: OwnWork, start: () => Promise<unknown>): Promise<DispatchTiming[]> {
  const {nodes} = model;
  graph.computeAll();
  // An output that stays on the GPU may still be pending.
  const finish = (): void => graph.computeAll();
  return graph.runtime.time(() => start().then(finish, finish)).then(timings => {
    const own = timings.filter(timing => !told.has(timing) && timing.nodes.every(node => nodes.has(node)));
    for (const timing of own) told.add(timing);
    return own;
  });
}

/** Conversions of inputs and outputs belong to no node, and go by their kernels. */
export function describeDispatch({nodes, step}: DispatchTiming): OnnxNode {
  if (nodes.length === 0) return {name: step.label, opType: step.label};
  return {name: nodes.map(({name}) => name).join('+'), opType: [...new Set(nodes.map(({opType}) => opType))].join('+')};
}
