/**
 * From a list of nodes to a plan, with no GPU: rewrite, select, fuse, schedule, wire, preprocess, bind. What the passes from
 * fuse to preprocess make is a template. It depends on the structure of a list, so new sizes only select and bind.
 */
import type {DeviceProfile} from '../device_profile';
import {flag} from '../flags';
import type {Plan} from '../runtime/plan';
import type {Chooser} from '../tuning/choices';
import {FORMAT_CODES} from '../wgsl/storage';
import {bindSteps, planOf} from './bind';
import {temporaryBytesOf} from './byte_values';
import {fuse, traitsOf} from './fuse';
import {narrow, slotsEndingNarrow} from './narrow';
import type {NodeList, PlanNode} from './node';
import type {Operation} from './operation';
import {rewrite} from './rewrite';
import {rewriteForUniversal} from './rewrites/universal';
import {schedule} from './schedule';
import {type Loan, type Selected, Selector} from './select';
import {SignatureCache} from './signature_cache';
import {type BoundStep, StepTemplate} from './step_template';
import {tunedOpsOf} from './tuned_ops';

/** With 'off', each op is a dispatch. 'replayed' also allows rewrites, which need more shaders. */
export type FusionLevel = 'off'|'eager'|'replayed';

export function levelOf(wanted: FusionLevel): FusionLevel {
  return flag('WEBGPU_CUSTOM_FUSION') ? wanted : 'off';
}

/** With 'any size', no rewrite is made that holds only up to some size. With a loan, the plan needs no new shader if it can help it. */
export type Aim = 'speed'|'any size'|Loan;

/** Shared by all lists of one structure. Comparing a list with the first of them tells which sizes change. */
export interface SizeHistory {
  first: readonly PlanNode[]|null;
}

export interface Compiled {
  readonly plan: Plan;
  readonly rewritten: NodeList;
  readonly selected: Selected;
  readonly template: readonly StepTemplate[];
  readonly bound: readonly BoundStep[];
}

/** Counts dispatches, because a template's memory grows with them. */
const MAX_TEMPLATE_STEPS = 4096;
/** One structure needs several templates where its sizes are equal by chance in some lists only. */
const MAX_TEMPLATES_PER_STRUCTURE = 4;

const DTYPE_CODES = {float32: 0, int32: 1, bool: 2};
const nameCodes = new Map<string, number>();

/** A small number for a signature. Custom programs can bring any number of names. */
function codeOfName(name: string): number {
  const known = nameCodes.get(name);
  if (known !== undefined) return known;
  if (nameCodes.size === MAX_TEMPLATE_STEPS) nameCodes.clear();
  const code = nameCodes.size;
  nameCodes.set(name, code);
  return code;
}

/** For a rough key, which has no sizes. */
export function codeOfOperation(operation: Operation|null): number {
  return operation?.kind === 'meaning' ? -1 - codeOfName(operation.name) : operation?.kind === 'elementwise' ? operation.id : 0;
}

/** All that fusion goes by, other than sizes, and the kernels, which errors name. */
function structureOf({nodes, order}: NodeList, fuses: boolean): number[] {
  const structure = [Number(fuses), nodes.length];
  for (const {dtype, format, isHostScalar, isForeign, isInLoad, keep} of nodes) {
    const flags = 16 * Number(isHostScalar) + 32 * Number(isForeign) + 64 * Number(isInLoad);
    structure.push(DTYPE_CODES[dtype] + 4 * keep + flags + 128 * FORMAT_CODES[format]);
  }
  for (const slot of order) {
    const {inputs, kernel, updates} = nodes[slot];
    structure.push(slot, traitsOf(nodes, slot), codeOfName(kernel), inputs.length);
    for (const input of inputs) structure.push(input);
    for (const update of updates) structure.push(-update);
  }
  return structure;
}

/** Plans a list for a trial. */
export function plannerFor(profile: DeviceProfile): (list: NodeList, chooser: Chooser) => Plan {
  return (list, chooser) => new Compiler(profile, chooser).compile(list, 'eager').plan;
}

export class Compiler {
  templatesMade = 0;
  readonly selector: Selector;
  private readonly templates = new SignatureCache<StepTemplate[][]>(MAX_TEMPLATE_STEPS);

  constructor(private readonly profile: DeviceProfile, private readonly chooser: Chooser) {
    this.selector = new Selector(profile, chooser);
  }

  compile(list: NodeList, level: FusionLevel, history: SizeHistory = {first: null}, aim: Aim = 'speed'): Compiled {
    const {profile, selector} = this;
    const loan = typeof aim === 'string' ? null : aim;
    const fuses = level !== 'off' && !loan?.isUniversal;
    const context = {profile, isReplayed: level === 'replayed', servesAnySize: aim === 'any size', lender: loan?.lender};
    const rewritten = level === 'off' ? list : (fuses ? rewrite : rewriteForUniversal)(list, context);
    const selected = selector.select(rewritten, history.first ??= rewritten.nodes, loan);
    // Universal shaders serve any integers, so they take words.
    const bytes = fuses ? list.bytes ?? temporaryBytesOf(rewritten) : undefined;
    const planned = (template: readonly StepTemplate[], inWords: readonly BoundStep[]): Compiled => {
      const narrowed = narrow({roundable: list.roundable, bytes}, selected, inWords, profile);
      const [final, bound] = narrowed === null ? [selected, inWords] : [narrowed, bindSteps(template, narrowed, profile) as BoundStep[]];
      const narrowSlots = narrowed === null ? [] : slotsEndingNarrow(template, bound, narrowed);
      const tunedOps = profile.isInterim || loan !== null ? [] :
          tunedOpsOf(rewritten.nodes, selected, new Set(narrowSlots), profile, this.chooser, plannerFor(profile));
      return {plan: planOf(template, bound, final, profile, tunedOps), rewritten, selected: final, template, bound};
    };
    const structure = structureOf(selected, fuses);
    const known = this.templates.get(structure) ?? [];
    for (const template of known) {
      const bound = bindSteps(template, selected, profile);
      if (bound !== null) return planned(template, bound);
    }
    const template = this.makeTemplate(selected, fuses);
    const compiled = planned(template, bindSteps(template, selected, profile) as BoundStep[]);
    const kept = [template, ...known].slice(0, MAX_TEMPLATES_PER_STRUCTURE);
    this.templates.set(structure, kept, kept.reduce((steps, each) => steps + each.length, 0));
    return compiled;
  }

  private makeTemplate(selected: Selected, fuses: boolean): StepTemplate[] {
    const {nodes, order} = selected;
    const {maxBindings} = this.profile;
    const positions: number[] = [];
    order.forEach((slot, position) => positions[slot] = position);
    this.templatesMade++;
    const groups = fuse(selected, {enabled: fuses, maxBindings});
    return schedule(groups, nodes, maxBindings, fuses).map(dispatch => new StepTemplate(dispatch, nodes, positions));
  }
}
