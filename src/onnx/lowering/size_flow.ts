/** Finds the values from which sizes and conditions are computed, so that they can be kept exact and on the host. */
import {atMost} from '../../symbolic/dim';
import {MOST_ELEMENTS_BEHIND_SIZES} from '../limits';
import type {Flow} from '../operators/operator';
import {NO_SLOT, type Run, type Step} from '../running/slots';
import {forSizes, MOST_HOST_ELEMENTS} from '../values/host';
import type {OnnxValue} from '../values/value';

/** All that flows lead to from `start`. Loops make circles, so no one order of the flows would do. */
function reachedFrom(start: readonly number[], flows: readonly Flow[], from: 'sources'|'outputs', to: 'sources'|'outputs'): Set<number> {
  const leaving = new Map<number, Flow[]>();
  for (const flow of flows) {
    for (const slot of flow[from]) {
      if (slot !== NO_SLOT && leaving.get(slot)?.push(flow) === undefined) leaving.set(slot, [flow]);
    }
  }
  const [found, followed] = [new Set(start), new Set<Flow>()];
  for (const slot of found) {
    for (const flow of leaving.get(slot) ?? []) {
      if (followed.size < followed.add(flow).size) flow[to].forEach(next => found.add(next));
    }
  }
  found.delete(NO_SLOT);
  return found;
}

/** The size has to be read in the end. Reading it before this node keeps what a tensor would lose. */
function readsEarly(inputs: readonly OnnxValue[], {reads}: Step, hasDoubles: boolean): boolean {
  // The node's own sizes, such as the open end of a Slice, never become tensors.
  return (hasDoubles || inputs.some(input => input?.fitsTensor === false && !reads?.(inputs).includes(input))) &&
      inputs.every(input => input === undefined || input.isOnHost || atMost(input.count, MOST_HOST_ELEMENTS));
}

/** Picks a step's sizes among its inputs. */
export function readsOf(inputs: readonly number[], sizes: readonly number[]): Step['reads'] {
  const positions = inputs.flatMap((slot, position) => slot !== NO_SLOT && sizes.includes(slot) ? position : []);
  return positions.length === 0 ? undefined : values => positions.map(position => values[position]);
}

export class SizeFlow {
  /** Behind a size that depends on no input's data. */
  private readonly behindKnownSize: Set<number>;
  private readonly behindReadSize: Set<number>;
  private readonly readSizes: Set<number>;

  /** `data` are the slots whose elements only a run knows. */
  constructor(flows: readonly Flow[], data: readonly number[]) {
    const fromData = reachedFrom(data, flows, 'sources', 'outputs');
    const sizes = flows.flatMap(flow => flow.sizes);
    this.behindKnownSize = reachedFrom(sizes.filter(slot => !fromData.has(slot)), flows, 'outputs', 'sources');
    this.readSizes = new Set(sizes.filter(slot => fromData.has(slot)));
    this.behindReadSize = reachedFrom([...this.readSizes], flows, 'outputs', 'sources');
  }

  /** Whether it is a size or a condition that depends on an input's data. */
  isRead(slot: number): boolean {
    return this.readSizes.has(slot);
  }

  /** Whether a size or a condition is computed from the elements of this input. */
  steers(slot: number): boolean {
    return this.behindReadSize.has(slot);
  }

  /** A constant, on the host if a size needs it. */
  constant(slot: number, make: () => OnnxValue): OnnxValue {
    if (!this.behindKnownSize.has(slot)) return make();
    const value = forSizes(make);
    return value.size <= MOST_ELEMENTS_BEHIND_SIZES ? value.readToHost() : value;
  }

  adapted(step: Step & {readonly run: Run}, hasDoubles: boolean): Step {
    const {run, reads, outputs} = step;
    if (outputs.some(slot => this.behindKnownSize.has(slot))) {
      return {...step, run: (...inputs: OnnxValue[]) => forSizes(() => run(...inputs))};
    }
    if (!outputs.some(slot => this.behindReadSize.has(slot))) return step;
    return {
      ...step,
      run: (...inputs: OnnxValue[]) => run(...readsEarly(inputs, step, hasDoubles) ? inputs.map(input => input?.readToHost()) : inputs),
      reads: inputs => readsEarly(inputs, step, hasDoubles) ? inputs : reads?.(inputs) ?? [],
    };
  }
}
