/** Finds the values from which sizes are computed, so that they can be kept exact and on the host. */
import {forSizes, MOST_HOST_ELEMENTS} from './host';
import {MOST_ELEMENTS_BEHIND_SIZES} from './limits';
import type {Run} from './operator';
import {NO_SLOT} from './slots';
import type {OnnxValue} from './value';

/** Each list has slots. */
export interface Flow {
  /** The inputs on whose elements the outputs depend. Shape has none. */
  readonly sources: readonly number[];
  /** The inputs whose elements the operator needs in JavaScript. */
  readonly sizes: readonly number[];
  readonly outputs: readonly number[];
  readonly hasDoubles: boolean;
}

function upstreamOf(slots: readonly number[], nodes: readonly Flow[]): Set<number> {
  const found = new Set(slots);
  for (const {sources, outputs} of [...nodes].reverse()) {
    if (outputs.some(slot => slot !== NO_SLOT && found.has(slot))) sources.forEach(slot => found.add(slot));
  }
  found.delete(NO_SLOT);
  return found;
}

/** The size has to be read in the end. Reading it before this node keeps what a tensor would lose. */
function readingEarly(run: Run, hasDoubles: boolean): Run {
  return (...inputs: (OnnxValue|undefined)[]) => {
    const reads = (hasDoubles || inputs.some(input => input?.fitsTensor === false)) &&
        inputs.every(input => input === undefined || input.host !== null || input.size <= MOST_HOST_ELEMENTS);
    return run(...(reads ? inputs.map(input => input?.readToHost()) : inputs) as OnnxValue[]);
  };
}

export class SizeFlow {
  /** Behind a size that depends on no input's data. */
  private readonly behindKnownSize: Set<number>;
  private readonly behindReadSize: Set<number>;

  /** The nodes are in the order in which they run. */
  constructor(nodes: readonly Flow[], inputs: readonly number[]) {
    const data = new Set(inputs);
    for (const {sources, outputs} of nodes) {
      if (sources.some(slot => slot !== NO_SLOT && data.has(slot))) outputs.forEach(slot => data.add(slot));
    }
    const sizes = nodes.flatMap(node => node.sizes);
    this.behindKnownSize = upstreamOf(sizes.filter(slot => !data.has(slot)), nodes);
    this.behindReadSize = upstreamOf(sizes.filter(slot => data.has(slot)), nodes);
  }

  /** A constant, on the host if a size needs it. */
  constant(slot: number, make: () => OnnxValue): OnnxValue {
    if (!this.behindKnownSize.has(slot)) return make();
    const value = forSizes(make);
    return value.size <= MOST_ELEMENTS_BEHIND_SIZES ? value.readToHost() : value;
  }

  adapted(run: Run, {outputs, hasDoubles}: Flow): Run {
    if (outputs.some(slot => this.behindKnownSize.has(slot))) return (...inputs) => forSizes(() => run(...inputs));
    return outputs.some(slot => this.behindReadSize.has(slot)) ? readingEarly(run, hasDoubles) : run;
  }
}
