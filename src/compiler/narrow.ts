/**
 * The pass that gives temporaries a storage format narrower than a word: 16 bits to the large ones of a float16 model, and 8 to
 * quantized ones. No group or dispatch changes.
 */
import type {DeviceProfile} from '../device_profile';
import type {StorageFormat} from '../wgsl/storage';
import {LiveNode} from './live_node';
import type {NodeList, PlanNode} from './node';
import type {Selected} from './select';
import type {BoundStep, StepTemplate} from './step_template';

/** Once one value is large enough, those this much smaller follow it, so that a model's layers keep sharing their shaders. */
const FOLLOWERS_RATIO = 16;

function narrowed(node: PlanNode, format: StorageFormat|undefined): PlanNode {
  if (format === undefined) return node;
  return Object.assign(node instanceof LiveNode ? new LiveNode(node, node.dim, node.lifted) : {...node}, {format});
}

/** The slots whose buffers only accessors read, and only stores of quads write. */
function narrowableSlots({nodes, order}: Selected, bound: readonly BoundStep[]): Set<number> {
  const slots = new Set(bound.flatMap(({shader}) => shader.slots));
  for (const {shader, sharedBuffers} of bound) {
    // A result that is written into an input's buffer has that input's format.
    for (const slot of [...shader.singleWrites, ...sharedBuffers.flat()]) slots.delete(slot);
  }
  for (const {operation, inputs} of order.map(slot => nodes[slot])) {
    if (operation?.kind === 'program' && operation.program.arrays !== undefined) inputs.forEach(input => slots.delete(input));
  }
  return slots;
}

/** Of the slots that could have 16 bits, those that gain by it. */
function worthHalving(slots: readonly number[], {nodes}: Selected, bound: readonly BoundStep[], leastElements: number): number[] {
  const singleReads = new Set(bound.flatMap(({shader}) => shader.singleReads));
  const large = slots.filter(slot => !singleReads.has(slot) && nodes[slot].size * FOLLOWERS_RATIO >= leastElements);
  return large.some(slot => nodes[slot].size >= leastElements) ? large : [];
}

/** `bound` has everything in words, and shows how each buffer is loaded and stored. Null if nothing changes. */
export function narrow(
    {roundable = [], bytes = new Map()}: Pick<NodeList, 'roundable'|'bytes'>, selected: Selected, bound: readonly BoundStep[],
    {leastNarrowElements}: DeviceProfile): Selected|null {
  if (roundable.length === 0 && bytes.size === 0) return null;
  const {nodes} = selected;
  const narrowable = narrowableSlots(selected, bound);
  // Bytes are exact and cheap to load, so they need no least size, and may be loaded one by one.
  const formats = new Map<number, StorageFormat>([...bytes].filter(([slot]) => narrowable.has(slot)));
  // A rewrite may have put rounded rows into a slot of floats.
  const floats = roundable.filter(slot => narrowable.has(slot) && nodes[slot].dtype === 'float32');
  for (const slot of worthHalving(floats, selected, bound, leastNarrowElements)) formats.set(slot, 'halfOrBfloat');
  return formats.size === 0 ? null : {...selected, nodes: nodes.map((node, slot) => narrowed(node, formats.get(slot)))};
}

/** All that is computed by the dispatches that store in a format which this pass has given. */
export function slotsEndingNarrow(template: readonly StepTemplate[], bound: readonly BoundStep[], {nodes}: Selected): number[] {
  const isNarrowed = (slot: number): boolean => !['word', 'half'].includes(nodes[slot].format);
  return template.flatMap(({computed}, i) => bound[i].shader.writes.some(isNarrowed) ? computed : []);
}
