/** The one rewrite of a plan on universal shaders. It fuses attention and its masks, since what has the scores' size may fit no buffer. */
import {indexMap, mapAxis} from '../../wgsl/index_map';
import {neededOf, type NodeList, temporary} from '../node';
import {isMeaning} from '../operation';
import {viewOperation} from '../primitive';
import {fuseAttention} from './attention';
import type {RewriteContext} from './context';

export function rewriteForUniversal(list: NodeList, context: RewriteContext): NodeList {
  const fused = fuseAttention(list, context);
  const nodes = fused.nodes.slice();
  /** Through a view even where it is not broadcast, so that the shader is the same. */
  const inLoad = (slot: number): number => {
    const {operation, inputs, size, dtype, kernel, isHostScalar} = nodes[slot];
    if (isHostScalar) return slot;
    const view = operation?.kind === 'view' ? temporary(operation, inputs, size, dtype, kernel) :
        temporary(viewOperation(indexMap([mapAxis(size, 1)])), [slot], size, dtype, kernel);
    return nodes.push({...view, isInLoad: true}) - 1;
  };
  for (const slot of fused.order) {
    const {operation, inputs} = nodes[slot];
    if (!isMeaning(operation, 'attention')) continue;
    const firstExtra = inputs.length - operation.attrs.extraInputs;
    nodes[slot] = {...nodes[slot], inputs: inputs.map((input, i) => i < firstExtra ? input : inLoad(input))};
  }
  return neededOf(nodes, fused.order);
}
