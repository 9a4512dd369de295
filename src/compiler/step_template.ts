/**
 * One dispatch of a template: its groups, and the shaders that were preprocessed for them. New sizes mostly leave a shader's
 * text as it is, and then binding only writes them into its uniforms.
 */
import {product, range} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {interned} from '../memoize';
import {ELEMENT_WORK} from '../programs/program';
import type {PlanStep, StepAssertion} from '../runtime/plan';
import {describeProgram, preprocess, type PreprocessedShader} from '../shader_preprocessor';
import {type Grid, gridFor} from '../wgsl/entry_point';
import {describeView} from '../wgsl/expression_writer';
import {ASSERTED_SIZE} from '../wgsl/faults';
import {describeFormula} from '../wgsl/formula';
import {type Description, int, THE_PROGRAM, writeUniform} from '../wgsl/uniform_block';
import {preprocessOnce} from './alike_shaders';
import {LiveNode} from './live_node';
import type {PlanNode} from './node';
import type {Operation} from './operation';
import type {FormulaOperation, ProgramOperation, ViewOperation} from './primitive';
import type {WrittenGroup} from './schedule';
import type {Term} from './term';
import {programFor, wire} from './wire';

type Nodes = readonly PlanNode[];

/** Custom programs can give one place in a graph any number of shaders. */
const MAX_SHADERS = 16;

export interface StepShader extends PreprocessedShader {
  /** The forms of its program and of each view and formula in it, how its grid is cut, and its formats. Equal ones give equal text. */
  readonly forms: readonly unknown[];
  readonly slots: readonly number[];
  /** As in a plan's steps. */
  readonly sources: readonly (readonly number[])[]|null;
  readonly assertions: readonly StepAssertion[];
}

export interface Launch extends Grid {
  readonly rounds: PlanStep['rounds'];
  readonly threads: number;
  readonly work: number;
}

export interface BoundStep extends Launch {
  readonly shader: StepShader;
  readonly uniformWords: readonly number[];
  readonly isAtomic: boolean;
  readonly sharedBuffers: PlanStep['sharedBuffers'];
}

interface LastBinding {
  readonly operations: readonly (Operation|null)[];
  readonly sizes: readonly number[];
  readonly formats: string;
  readonly step: BoundStep;
}

const descriptions = new WeakMap<Operation, Description>();

function describeAnew(operation: ProgramOperation|ViewOperation|FormulaOperation): Description {
  if (operation.kind === 'program') return describeProgram(operation.program, operation.inputShapes);
  return operation.kind === 'view' ? describeView(operation.map) : describeFormula(operation.formula);
}

/** Forms are interned, so that they compare by identity. */
export function descriptionOf(operation: Operation): Description {
  let description = descriptions.get(operation);
  if (description === undefined) {
    const {form, uniform} = describeAnew(operation as ProgramOperation|ViewOperation|FormulaOperation);
    descriptions.set(operation, description = {form: interned(form), uniform});
  }
  return description;
}

function slotsComputedBy(groups: readonly WrittenGroup[]): Set<number> {
  const slots = new Set<number>();
  const seen = new Set<Term>();
  const visit = (term: Term): void => {
    if (term.args === null || seen.has(term)) return;
    seen.add(term);
    slots.add(term.slot);
    term.args.forEach(visit);
  };
  for (const {group: {anchors, members}} of groups) {
    for (const slot of [...anchors.map(anchor => anchor.slot), ...members.keys()]) slots.add(slot);
    [...anchors.flatMap(anchor => anchor.loads), ...members.values()].forEach(visit);
  }
  return slots;
}

export class StepTemplate {
  /** The kernels whose work it does, and their names joined by '+'. */
  readonly kernels: readonly string[];
  readonly label: string;
  /** In the order of the list. */
  readonly computed: readonly number[];
  /** Those of `computed` that are views or formulas inside accessors. */
  readonly inAccessors: readonly number[];
  /** Those that it reads from buffers or writes to them. */
  private readonly stored: readonly number[];
  private readonly shaders: StepShader[] = [];
  private last: LastBinding|null = null;

  /** `positions` gives each slot's place in the order of the list. */
  constructor(readonly groups: readonly WrittenGroup[], nodes: Nodes, positions: readonly number[]) {
    this.computed = [...slotsComputedBy(groups)].sort((a, b) => positions[a] - positions[b]);
    this.inAccessors = this.computed.filter(slot => ['view', 'formula'].includes(nodes[slot].operation?.kind as string));
    this.stored = groups.flatMap(({group, writes}) => [...group.reads, ...writes]);
    this.kernels = [...new Set(this.computed.map(slot => nodes[slot].kernel))];
    this.label = this.kernels.join('+');
  }

  /** Null if its groups do not fit these sizes, or its program would store single elements in a narrow format. */
  bind(nodes: Nodes, profile: DeviceProfile): BoundStep|null {
    const {computed, last} = this;
    const isOpen = computed.some(slot => nodes[slot] instanceof LiveNode);
    const formats = this.stored.reduce((text, slot) => nodes[slot].format === 'word' ? text : `${text} ${slot} ${nodes[slot].format}`, '');
    // A view with symbols stays one operation at every size.
    if (!isOpen && last?.formats === formats &&
        last.operations.every((each, i) => nodes[computed[i]].operation === each && nodes[computed[i]].size === last.sizes[i])) {
      return last.step;
    }
    if (!this.fits(nodes)) return null;
    const step = this.bindAnew(nodes, profile, isOpen, formats);
    if (step.shader.singleWrites.some(slot => nodes[slot].format !== 'word')) return null;
    if (!isOpen) {
      this.last = {operations: computed.map(slot => nodes[slot].operation), sizes: computed.map(slot => nodes[slot].size), formats, step};
    }
    return step;
  }

  fits(nodes: Nodes): boolean {
    return this.groups.every(({group}) => group.fits(nodes));
  }

  launchOf(operation: ProgramOperation, nodes: Nodes, profile: DeviceProfile): Launch {
    const {dispatch, workgroupSize, rounds} = operation.program;
    const work = this.workOf(operation, nodes);
    const mostSlices = rounds === undefined ? Math.max(1, Math.ceil(work / profile.maxDispatchWork)) : 1;
    const {workgroups, slices, isFolded} = gridFor(dispatch, profile.maxWorkgroupsPerDimension, mostSlices);
    return {workgroups, slices, rounds, isFolded, threads: slices * product(workgroups) * product(workgroupSize), work};
  }

  private bindAnew(nodes: Nodes, profile: DeviceProfile, isOpen: boolean, formats: string): BoundStep {
    const operation = programFor(this.groups, nodes, !isOpen);
    const {atomic, updatesLastInput, updatedNames} = operation.program;
    const grid = this.launchOf(operation, nodes, profile);
    const own = descriptionOf(operation);
    const forms = [own.form, isOpen ? 'open' : grid.slices > 1 ? 'sliced' : grid.isFolded, formats];
    for (const slot of this.inAccessors) forms.push(descriptionOf(nodes[slot].operation as Operation).form);
    const shader = this.shaders.find(known => known.forms.every((form, i) => form === forms[i])) ??
        this.addShader(operation, nodes, {...grid, isOpen}, forms);
    const uniformWords = shader.uniformWords.slice();
    for (const {word, slot, name} of shader.sizedFields) {
      const uniform = name === ASSERTED_SIZE ? int(nodes[slot].size) :
          (slot === THE_PROGRAM ? own : descriptionOf(nodes[slot].operation as Operation)).uniform(name);
      writeUniform(uniformWords, word, uniform);
    }
    const {workgroups, slices, rounds, isFolded, threads, work} = grid;
    const {first} = this.groups[0].group;
    const {inputs, updates} = nodes[first];
    const sharedBuffers = (updatesLastInput ? [first] : updatedNames ? updates : []).map((slot, i, {length}) =>
        [slot, inputs.at(i - length) as number] as const);
    return {workgroups, slices, rounds, isFolded, shader, uniformWords, isAtomic: atomic === true, sharedBuffers, threads, work};
  }

  private addShader(operation: ProgramOperation, nodes: Nodes, grid: Grid, forms: readonly unknown[]): StepShader {
    const wiring = wire(this.groups, nodes, operation);
    const describe = (slot: number): Description => descriptionOf(nodes[slot].operation as Operation);
    const preprocessed = preprocessOnce(wiring, forms.slice(0, 2), describe, () => preprocess(operation.program, wiring, grid));
    const {reads, writes, assertionSlots} = preprocessed;
    const used = writes.length === 1 || nodes[this.groups[0].group.first].updates.length > 0 ? null :
        writes.map(slot => (this.groups.find(written => written.writes.includes(slot)) as WrittenGroup).group.sourcesOf(slot));
    const sources = used?.map(slots => range(reads.length).filter(i => slots.has(reads[i]))) ?? null;
    const assertions = assertionSlots.map(assertion =>
        ({slot: nodes[assertion].inputs.at(-1) as number, writes: writes.filter((_, i) => used?.[i].has(assertion) ?? true)}));
    const shader = {...preprocessed, forms, slots: [...reads, ...writes], sources, assertions};
    if (this.shaders.push(shader) > MAX_SHADERS) this.shaders.shift();
    return shader;
  }

  /** The program's own estimate, and that of streaming its elements through the fused ops. */
  private workOf({program, inputShapes}: ProgramOperation, nodes: Nodes): number {
    const largestInput = Math.max(0, ...inputShapes.map(product));
    let work = program.work ?? 0;
    for (const {group: {first, members, reads}} of this.groups) {
      work += Math.max(nodes[first].size, largestInput) * (1 + members.size + reads.size) * ELEMENT_WORK;
    }
    return work;
  }
}
