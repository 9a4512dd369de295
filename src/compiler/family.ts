/** Steps that are alike at every size, as those of a model's layers are. Only the first is bound to new sizes, and the others copy it. */
import {sameNumbers} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {Triple} from '../programs/program';
import {uniformsOf} from '../shader_preprocessor';
import {Derived, haveChangedSince, type Scope, type SizeSymbol, symbolsOf} from '../symbolic/derived';
import {ASSERTED_SIZE} from '../wgsl/faults';
import {storedBytes} from '../wgsl/storage';
import {int, type SizedField, THE_PROGRAM, writeUniform} from '../wgsl/uniform_block';
import {LiveNode} from './live_node';
import {dimOf, type PlanNode} from './node';
import type {Operation} from './operation';
import {type BoundStep, descriptionOf, type Launch, type StepShader, type StepTemplate} from './step_template';
import {programFor} from './wire';

type Nodes = readonly PlanNode[];

/** Equal for steps of one shader whose uniforms, grids and results' sizes are equal at every size. */
export function likenessOf({computed}: StepTemplate, {shader}: BoundStep, nodes: Nodes): string {
  const idOf = (node: PlanNode): string => {
    const operation = node instanceof LiveNode ? node.lifted : node.operation;
    return `${operation instanceof Derived ? -operation.id : operation?.id} ${node.dim === null ? node.size : -node.dim.id}`;
  };
  const places = [...shader.sizedFields.map(({slot}) => slot), ...shader.writes].map(slot => computed.indexOf(slot));
  return `${computed.map(slot => idOf(nodes[slot])).join()} ${places.join()}`;
}

export class Family {
  /** Indices of steps. */
  readonly members: number[] = [];
  /** At the present sizes, after `update`. */
  readonly words: Int32Array;
  launch: Launch;
  private readonly shader: StepShader;
  private readonly userCode: string;
  private readonly workgroupSize: Triple;
  /** The views and formulas in its accessors, whose forms the shader has. */
  private readonly accessors: readonly (Operation|null)[];
  private readonly programFields: SizedField[] = [];
  private readonly symbolicFields: {readonly word: number, readonly dim: Derived<number>}[] = [];
  private readonly scope: Scope;
  private readonly symbols: readonly SizeSymbol<unknown>[];
  /** The scope's version when it was last bound. */
  private version: number;

  /** `parts` are all that its nodes follow. */
  constructor(private readonly template: StepTemplate, bound: BoundStep, private readonly nodes: Nodes,
      parts: readonly Derived<unknown>[]) {
    const {program} = programFor(template.groups, nodes, false);
    this.shader = bound.shader;
    this.launch = bound;
    this.words = Int32Array.from(bound.uniformWords);
    this.userCode = program.getUserCode();
    this.workgroupSize = program.workgroupSize;
    this.accessors = template.inAccessors.map(slot => nodes[slot].operation);
    this.scope = parts[0].scope;
    this.symbols = symbolsOf(parts);
    this.version = this.scope.version;
    for (const field of bound.shader.sizedFields) {
      const {word, slot, name} = field;
      if (slot === THE_PROGRAM) {
        this.programFields.push(field);
        continue;
      }
      const {values} = name === ASSERTED_SIZE ? int(dimOf(nodes[slot])) : descriptionOf(nodes[slot].operation as Operation).uniform(name);
      values.forEach((dim, i) => typeof dim === 'number' || this.symbolicFields.push({word: word + i, dim}));
    }
  }

  /** Whether a symbol that it follows has changed since it was bound. */
  get isStale(): boolean {
    return haveChangedSince(this.symbols, this.version);
  }

  /** Of the buffers that it writes, in their order. */
  get resultBytes(): number[] {
    return this.shader.writes.map(slot => storedBytes(this.nodes[slot]));
  }

  /** Takes the present sizes. Returns false if they need more than other uniforms and another grid. */
  update(profile: DeviceProfile): boolean {
    const {template, nodes, words} = this;
    if (!template.fits(nodes) || template.inAccessors.some((slot, i) => nodes[slot].operation !== this.accessors[i])) return false;
    const operation = programFor(template.groups, nodes, false);
    const {program} = operation;
    const launch = template.launchOf(operation, nodes, profile);
    const isSameShader = program.getUserCode() === this.userCode && sameNumbers(program.workgroupSize, this.workgroupSize);
    if (!isSameShader || launch.slices !== this.launch.slices) return false;
    const uniform = uniformsOf(program, operation.inputShapes);
    for (const {word, name} of this.programFields) writeUniform(words, word, uniform(name));
    for (const {word, dim} of this.symbolicFields) words[word] = dim.value;
    this.launch = launch;
    this.version = this.scope.version;
    return true;
  }
}
