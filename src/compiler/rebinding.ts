/**
 * A plan that was compiled once with symbols, and is bound to each new size without any pass. The steps of layers that are alike
 * form a family, of which one is bound and the others copy it. A family is bound only if a symbol that it follows has changed.
 */
import type {DeviceProfile} from '../device_profile';
import type {Plan} from '../runtime/plan';
import {Derived, type Scope, type SizeSymbol, symbolsOf} from '../symbolic/derived';
import {bindSteps, outputBytesOf, planOf, roomyBytes, unlessTooLarge} from './bind';
import type {Compiled} from './compiler';
import {LiveNode} from './live_node';
import {Keep, type PlanNode} from './node';
import type {BoundStep, StepTemplate} from './step_template';

interface Family {
  /** Indices of steps. */
  readonly members: number[];
  readonly symbols: readonly SizeSymbol<unknown>[];
  /** The scope's version when it was last bound. */
  version: number;
}

/** Equal for steps whose uniforms, grids and results' sizes are equal at every size. */
function likenessOf({computed}: StepTemplate, {shader}: BoundStep, nodes: readonly PlanNode[]): string {
  const idOf = (node: PlanNode): string => {
    const operation = node instanceof LiveNode ? node.lifted : node.operation;
    return `${operation instanceof Derived ? -operation.id : operation?.id} ${node.dim === null ? node.size : -node.dim.id}`;
  };
  const places = [...shader.sizedFields.map(({slot}) => slot), ...shader.writes].map(slot => computed.indexOf(slot));
  return `${computed.map(slot => idOf(nodes[slot])).join()} ${places.join()}`;
}

export class Rebinding {
  private plan: Plan;
  private bound: BoundStep[];
  private readonly families: Family[];
  /** The largest that each temporary has been, so that smaller sizes meet the same buffers and bind groups. */
  private readonly mostBytes: number[] = [];

  constructor(private readonly compiled: Compiled, private readonly scope: Scope, private readonly profile: DeviceProfile) {
    const {template, bound, selected: {nodes}} = compiled;
    const byCode = new Map<string, Map<string, Family>>();
    template.forEach((step, i) => {
      const parts = step.computed.flatMap(slot => nodes[slot] instanceof LiveNode ? nodes[slot].parts : []);
      if (parts.length === 0) return;
      const {code} = bound[i].shader;
      const alike = byCode.get(code) ?? byCode.set(code, new Map()).get(code) as Map<string, Family>;
      const key = likenessOf(step, bound[i], nodes);
      if (alike.get(key)?.members.push(i) === undefined) alike.set(key, {members: [i], symbols: symbolsOf(parts), version: scope.version});
    });
    this.families = [...byCode.values()].flatMap(alike => [...alike.values()]);
    this.bound = [...bound];
    this.plan = this.withRoom(compiled.plan);
  }

  /** As it was last bound. */
  get lastPlan(): Plan {
    return this.plan;
  }

  /** The plan for the present sizes, or null if the template does not fit them. The guards of its compilation must hold. */
  bind(): Plan|null {
    const {compiled: {template, selected: {nodes}}, profile} = this;
    const changes: [Family, BoundStep][] = [];
    for (const family of this.families) {
      if (!family.symbols.some(symbol => symbol.changedAt > family.version)) continue;
      const step = template[family.members[0]].bind(nodes, profile);
      if (step === null || step.shader.writes.some(slot => nodes[slot].size * 4 > profile.maxBindingBytes)) return null;
      changes.push([family, step]);
    }
    if (changes.length === 0) return this.plan;
    const keepsLayout = changes.every(([{members: [first]}, {shader, slices}]) =>
        shader.code === this.bound[first].shader.code && slices === this.plan.steps[first].slices);
    if (keepsLayout) this.plan = this.patched(changes);
    else if (!this.bindEveryStep()) return null;
    for (const [family] of changes) family.version = this.scope.version;
    return this.plan;
  }

  private patched(changes: readonly [Family, BoundStep][]): Plan {
    const {nodes} = this.compiled.selected;
    // Queued work may still hold the old plan.
    const [steps, slotBytes, words] = [this.plan.steps.slice(), this.plan.slotBytes.slice(), this.plan.uniformWords.slice()];
    for (const [{members}, {shader, uniformWords, workgroups, threads, work}] of changes) {
      const bytes = shader.writes.map(slot => roomyBytes(nodes[slot].size * 4));
      for (const index of members) {
        const step = steps[index] = {...steps[index], workgroups, threads, work};
        for (let slice = 0; slice < step.slices; slice++) {
          const start = (step.uniformOffset + slice * step.uniformBytes) / 4;
          words.set(uniformWords, start);
          if (slice > 0) words[start + uniformWords.length - 1] = slice;
        }
        for (let i = 0; i < bytes.length; i++) this.setBytes(slotBytes, step.slots[step.readCount + i], bytes[i]);
      }
    }
    return {...this.plan, steps, slotBytes, outputBytes: outputBytesOf(this.plan.outputs, nodes), uniformWords: words};
  }

  /** For when a step needs another shader, or another number of slices. */
  private bindEveryStep(): boolean {
    const {compiled: {template, selected}, profile} = this;
    const bound = bindSteps(template, selected, profile);
    const plan = bound && unlessTooLarge(() => planOf(template, bound, selected, profile));
    if (bound === null || plan === null) return false;
    this.bound = bound;
    this.plan = this.withRoom(plan);
    return true;
  }

  private withRoom(plan: Plan): Plan {
    const slotBytes = plan.slotBytes.slice();
    for (const index of this.families.flatMap(({members}) => members)) {
      for (const slot of this.bound[index].shader.writes) this.setBytes(slotBytes, slot, roomyBytes(slotBytes[slot]));
    }
    return {...plan, slotBytes};
  }

  private setBytes(slotBytes: number[], slot: number, bytes: number): void {
    const isTemporary = this.compiled.selected.nodes[slot].keep === Keep.No;
    slotBytes[slot] = isTemporary ? this.mostBytes[slot] = Math.max(this.mostBytes[slot] ?? 0, bytes) : bytes;
  }
}
