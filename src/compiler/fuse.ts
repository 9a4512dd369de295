/**
 * The pass that sorts values into groups, one for each dispatch.
 *
 * An elementwise value either joins the group that computes one of its inputs, or floats: it stays a term that
 * is computed inside whatever reads it. A floating value is placed in a group when it must be in a buffer.
 *
 * Its groups are used again for other sizes. So whatever it relies on must be in `traitsOf`, or be checked by `Group.fits`.
 */
import type {WebGPUProgram} from '../programs/program';
import {chainableRows, Group} from './group';
import {Keep, type NodeList, type PlanNode, usersOf} from './node';
import {type Operation, unpacks} from './operation';
import {computing, holdAssertions, referenceTo, slotsReadBy, type Term} from './term';

export interface FusionOptions {
  readonly enabled: boolean;
  readonly maxBindings: number;
}

// Operation counts. They bound compile time, and the work that is repeated when a term is used twice.
const MAX_GROUP_COST = 96;
export const MAX_TERM_COST = 32;
const MAX_REPEATED_COST = 8;
const MAX_CHAINED_REDUCTIONS = 4;

const LOAD_FUSIONS = ['none', 'views', 'any'];

export function fuse(list: NodeList, options: FusionOptions): Group[] {
  return new Fusion(list, options).run();
}

/** All that fusion asks of the operation in a slot, as one number. */
export function traitsOf(nodes: readonly PlanNode[], slot: number): number {
  const {inputs, size} = nodes[slot];
  const operation = nodes[slot].operation as Operation;
  if (operation.kind === 'elementwise') return operation.id * 4;
  if (operation.kind === 'view') return 1 + (size > nodes[inputs[0]].size ? 4 : 0) + (operation.transposed === null ? 0 : 8);
  if (operation.kind !== 'program') return unpacks(operation) ? 6 : 2;
  const {program} = operation;
  const {storeFusion, atomic, updatesLastInput, picksElements, holdsUserCode, firstStreamedInput, takesGate, arrays} = program;
  const flags = [
    storeFusion, atomic, updatesLastInput, picksElements, holdsUserCode, firstStreamedInput, takesGate, arrays, chainableRows(program),
  ];
  return 3 + 4 * flags.reduce((bits: number, isSet) => bits * 2 + (isSet ? 1 : 0), LOAD_FUSIONS.indexOf(program.loadFusion ?? 'none'));
}

function isCostly({cost, holdsFormula}: Term): boolean {
  return cost > MAX_REPEATED_COST || holdsFormula;
}

/** By slot, as in `Group.risks`. */
function risksOf({nodes, order}: NodeList): bigint[] {
  let count = 0n;
  const risks = nodes.map(({operation, isForeign}) =>
    isForeign || (operation?.kind === 'program' && operation.program.holdsUserCode) ? 1n << count++ : 0n);
  for (const slot of order) risks[slot] = nodes[slot].inputs.reduce((all, input) => all | risks[input], risks[slot]);
  return risks;
}

/** By slot, whether every use of the value ends in a load that could compute it. */
function feedsOnlyLoads({nodes, order}: NodeList, users: readonly (readonly number[])[]): boolean[] {
  const feeds = new Array<boolean>(nodes.length).fill(false);
  for (const slot of [...order].reverse()) {
    feeds[slot] = nodes[slot].keep !== Keep.Yes && users[slot].every(user => {
      const {operation} = nodes[user];
      return operation?.kind === 'program' ? operation.program.loadFusion === 'any' : operation?.kind !== 'formula' && feeds[user];
    });
  }
  return feeds;
}

class Fusion {
  private readonly nodes: readonly PlanNode[];
  private readonly terms: Term[];
  private readonly groupOf: (Group|undefined)[] = [];
  private readonly groups: Group[] = [];
  private readonly users: number[][];
  /** Uses of each value that are not yet known to be inside its own group. */
  private readonly outsideUses: number[];
  private readonly feedsOnlyLoads: boolean[];
  private readonly risks: bigint[];
  private lastPosition = 0;

  constructor(private readonly list: NodeList, private readonly options: FusionOptions) {
    this.nodes = list.nodes;
    this.terms = list.nodes.map((node, slot) => referenceTo(slot, node));
    this.users = usersOf(list);
    this.risks = risksOf(list);
    this.outsideUses = this.users.map(users => users.length);
    this.feedsOnlyLoads = feedsOnlyLoads(list, this.users);
  }

  run(): Group[] {
    for (const slot of this.list.order) {
      const {operation, isInLoad, keep} = this.nodes[slot];
      if (isInLoad || (unpacks(operation) && keep !== Keep.Yes)) this.addToLoad(slot);
      else if (operation?.kind === 'program') this.addProgram(slot, operation.program);
      else this.addTerm(slot);
    }
    return this.groups.sort((a, b) => a.position - b.position);
  }

  private addTerm(slot: number): void {
    const node = this.nodes[slot];
    const isView = node.operation?.kind === 'view';
    const [source] = node.inputs;
    if (isView && node.size > this.nodes[source].size && isCostly(this.terms[source])) this.place(source);
    const term = this.terms[slot] = computing(slot, node, this.fit(node.inputs, MAX_TERM_COST));
    if (node.keep === Keep.Yes || (!this.options.enabled && !this.isBroadcast(slot))) {
      this.place(slot);
    } else if (!isView) {
      const isCheap = this.isCheapToRepeat(term);
      const readsRows = term.reads.some(read => this.groupOf[read.slot]?.rowsIn(this.nodes));
      // Joining would write a second buffer beside the one that the later load could compute it from.
      if (isCheap && this.feedsOnlyLoads[slot] && !readsRows) return;
      if (!this.joinProducer(slot) && this.users[slot].length > 1 && !isCheap) this.place(slot);
    }
  }

  private addToLoad(slot: number): void {
    const node = this.nodes[slot];
    if (node.operation?.kind === 'formula') {
      node.inputs.filter(input => this.terms[input].arithmetic > 0).forEach(input => this.place(input));
    }
    this.terms[slot] = computing(slot, node, this.fit(node.inputs, MAX_TERM_COST));
  }

  private addProgram(slot: number, program: WebGPUProgram): void {
    const node = this.nodes[slot];
    const inputs = program.atomic ? node.inputs.slice(0, -1) : node.inputs;
    const fusion = this.options.enabled ? program.loadFusion ?? 'none' : 'none';
    for (const input of this.options.enabled ? inputs.slice(0, program.firstStreamedInput) : inputs) {
      // A program that indexes a buffer itself needs the elements there.
      if (this.nodes[input].isInLoad || (unpacks(this.nodes[input].operation) && program.arrays === undefined)) continue;
      if (this.options.enabled && program.takesGate && input === inputs[0] && this.isGated(input)) continue;
      const {arithmetic} = this.terms[input];
      // Two copies of a * b + c may round differently, and the gradient of a maximum looks for it by equality.
      const mustMatch = program.picksElements && arithmetic > 1 && (this.users[input].length > 1 || this.nodes[input].keep !== Keep.No);
      if (fusion === 'none' || (fusion === 'views' && arithmetic > 0) || mustMatch) this.place(input);
    }
    const seconds = program.updatedNames === undefined ? node.updates : [];
    const loads = this.fit(inputs, MAX_GROUP_COST, 1 + seconds.length);
    if (program.atomic) {
      const initial = this.terms[node.inputs[inputs.length]];
      const seed = this.newGroup(slot);
      seed.seedsAtomicOutput = true;
      seed.members.set(slot, initial);
      this.absorb(seed, slot, [initial]);
    }
    const group = this.chainFor(slot, program, loads) ?? this.newGroup(slot);
    group.anchors.push({slot, loads});
    for (const second of seconds) group.open.add(second);
    this.absorb(group, slot, loads);
    for (const updated of node.updates) this.groupOf[updated] = group;
  }

  /** The inputs' terms, after placing as many as it takes to leave a binding for each result and stay within the cost. */
  private fit(inputs: readonly number[], maxCost: number, results = 1): Term[] {
    for (;;) {
      const terms = inputs.map(input => this.terms[input]);
      const floating = [...new Set(terms)].filter(term => term.args !== null);
      const tooWide = slotsReadBy(terms).size + Number(holdAssertions(terms)) + results > this.options.maxBindings;
      const tooCostly = floating.reduce((sum, term) => sum + term.cost, 0) >= maxCost;
      if (floating.length === 0 || !(tooWide || tooCostly)) return terms;
      const weight = (term: Term): number => tooWide ? term.reads.length + Number(holdAssertions([term])) : term.cost;
      this.place(floating.reduce((a, b) => weight(b) > weight(a) ? b : a).slot);
    }
  }

  /** Broadcasting is part of an elementwise op, so it needs no dispatch even with fusion off. */
  private isBroadcast(slot: number): boolean {
    const {operation} = this.nodes[slot];
    return operation?.kind === 'view' && operation.map.axes.some(axis => axis.stride === 0) &&
        this.users[slot].every(user => this.nodes[user].operation?.kind === 'elementwise');
  }

  /** Whether the value has one use, and is one op on a computed value and the broadcast of another. */
  private isGated(slot: number): boolean {
    const {args, cost, arithmetic} = this.terms[slot];
    return cost === 2 && arithmetic === 1 && this.users[slot].length === 1 && args?.some(arg => this.isBroadcast(arg.slot)) === true;
  }

  private isCheapToRepeat(term: Term): boolean {
    const {size} = this.nodes[term.slot];
    const fullReads = term.reads.filter(read => this.nodes[read.slot].size >= size).length;
    return !isCostly(term) && fullReads <= 1;
  }

  private place(slot: number): void {
    const term = this.terms[slot];
    if (term.args === null || this.joinProducer(slot)) return;
    const {size} = this.nodes[slot];
    const sibling = this.siblingOf([term]);
    const joinsSibling = sibling?.anchors.length === 0 && this.accepts(sibling, slot, [term], size);
    this.addMember(joinsSibling ? sibling : this.newGroup(slot), slot);
  }

  private joinProducer(slot: number): boolean {
    const term = this.terms[slot];
    const group = this.producersOf([term]).find(producer => this.accepts(producer, slot, [term], this.nodes[slot].size));
    if (group !== undefined) this.addMember(group, slot);
    return group !== undefined;
  }

  /** A group that reduces the same rows, and can take this reduction as a further pass. */
  private chainFor(slot: number, program: WebGPUProgram, loads: readonly Term[]): Group|undefined {
    const rows = chainableRows(program);
    if (rows === null) return undefined;
    return [...this.producersOf(loads), this.siblingOf(loads)].find(group => {
      const own = group?.rowsIn(this.nodes);
      return group !== undefined && own?.rows === rows.rows && own.length === rows.length &&
          group.anchors.length < MAX_CHAINED_REDUCTIONS && this.accepts(group, slot, loads, rows.rows * rows.length);
    });
  }

  /** The groups that the terms read from, latest first. */
  private producersOf(terms: readonly Term[]): Group[] {
    const producers = new Set([...slotsReadBy(terms)].flatMap(slot => this.groupOf[slot] ?? []));
    return [...producers].sort((a, b) => b.position - a.position);
  }

  /** The newest group, if it loads something that the terms load too. */
  private siblingOf(terms: readonly Term[]): Group|undefined {
    const group = this.groups.at(-1);
    const shares = terms.some(term => term.reads.some(read => read.via === 'index' && group?.reads.has(read.slot)));
    return shares ? group : undefined;
  }

  /** Whether the group can evaluate the terms over `size` indices, and so compute the value in `slot`. */
  private accepts(group: Group, slot: number, terms: readonly Term[], size: number): boolean {
    if (!this.options.enabled || !group.covers(size, this.nodes) || group.risks !== this.risks[slot]) return false;
    if (terms.reduce((sum, term) => sum + term.cost, group.cost) > MAX_GROUP_COST) return false;
    const newReads = new Set<number>();
    for (const read of terms.flatMap(term => term.reads)) {
      const producer = this.groupOf[read.slot];
      if (producer === group) {
        if (!group.hasAtHand(read, size, this.nodes)) return false;
      } else {
        if (group.isRead && producer !== undefined && producer.position > group.position) return false;
        if (!group.reads.has(read.slot)) newReads.add(read.slot);
      }
    }
    const closing = this.directInputs(group, slot).filter(input => this.isLastOutsideUse(input)).length;
    const faultBuffers = Number(group.hasAssertions || holdAssertions(terms));
    return group.reads.size + newReads.size + group.open.size - closing + 1 + faultBuffers <= this.options.maxBindings;
  }

  /** The inputs of `slot` that are the group's own, and that no copy of its term elsewhere can read. */
  private directInputs(group: Group, slot: number): number[] {
    const {operation, inputs} = this.nodes[slot];
    const term = this.terms[slot];
    if (operation?.kind !== 'program' && this.users[slot].some(user => this.hasBeenAdded(user))) return [];
    return [...new Set(inputs)].filter(
        input => this.groupOf[input] === group && (term.args?.every(arg => arg.slot !== input || arg.args === null) ?? true));
  }

  private hasBeenAdded(slot: number): boolean {
    return this.groupOf[slot] !== undefined || this.terms[slot].args !== null;
  }

  private isLastOutsideUse(slot: number): boolean {
    return this.outsideUses[slot] === 1 && this.nodes[slot].keep !== Keep.Yes;
  }

  private newGroup(first: number): Group {
    const group = new Group(first, ++this.lastPosition);
    this.groups.push(group);
    return group;
  }

  private addMember(group: Group, slot: number): void {
    const term = this.terms[slot];
    group.members.set(slot, term);
    if (this.nodes[slot].size !== this.nodes[group.first].size) group.perElement.add(slot);
    this.absorb(group, slot, [term]);
    this.terms[slot] = referenceTo(slot, this.nodes[slot]);
  }

  private absorb(group: Group, slot: number, terms: readonly Term[]): void {
    for (const input of this.directInputs(group, slot)) {
      if (this.isLastOutsideUse(input)) group.open.delete(input);
      this.outsideUses[input]--;
    }
    for (const {slot: read, via} of terms.flatMap(term => term.reads)) {
      const producer = this.groupOf[read];
      if (producer === group && typeof via === 'number') group.rowBroadcasts.add(via);
      if (producer === group) continue;
      group.reads.add(read);
      if (producer === undefined) continue;
      producer.isRead = true;
      if (producer.position > group.position) group.position = ++this.lastPosition;
    }
    group.cost += terms.reduce((sum, term) => sum + term.cost, 0);
    group.risks = this.risks[slot];
    group.hasAssertions ||= holdAssertions(terms);
    group.open.add(slot);
    this.groupOf[slot] = group;
  }
}
