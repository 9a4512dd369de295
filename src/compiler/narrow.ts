/** The pass that gives the large temporaries of a float16 model a storage format of 16 bits. No group or dispatch changes. */
import type {DeviceProfile} from '../device_profile';
import {LiveNode} from './live_node';
import type {PlanNode} from './node';
import type {Selected} from './select';
import type {BoundStep, StepTemplate} from './step_template';

/** Once one value is large enough, those this much smaller follow it, so that a model's layers keep sharing their shaders. */
const FOLLOWERS_RATIO = 16;

function narrowed(node: PlanNode): PlanNode {
  return Object.assign(node instanceof LiveNode ? new LiveNode(node, node.dim, node.lifted) : {...node}, {format: 'halfOrBfloat'} as const);
}

/** `bound` has everything in words, and shows which buffers are only ever loaded and stored by quads. Null if nothing changes. */
export function narrow(
    roundable: readonly number[], selected: Selected, bound: readonly BoundStep[], {leastNarrowElements}: DeviceProfile): Selected|null {
  if (roundable.length === 0) return null;
  const {nodes} = selected;
  const byQuads = new Set(bound.flatMap(({shader}) => shader.slots));
  for (const {shader, sharedBuffers} of bound) {
    // A result that is written into an input's buffer has that input's format.
    for (const slot of [...shader.singleReads, ...shader.singleWrites, ...sharedBuffers.flat()]) byQuads.delete(slot);
  }
  const slots = new Set(roundable.filter(slot => byQuads.has(slot) && nodes[slot].size * FOLLOWERS_RATIO >= leastNarrowElements));
  if (![...slots].some(slot => nodes[slot].size >= leastNarrowElements)) return null;
  return {...selected, nodes: nodes.map((node, slot) => slots.has(slot) ? narrowed(node) : node)};
}

/** All that is computed by the dispatches that store in 16 bits. */
export function slotsEndingNarrow(template: readonly StepTemplate[], bound: readonly BoundStep[], {nodes}: Selected): number[] {
  return template.flatMap(({computed}, i) => bound[i].shader.writes.some(slot => nodes[slot].format === 'halfOrBfloat') ? computed : []);
}
