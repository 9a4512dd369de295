/**
 * A decoder's token is bound by its number of dispatches. So its attention takes in the appends to its caches, and the rotations and
 * the norms of each head before those, as far as the device has bindings for them.
 */
import {PARTS, type TokenWork} from '../../programs/attention/attention';
import {decide} from '../../symbolic/derived';
import {type Dim, equal, exactQuotient, isAlwaysMultiple, multiply, subtract, type Symbolic} from '../../symbolic/dim';
import {isRowBroadcast} from '../../wgsl/index_map';
import {dimOf, flatTypeOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, usersOf} from '../node';
import {isMeaning, type Meaning, meaning, sizesOf, unpacks} from '../operation';
import type {DecoderAttention} from '../select/loader_meanings';

type Nodes = readonly PlanNode[];
type Decoder = Symbolic<DecoderAttention>;

/** Some of the work. `parts` are the slots of the query and of any new key and value before it, and `inputs` are what else it reads. */
interface Taken extends Omit<Symbolic<TokenWork>, 'appends'> {
  readonly parts: readonly number[];
  readonly inputs: readonly number[];
}

export function withAttention(nodes: Nodes, slot: number, attrs: Decoder, inputs: readonly number[]): PlanNode {
  const types = inputs.map(input => flatTypeOf(nodes[input]));
  return recomputed(nodes[slot], meaning('decoderAttention', attrs, types, sizesOf(nodes[slot].operation as Meaning).result), inputs);
}

/** `attentions` are the slots of those that read stores. */
export function takeInTokenWork(list: NodeList, attentions: readonly number[], maxBindings: number): NodeList {
  const [nodes, finder] = [list.nodes.slice(), new TokenWorkFinder(list, attentions, maxBindings)];
  for (const slot of attentions) nodes[slot] = finder.rewritten(slot) ?? nodes[slot];
  const takenIn = new Set(attentions.flatMap(slot => nodes[slot].updates));
  return neededOf(nodes, list.order.filter(slot => !takenIn.has(slot)));
}

class TokenWorkFinder {
  private readonly nodes: Nodes;
  private readonly users: number[][];

  constructor(list: NodeList, private readonly attentions: readonly number[], private readonly maxBindings: number) {
    this.nodes = list.nodes;
    this.users = usersOf(list);
  }

  rewritten(slot: number): PlanNode|null {
    const {nodes} = this;
    const attrs = sizesOf(nodes[slot].operation as Meaning<'decoderAttention'>).attrs;
    const {attention} = attrs;
    const [q, keySlot, valueSlot, ...rest] = nodes[slot].inputs;
    const appends = keySlot !== valueSlot && this.mayAppend(slot, keySlot, attention.keys, attention.headSize) &&
        this.mayAppend(slot, valueSlot, attention.keys, attention.valueSize);
    if (!appends && attention.queries !== 1) return null;
    const [[k, keyStore], [v, valueStore]] = [nodes[keySlot].inputs, nodes[valueSlot].inputs];
    const choices: Taken[] = [{parts: appends ? [q, k, v] : [q], inputs: [], rotation: null, normalized: []}];
    const consider = (more: Taken|null): void => void (more && choices.unshift(more));
    consider(this.withRotation(choices[0], attention));
    choices[0].parts.forEach((_, i) => consider(this.withNorm(choices[0], i, i < 2 ? attention.headSize : attention.valueSize)));
    for (const {parts, inputs: more, rotation, normalized} of appends ? choices : choices.slice(0, -1)) {
      const inputs = appends ? [...parts, ...rest, ...more, keyStore, valueStore] : [...parts, keySlot, valueSlot, ...rest, ...more];
      if (!this.canBind(inputs)) continue;
      const node = withAttention(nodes, slot, {...attrs, attention: {...attention, token: {appends, rotation, normalized}}}, inputs);
      return appends ? {...node, updates: [keySlot, valueSlot]} : node;
    }
    return null;
  }

  /** Whether the cache gains only its last row, and is read by nothing but this attention and later ones that borrow it. */
  private mayAppend(slot: number, cache: number, keys: Dim, width: Dim): boolean {
    const {start, length} = sizesOf(this.nodes[cache].operation as Meaning<'append'>).attrs;
    const users = this.users[cache];
    return users[0] === slot && users.every(user => this.attentions.includes(user)) && length === width && isAlwaysMultiple(width, 4) &&
        equal(start, multiply(subtract(keys, 1), width));
  }

  private withRotation(taken: Taken, {batches, queries, headSize}: Decoder['attention']): Taken|null {
    const {nodes} = this;
    const turned = taken.parts.slice(0, 2);
    if (queries !== 1 || !turned.every(part => this.isSpare(part) && isMeaning(nodes[part].operation, 'rotary'))) return null;
    const turns = turned.map(part => ({...sizesOf(nodes[part].operation as Meaning<'rotary'>), slots: nodes[part].inputs}));
    const [{attrs, inputs, result: {shape: [sequences]}, slots: [, cos, sin]}] = turns;
    const heads = exactQuotient(batches, sequences);
    const areAlike = turns.every(({attrs: own, result: {shape: [batch, , tokens, , width]}, slots}) =>
        tokens === 1 && width === headSize && batch === sequences && JSON.stringify(own) === JSON.stringify(attrs) &&
        this.isSameValue(cos, slots[1]) && this.isSameValue(sin, slots[2]));
    if (!areAlike || heads === null) return null;
    return {
      ...taken, rotation: {...attrs, heads, tableRows: inputs[1].shape[0]},
      parts: [...turns.map(({slots}) => slots[0]), ...taken.parts.slice(2)], inputs: [cos, sin, ...turns.map(({slots}) => slots[3])],
    };
  }

  /** Where that part is x * rsqrt(mean(x * x) + epsilon) * gain for each head, as the loader's RMS normalizations write it. */
  private withNorm(taken: Taken, part: number, headSize: Dim): Taken|null {
    const {nodes} = this;
    const operandsOf = (slot: number|undefined, name: string): readonly (number|undefined)[] => {
      const operation = slot !== undefined && nodes[slot].dtype === 'float32' && this.isSpare(slot) ? nodes[slot].operation : null;
      const isWanted = operation?.kind === 'view' ? name === 'view' : operation !== null && 'name' in operation && operation.name === name;
      return isWanted ? nodes[slot as number].inputs : [];
    };
    const [scaled, gain] = operandsOf(taken.parts[part], 'Multiply');
    const [x, spread] = operandsOf(scaled, 'Multiply');
    const [mean, epsilon] = operandsOf(operandsOf(operandsOf(spread, 'view')[0], 'Rsqrt')[0], 'Add');
    const [squared] = operandsOf(operandsOf(mean, 'reduce')[0], 'Square');
    if (squared === undefined || squared !== x || !nodes[epsilon as number].isHostScalar) return null;
    const {how, axis} = sizesOf(nodes[mean as number].operation as Meaning<'reduce'>).attrs;
    const view = nodes[spread as number].operation;
    const isOfHeads = how === 'mean' && axis.length === headSize && axis.inner === 1 && view?.kind === 'view' &&
        decide(isRowBroadcast, view.map, dimOf(nodes[mean as number]), headSize);
    if (!isOfHeads || this.nodes[gain as number].size !== this.nodes[x].size) return null;
    return {
      ...taken, normalized: [...taken.normalized, PARTS[part]], parts: taken.parts.map((slot, i) => i === part ? x : slot),
      inputs: [...taken.inputs, gain as number, epsilon as number],
    };
  }

  private isSpare(slot: number): boolean {
    return this.nodes[slot].keep === Keep.No && this.users[slot].length === 1;
  }

  /** Each reader of a packed table has a node of its own that unpacks it. */
  private isSameValue(a: number, b: number): boolean {
    const [{operation, inputs}, other] = [this.nodes[a], this.nodes[b]];
    return a === b ||
        (unpacks(operation) && operation === other.operation && inputs.every((input, i) => this.isSameValue(input, other.inputs[i])));
  }

  /** For a dispatch with these inputs that computes nothing but views and unpacks weights. Elementwise work may bring a fault buffer. */
  private canBind(inputs: readonly number[]): boolean {
    const {nodes} = this;
    const sourcesOf = (slot: number): number[] => {
      const {operation, inputs: own} = nodes[slot];
      return operation?.kind === 'view' || unpacks(operation) ? own.flatMap(sourcesOf) : [slot];
    };
    const buffers = [...new Set(inputs.flatMap(sourcesOf))].filter(slot => !nodes[slot].isHostScalar);
    const mayAssert = buffers.some(slot => nodes[slot].operation !== null && nodes[slot].operation.kind !== 'meaning');
    return buffers.length + Number(mayAssert) < this.maxBindings;
  }
}
