/** The pass that replaces each meaning with the programs that suit its sizes and the device. */
import type {DeviceProfile} from '../device_profile';
import type {Chooser} from '../tuning/choices';
import {type NodeList, type PlanNode, recomputed, temporary} from './node';
import {isMeaning, type Meaning, type Operation} from './operation';
import {MEANINGS, type Meanings} from './select/meanings';
import {Selection} from './select/selection';

export interface Selected extends NodeList {
  /** Whether any program was chosen for a class of sizes, and so may be slower than the best for these. */
  readonly isGeneral: boolean;
  /** The slots whose sizes change from call to call. */
  readonly changing: readonly number[];
}

export class Selector {
  private readonly exact = new WeakMap<Meaning, Selection>();
  private readonly general = new WeakMap<Meaning, Selection>();

  constructor(private readonly profile: DeviceProfile, private readonly chooser: Chooser) {}

  /** `earlier` are the nodes that a list of the same structure had, after its rewrites, when it was first met. */
  select({nodes, order}: NodeList, earlier: readonly PlanNode[]): Selected {
    const selected: PlanNode[] = nodes.slice();
    const newOrder: number[] = [];
    const changing: number[] = [];
    let isGeneral = false;
    for (const slot of order) {
      const node = nodes[slot];
      const changes = node.size !== earlier[slot]?.size;
      if (changes) changing.push(slot);
      if (node.operation?.kind === 'meaning') {
        const selection = this.selectionFor(node.operation, earlier[slot]?.operation);
        const slots = node.inputs.slice();
        isGeneral ||= selection.isGeneral;
        selection.stages.forEach(({operation, inputs, size, dtype}, i, {length}) => {
          const inputSlots = inputs.map(index => slots[index]);
          if (i === length - 1) return void (selected[slot] = recomputed(node, operation, inputSlots));
          if (changes || selection.isGeneral) changing.push(selected.length);
          slots.push(selected.length);
          newOrder.push(selected.length);
          selected.push(temporary(operation, inputSlots, size, dtype, node.kernel));
        });
      }
      newOrder.push(slot);
    }
    return {nodes: selected, order: newOrder, isGeneral, changing};
  }

  selectionFor(meaning: Meaning, earlier: Operation|null = null): Selection {
    const reference = earlier !== meaning && isMeaning(earlier, meaning.name) ? this.selectionFor(earlier) : null;
    const isExact = reference === null || reference.sizes.length === 0;
    const known = (isExact ? this.exact : this.general).get(meaning);
    if (known !== undefined && (isExact || known.earlier === reference)) return known;
    const selection = new Selection(meaning.inputs, meaning.result, this.profile, this.chooser, isExact ? null : reference);
    (MEANINGS as Meanings)[meaning.name](meaning.attrs as never, selection);
    (isExact ? this.exact : this.general).set(meaning, selection);
    return selection;
  }
}
