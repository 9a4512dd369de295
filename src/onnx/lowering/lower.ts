/** Turns a graph into lists of steps. Whatever depends only on constants is computed here, once, inside subgraphs too. */
import {dispose, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {AttributeProto_AttributeType as Kind} from 'onnx-buf';
import {checkSupported, refusalIn, Unsupported, within} from '../errors';
import {operatorName} from '../file/decode';
import type {ElementType} from '../file/element_types';
import {valueOf} from '../file/tensor_data';
import {assertFitsHeap} from '../limits';
import type {Hold, Run, WithWeights} from '../operators/operator';
import {lastUses, NO_SLOT, type NodeSummary, Slots, type Step, type Wired} from '../running/slots';
import {type AnyStep, type ControlStep, type Routine, routineOf} from '../running/steps';
import {isTensorType, type Item, typeText} from '../values/sequence';
import {OnnxValue} from '../values/value';
import type {UnfoldedModel} from './blocks';
import {Expansions} from './expansions';
import {type ControlNode, type ParsedBlock, type ParsedNode, Parser, type TensorNode} from './parse';
import {Recipes} from './recipes';
import {rounding, roundingNodesOf} from './rounding';
import type {Signature} from './signature';
import {readsOf, SizeFlow} from './size_flow';
import {sequenceLengthsIn, withLengthsFirst, withReadsLast, withShapesEarly} from './step_order';

export interface LoweredGraph {
  readonly main: Routine;
  /** The same work, arranged to be recorded. It ends with each output in ONNX's own order of axes. */
  readonly arranged: Routine;
  /** By slot. */
  readonly constants: readonly (OnnxValue|undefined)[];
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly outputTypes: readonly ElementType[];
  /** The positions of the inputs from whose elements a size or a condition is computed. */
  readonly steeringInputs: readonly number[];
  /** The tensors that the model owns. */
  readonly tensors: readonly Tensor[];
  isDisposed: boolean;
}

// These make closures outside `Lowering`, so that the steps do not keep it, and with it the file.

function preparingEachTime({weights, prepare}: WithWeights): Run {
  return (...inputs) => prepare(tensor => tensor, ...inputs.slice(0, weights.length))(...inputs.slice(weights.length));
}

function failingWith(message: string, Kind: typeof Unsupported): Run {
  return () => {
    throw new Kind(message);
  };
}

function passedOn(item: Item): Item {
  return item;
}

/** In the order of their lowering. A control node comes after its bodies. */
function nodesIn({nodes}: ParsedBlock): ParsedNode[] {
  return nodes.flatMap(node => node.kind !== 'control' ? node : [...node.bodies.flatMap(nodesIn), node]);
}

function usesOf(node: ParsedNode): Wired {
  return node.kind !== 'control' ? node : {inputs: [...node.inputs, ...node.bodies.flatMap(({outputs}) => outputs)], outputs: node.outputs};
}

/** They need all of a tensor on the host, and not only sizes. */
const READING_DATA = ['Compress', 'NonMaxSuppression', 'NonZero', 'Unique'];

/** For such a node, the axis along which it lists what it has found. */
function countedAxisOf({opType, attribute}: TensorNode['proto']): number {
  return opType === 'NonZero' ? 1 : Number(attribute.find(({name}) => name === 'axis')?.i ?? 0);
}

function summaryOf({proto, outputs, isRandom}: TensorNode, weights: readonly (OnnxValue|undefined)[]): NodeSummary|undefined {
  const ints: Record<string, number[]> = {};
  for (const {name, type, i, ints: list} of proto.attribute) {
    if (type === Kind.INT || type === Kind.INTS) ints[name] = (type === Kind.INT ? [i] : list).map(Number);
  }
  return isRandom ? undefined : {ints, outputCount: outputs.length, weightRanks: weights.map(weight => weight?.rank ?? 0)};
}

function inOwnOrder(value: OnnxValue): OnnxValue {
  return value.isOnHost ? value : OnnxValue.of(value.tensor());
}

function arranged(main: Routine, constants: LoweredGraph['constants'], names: readonly string[], firstFreeSlot: number): Routine {
  const outputs = main.outputs.map((_, i) => firstFreeSlot + i);
  const makers = new Map(main.steps.flatMap(step => step.outputs.map(slot => [slot, step.nodes])));
  const ends = main.outputs.map((slot, i): Step =>
      ({label: `output '${names[i]}'`, nodes: makers.get(slot) ?? [], run: inOwnOrder, inputs: [slot], outputs: [outputs[i]]}));
  return routineOf([...withLengthsFirst(main.steps, constants), ...ends], {inputs: main.inputs, outputs});
}

/** Some of a graph's steps, to be run by themselves. They are copies, as recordings are found by their first steps. */
export function partOf(
    graph: LoweredGraph, steps: readonly AnyStep[], wired: Wired,
    ports: Partial<Pick<LoweredGraph, 'inputNames'|'outputNames'|'steeringInputs'>>): LoweredGraph {
  const {constants, arranged: {outputs: [firstFreeSlot]}, outputNames} = {...graph, ...ports};
  const main = routineOf(steps.map(step => ({...step})), wired);
  // It is disposed when the graph is.
  return Object.assign(Object.create(graph) as LoweredGraph, ports,
      {main, arranged: arranged(main, constants, outputNames, firstFreeSlot)});
}

class Lowering {
  readonly tensors = new Set<Tensor>();
  /** The constants that nodes still to be lowered read. */
  readonly known = new Slots();
  /** The constants that steps read. */
  readonly constants: (OnnxValue|undefined)[] = [];
  private readonly deadAfter: Map<ParsedNode, readonly number[]>;
  private readonly expansions: Expansions;
  private readonly roundingNodes: ReadonlySet<ParsedNode>;
  private readonly recipes = new Recipes();
  private readonly keptByRecipe = new Map<string, OnnxValue>();
  private readonly preparedByRecipe = new Map<number, Run>();
  private hostElements = 0;
  /** Why an initializer could not be read. That is a fault of the file, whichever branch runs. */
  private damage: unknown = null;

  constructor(private readonly unreadInitializers: Parser['initializers'], private readonly sizes: SizeFlow, main: ParsedBlock) {
    const nodes = nodesIn(main);
    const dead = lastUses(nodes.map(usesOf), main.outputs);
    this.deadAfter = new Map(nodes.map((node, i) => [node, dead[i]]));
    this.roundingNodes = roundingNodesOf(nodes);
    this.expansions = new Expansions(nodes, unreadInitializers.keys());
  }

  routine(block: ParsedBlock): Routine {
    const steps: AnyStep[] = [];
    this.append(block.nodes, steps);
    for (const slot of block.outputs) this.keepIfConstant(slot);
    return routineOf(withReadsLast(withShapesEarly(steps), slot => this.sizes.isRead(slot)), block);
  }

  private append(nodes: readonly ParsedNode[], steps: AnyStep[]): void {
    for (const node of nodes) {
      const {label, inputs, outputs} = node;
      if (node.kind === 'control') this.appendControl(node, steps);
      else if (node.kind === 'tensors') this.appendTensorNode(node, steps);
      else this.appendStep({label, nodes: node.nodes, run: node.run, inputs, outputs, reads: readsOf(inputs, node.sizes)}, steps);
      for (const slot of this.deadAfter.get(node) ?? []) this.known.clear(slot);
    }
  }

  private appendStep(step: Step|ControlStep, steps: AnyStep[]): void {
    for (const slot of step.inputs) this.keepIfConstant(slot);
    steps.push(step);
  }

  private appendTensorNode(node: TensorNode, steps: AnyStep[]): void {
    const step = this.withWeightsPrepared(node);
    if (node.isRandom || !step.inputs.every(slot => this.isConstant(slot))) {
      return this.appendStep(this.roundingNodes.has(node) ? rounding(step) : step, steps);
    }
    this.known.run(step);
    if (!this.expansions.isLeftToCalls(node, this.known.read(step.inputs)[0], this.known.read(step.outputs)[0])) {
      return this.recipes.noteFolded(node);
    }
    this.known.clear(step.outputs[0]);
    this.appendStep(step, steps);
  }

  private appendControl(node: ControlNode, steps: AnyStep[]): void {
    const {label, control, inputs, outputs} = node;
    if (control.branchFor !== undefined && this.isConstant(inputs[0])) {
      const branch = node.bodies[within(label, () => control.branchFor?.(this.known.read(inputs)[0].number()) as number)];
      this.append(branch.nodes, steps);
      return outputs.forEach((slot, i) => this.appendCopy(node, branch.outputs[i], slot, steps));
    }
    const bodies = node.bodies.map(body => this.routineThatMayNeverRun(body));
    const read = [...inputs, ...new Set(bodies.flatMap(({captures}) => captures))];
    this.appendStep({label, nodes: node.nodes, control: control.runWith(bodies), bodies, inputs: read, outputs}, steps);
  }

  private appendCopy({label, nodes}: ControlNode, from: number, to: number, steps: AnyStep[]): void {
    const step = {label, nodes, run: passedOn, inputs: [from], outputs: [to]};
    if (!this.isConstant(from)) return this.appendStep(step, steps);
    this.known.run(step);
    this.recipes.noteCopy(from, to);
  }

  /** Exporters leave branches for ranks and sizes that never come, whose constants need not fit each other. */
  private routineThatMayNeverRun(block: ParsedBlock): Routine {
    try {
      return this.routine(block);
    } catch (error) {
      if (error === this.damage) throw error;
      const run = failingWith((error as Error).message, refusalIn(error) === null ? Error : Unsupported);
      const failure = {label: 'its subgraph', nodes: [], run, inputs: [], outputs: []};
      return routineOf([failure], {inputs: block.inputs, outputs: []});
    }
  }

  /** Uploads an initializer only now, so that its unprepared form is gone before the next one comes. */
  private isConstant(slot: number): boolean {
    const initializer = this.unreadInitializers.get(slot);
    try {
      if (initializer !== undefined) tidy(() => this.known.set(slot, this.sizes.constant(slot, () => valueOf(initializer))));
    } catch (error) {
      throw this.damage = error;
    }
    this.unreadInitializers.delete(slot);
    return slot === NO_SLOT || this.known.values[slot] !== undefined;
  }

  private keepIfConstant(slot: number): void {
    if (slot === NO_SLOT || this.constants[slot] !== undefined || !this.isConstant(slot)) return;
    let value = this.sizes.constant(slot, () => this.known.read([slot])[0]).withTensor();
    const recipe = this.recipes.of(slot);
    if (value.host === null) this.keptByRecipe.set(recipe, value = this.keptByRecipe.get(recipe) ?? value);
    this.constants[slot] = value;
    if (value.stored !== null) this.hold(value.stored);
    assertFitsHeap(this.hostElements += value.host?.length ?? 0);
  }

  private readonly hold: Hold = tensor => {
    this.tensors.add(tensor);
    this.known.borrow(tensor);
    return keep(tensor);
  };

  private withWeightsPrepared(node: TensorNode): Step {
    const {label, nodes, operation, inputs, outputs, sizes} = node;
    const opType = operatorName(node.proto);
    const reading = READING_DATA.includes(opType) ? {readsData: true, countedAxis: countedAxisOf(node.proto)} : {};
    const stepOf = (run: Run, read: readonly number[], prepared: readonly OnnxValue[] = []): Step & {run: Run} =>
        ({label, nodes, run, inputs: read, outputs, reads: readsOf(read, sizes), opType, summary: summaryOf(node, prepared), ...reading});
    if (typeof operation === 'function') return this.sizes.adapted(stepOf(operation, inputs), node.hasDoubles);
    const weights = operation.weights.map(position => inputs[position] ?? NO_SLOT);
    const others = inputs.filter((_, position) => !operation.weights.includes(position));
    if (!weights.every(slot => this.isConstant(slot))) return stepOf(preparingEachTime(operation), [...weights, ...others]);
    const recipe = this.recipes.ofNode(node, operation.weights);
    if (!this.preparedByRecipe.has(recipe)) {
      within(label, () => tidy(() => void this.preparedByRecipe.set(recipe, operation.prepare(this.hold, ...this.known.read(weights)))));
    }
    return stepOf(this.preparedByRecipe.get(recipe) as Run, others, this.known.read(weights));
  }
}

export interface ParsedModel {
  readonly parser: Parser;
  readonly block: ParsedBlock;
  readonly sizes: SizeFlow;
  readonly lowering: Lowering;
}

/** The part of the lowering that needs no backend. */
export function parse({main, initializers}: UnfoldedModel, producer: string, signature: Signature): ParsedModel {
  const parser = new Parser(initializers, producer);
  const outputNames = signature.outputs.map(({name}) => name);
  // An output may be listed twice.
  const uniqueNames = new Map(main.declared.output.map(({name}, i) => [name, main.outputs[i]]));
  const outputs = outputNames.map(name => uniqueNames.get(name) as string);
  const block = parser.block({...main, outputs}, signature.declaredInputs.map(({type}) => ({element: type})));
  block.types.forEach((type, i) => checkSupported(isTensorType(type), () =>
      `'${outputNames[i]}': inputs and outputs must be tensors, not ${typeText(type)}`));
  const sizes = new SizeFlow(parser.flows, [...block.inputs, ...parser.draws]);
  return {parser, block, sizes, lowering: new Lowering(parser.initializers, sizes, block)};
}

export function lower({parser, block, sizes, lowering}: ParsedModel, signature: Signature): LoweredGraph {
  const outputNames = signature.outputs.map(({name}) => name);
  try {
    let routine!: Routine;
    tidy(() => void (routine = lowering.routine(block)));
    const lengths = sequenceLengthsIn(routine.steps);
    return {
      main: routine,
      arranged: arranged(routine, lowering.constants, outputNames, parser.slotCount),
      constants: lowering.constants,
      inputNames: signature.inputs.map(({name}) => name),
      outputNames,
      outputTypes: block.types.map(({element}) => element),
      steeringInputs: block.inputs.flatMap((slot, i) => sizes.steers(slot) || lengths.includes(slot) ? i : []),
      tensors: [...lowering.tensors],
      isDisposed: false,
    };
  } catch (error) {
    dispose([...lowering.tensors]);
    throw error;
  } finally {
    lowering.known.dispose();
  }
}
