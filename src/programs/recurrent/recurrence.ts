/**
 * All time steps of a recurrent layer, in both directions. A tick is one product with the state, and each needs the last one whole.
 * A small layer gives a sequence to one workgroup, which loops over ticks. A large one would wait for that workgroup's loads, so several
 * share its units, and since none may wait for another, each round of the dispatch makes one tick.
 */
import {ceilDiv, ceilPowerOfTwo, clamp} from '../../arithmetic';
import type {DeviceProfile} from '../../device_profile';
import {memoize} from '../../memoize';
import {unroll} from '../../wgsl/syntax';
import {float, int, type Uniform, type Uniforms} from '../../wgsl/uniform_block';
import type {Rounds, Triple, WebGPUProgram} from '../program';
import {type Cell, cellCode, GATES, phasesOf} from './cell';

export interface RecurrentLayer {
  readonly cell: Cell;
  readonly hiddenSize: number;
  /** For each direction, whether it goes back in time. */
  readonly reversals: readonly boolean[];
  /** Three for each unit: an LSTM's peepholes, or the biases of a GRU's product. */
  readonly hasUnitWeights: boolean;
  readonly hasLengths: boolean;
}

export interface Recurrence {
  readonly layer: RecurrentLayer;
  readonly steps: number;
  readonly batch: number;
}

/**
 * The output has planes of [directions, batch, units]. Ticks read and write the first two in turn. Each workgroup counts its own ticks,
 * so that all rounds have the same uniforms. The outputs of the time steps come last.
 */
export const PLANES = {hidden: 2, memory: 3, ticks: 4, outputs: 5};
/** The state and the partial sums must fit WebGPU's default workgroup memory. */
export const MOST_RECURRENT_UNITS = 2048;

const THREADS = 256;
/** One workgroup loads this many weights in about the time that a dispatch takes. */
const MOST_WEIGHTS_IN_ONE_GROUP = 2 ** 17;
const UNITS_IN_SHARED_GROUP = 16;
const MOST_TICKS_PER_ROUND = 256;
/** What a tick's barriers and dependent loads cost a workgroup, in multiply-adds. */
const TICK_WORK = 2 ** 15;

function weightsOf({cell, hiddenSize}: RecurrentLayer): number {
  return GATES[cell.kind] * hiddenSize ** 2;
}

function unitsPerGroup(layer: RecurrentLayer): number {
  const fitsOneGroup = weightsOf(layer) <= MOST_WEIGHTS_IN_ONE_GROUP && layer.hiddenSize <= THREADS;
  return fitsOneGroup ? Math.max(ceilPowerOfTwo(layer.hiddenSize), UNITS_IN_SHARED_GROUP) : UNITS_IN_SHARED_GROUP;
}

function partsOf(layer: RecurrentLayer): number {
  return ceilDiv(layer.hiddenSize, unitsPerGroup(layer));
}

export class RecurrenceProgram implements WebGPUProgram {
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly loadFusion = 'views';
  readonly atomic = true;
  readonly dispatch: Triple;
  readonly rounds: Rounds;
  private readonly ticksPerRound: number;
  private readonly termsPerPass: number;

  constructor(private readonly sizes: Recurrence, {threadsToFill, maxDispatchWork, blockRows}: DeviceProfile) {
    this.termsPerPass = blockRows;
    const {layer, steps, batch} = sizes;
    const [parts, ticks] = [partsOf(layer), steps * phasesOf(layer.cell.kind)];
    const groups = layer.reversals.length * parts * batch;
    // Too few workgroups take as long as enough to fill the device.
    const tickWork = 2 * (weightsOf(layer) / parts + TICK_WORK) * Math.max(groups, threadsToFill / THREADS);
    const ticksPerSubmit = Math.max(Math.floor(maxDispatchWork / tickWork), 1);
    const needsOthers = parts > 1 || (layer.cell.roundsState && batch > 1);
    const count = ceilDiv(ticks, needsOthers ? 1 : Math.min(ticksPerSubmit, MOST_TICKS_PER_ROUND));
    this.ticksPerRound = ceilDiv(ticks, count);
    this.rounds = {count, perSubmit: clamp(Math.floor(ticksPerSubmit / this.ticksPerRound), 1, count)};
    this.dispatch = [groups, 1, 1];
  }

  /** Of [steps, batch, directions, gates, units], [directions, units, gates, units] and two of a plane's shape. */
  get variableNames(): string[] {
    const {hasUnitWeights, hasLengths} = this.sizes.layer;
    return ['projected', 'weights', 'hidden', 'memory', ...hasUnitWeights ? ['unitWeights'] : [], ...hasLengths ? ['lengths'] : []];
  }

  get outputShape(): number[] {
    const {layer, steps, batch} = this.sizes;
    return [PLANES.outputs + steps, layer.reversals.length, batch, layer.hiddenSize];
  }

  getUniforms(): Uniforms {
    const {layer: {cell}, steps, batch} = this.sizes;
    const uniforms: Record<string, Uniform> =
        {steps: int(steps), batch: int(batch), ticksPerRound: int(this.ticksPerRound), limit: float(cell.limit)};
    cell.activations.forEach((own, direction) => own.forEach(({parameters}, i) => {
      if (parameters.length > 0) uniforms[`activation${direction}_${i}`] = float(parameters[0], parameters[1] ?? 0);
    }));
    return uniforms;
  }

  getUserCode(): string {
    return codeOf(this.sizes.layer, this.termsPerPass);
  }
}

/** Leaves in `byteScale` the scale and the zero point of this direction's state. */
const FIND_BYTE_SCALE = `if (local < 2) { atomicStore(&reach[local], 0); }
    workgroupBarrier();
    for (var at = local; at < uniforms.batch * UNITS; at += ${THREADS}) {
      let value = operandAt(tick, direction * uniforms.batch * UNITS + at);
      atomicMax(&reach[i32(bitcast<i32>(value) >= 0)], i32(magnitudeBits(value)));
    }
    workgroupBarrier();
    let byteScale = byteScaleOf(vec2(atomicLoad(&reach[0]), atomicLoad(&reach[1])));`;
const ROUND_VALUE = 'value = (nearestStep(value, byteScale.x, byteScale.y, 0, 255) - byteScale.y) * byteScale.x;';

// Past its length a sequence keeps its state, and its outputs stay zeros. As in onnxruntime, so do the last states of an empty one.
const codeOf = memoize((layer: RecurrentLayer, terms: number): string => {
  const {cell, hiddenSize, reversals, hasUnitWeights, hasLengths} = layer;
  const [gates, phases, width, quads] = [GATES[cell.kind], phasesOf(cell.kind), unitsPerGroup(layer), ceilDiv(hiddenSize, 4)];
  const gatesOf = (load: string): string => `vec4(${unroll(4, gate => gate < gates ? `${load}(at + ${gate} * UNITS)` : '0', ', ')})`;
  const isReversed = reversals.map((is, direction) => is ? `(direction == ${direction})` : 'false').join(' | ');
  return `const UNITS = ${hiddenSize};
const DIRECTIONS = ${reversals.length};
var<private> direction: i32;
var<private> unit: i32;
var<workgroup> operand: array<f32, ${quads * 4}>;
var<workgroup> partials: array<vec4<f32>, ${THREADS}>;
${cell.roundsState ? 'var<workgroup> reach: array<atomic<i32>, 2>;' : ''}
${hasUnitWeights ? 'fn unitWeight(i: i32) -> f32 { return loadUnitWeights((direction * 3 + i) * UNITS + unit); }' : ''}
${cellCode(cell, hasUnitWeights)}
fn placeOf(plane: i32, at: i32) -> i32 { return plane * DIRECTIONS * uniforms.batch * UNITS + at; }
fn recall(plane: i32, at: i32) -> f32 { return bitcast<f32>(atomicLoad(&atomicOutput[placeOf(plane, at)])); }
fn keep(plane: i32, at: i32, value: f32) { atomicStore(&atomicOutput[placeOf(plane, at)], bitcast<i32>(value)); }
fn operandAt(tick: i32, at: i32) -> f32 {
  if (tick == 0) { return loadHidden(at); }
  return recall(tick & 1, at);
}
fn term(k: i32) -> vec4<f32> {
  let at = (direction * UNITS + min(k, UNITS - 1)) * ${gates} * UNITS + unit;
  return operand[k] * ${gatesOf('loadWeights')};
}
fn finishTick(tick: i32, row: i32, own: i32, fromState: vec4<f32>) {
  let phase = tick % ${phases};
  let time = select(tick / ${phases}, uniforms.steps - 1 - tick / ${phases}, ${isReversed});
  let end = ${hasLengths ? 'loadLengths(row)' : 'uniforms.steps'};
  let at = ((time * uniforms.batch + row) * DIRECTIONS + direction) * ${gates} * UNITS + unit;
  var state = vec2(operandAt(tick - phase, own), select(recall(${PLANES.memory}, own), loadMemory(own), tick == 0));
  if (time < end) { state = advance(phase, fromState, ${gatesOf('loadProjected')}, state.x, state.y); }
  keep(1 - (tick & 1), own, state.x);
  if (end <= 0) { return; }
  keep(${PLANES.hidden}, own, state.x);
  keep(${PLANES.memory}, own, state.y);
  if (time < end) { keep(${PLANES.outputs} + time, own, state.x); }
}
fn main(group: vec3<i32>, local: i32) {
  // The rows of a batch are neighbours, since they load the same weights.
  let sequence = divMod(group.x, uniforms.batch);
  let part = divMod(sequence.x, ${partsOf(layer)});
  let wanted = part.y * ${width} + local % ${width};
  let lane = local / ${width};
  direction = part.x;
  unit = min(wanted, UNITS - 1);
  let first = (direction * uniforms.batch + sequence.y) * UNITS;
  let counter = placeOf(${PLANES.ticks}, first + part.y * ${width});
  let done = atomicLoad(&atomicOutput[counter]);
  for (var i = 0; i < uniforms.ticksPerRound; i++) {
    let tick = done + i;
    ${cell.roundsState ? FIND_BYTE_SCALE : ''}
    for (var k = local; k < UNITS; k += ${THREADS}) {
      var value = operandAt(tick, first + k);
      ${cell.roundsState ? ROUND_VALUE : ''}
      operand[k] = value;
    }
    workgroupBarrier();
    var sums = vec4<f32>();
    for (var k = lane * ${terms}; k < UNITS; k += ${THREADS / width * terms}) { sums += ${unroll(terms, j => `term(k + ${j})`, ' + ')}; }
    partials[local] = sums;
    workgroupBarrier();
    if ((lane == 0) & (wanted < UNITS) & (tick < uniforms.steps * ${phases})) {
      for (var other = local + ${width}; other < ${THREADS}; other += ${width}) { sums += partials[other]; }
      finishTick(tick, sequence.y, first + unit, sums);
    }
    storageBarrier();
  }
  if (local == 0) { atomicStore(&atomicOutput[counter], done + uniforms.ticksPerRound); }
}`;
});
