/** A plan that was compiled once with symbols, and is bound to each new size without any pass: only its uniforms and grids change. */
import type {DeviceProfile} from '../device_profile';
import type {Plan} from '../runtime/plan';
import {bindSteps, outputBytesOf, planOf, roomyBytes, unlessTooLarge} from './bind';
import type {Compiled} from './compiler';
import {Family, likenessOf} from './family';
import {LiveNode} from './live_node';
import type {BoundStep} from './step_template';

export class Rebinding {
  /** As it was last bound. */
  plan!: Plan;
  /** Null after a failure, which may have left some of them at other sizes than the plan. */
  private families: Family[]|null = null;

  constructor(private readonly compiled: Compiled, private readonly profile: DeviceProfile) {
    this.adopt(compiled.plan, compiled.bound);
  }

  /** The plan for the present sizes, or null if the template does not fit them. The guards of its compilation must hold. */
  bind(): Plan|null {
    const {families, profile} = this;
    const stale = families?.filter(family => family.isStale);
    if (stale?.length === 0) return this.plan;
    const patched = stale?.every(family => family.update(profile)) ? this.patched(stale) : null;
    return patched === null ? this.bindEveryStep() : this.plan = patched;
  }

  private patched(changed: readonly Family[]): Plan|null {
    const {plan, compiled: {selected: {nodes}}} = this;
    // Queued work may still hold the old plan.
    const [steps, slotBytes, uniformWords] = [plan.steps.slice(), plan.slotBytes.slice(), plan.uniformWords.slice()];
    for (const {members, words, launch: {workgroups, rounds, threads, work}, resultBytes} of changed) {
      if (Math.max(...resultBytes) > this.profile.maxBindingBytes) return null;
      const bytes = resultBytes.map(roomyBytes);
      for (let member = 0; member < members.length; member++) {
        const step = steps[members[member]] = {...steps[members[member]], workgroups, rounds, threads, work};
        for (let slice = 0; slice < step.slices; slice++) {
          const start = (step.uniformOffset + slice * step.uniformBytes) / 4;
          uniformWords.set(words, start);
          if (slice > 0) uniformWords[start + words.length - 1] = slice;
        }
        for (let i = 0; i < bytes.length; i++) slotBytes[step.slots[step.readCount + i]] = bytes[i];
      }
    }
    return {...plan, steps, slotBytes, outputBytes: outputBytesOf(plan.outputs, nodes), uniformWords};
  }

  /** For when a step needs another shader, or another number of slices. */
  private bindEveryStep(): Plan|null {
    const {compiled: {template, selected}, profile} = this;
    this.families = null;
    const bound = bindSteps(template, selected, profile);
    const plan = bound && unlessTooLarge(() => planOf(template, bound, selected, profile, this.plan.tunedOps));
    return bound && plan && this.adopt(plan, bound);
  }

  private adopt(plan: Plan, bound: readonly BoundStep[]): Plan {
    const {template, selected: {nodes}} = this.compiled;
    const slotBytes = plan.slotBytes.slice();
    const byCode = new Map<string, Map<string, Family>>();
    template.forEach((step, i) => {
      const live = step.computed.map(slot => nodes[slot]).filter(node => node instanceof LiveNode);
      if (live.length === 0) return;
      const {code, writes} = bound[i].shader;
      const alike = byCode.get(code) ?? byCode.set(code, new Map()).get(code) as Map<string, Family>;
      const key = likenessOf(step, bound[i], nodes);
      if (!alike.has(key)) alike.set(key, new Family(step, bound[i], nodes, live.flatMap(node => node.parts)));
      alike.get(key)?.members.push(i);
      for (const slot of writes) slotBytes[slot] = roomyBytes(slotBytes[slot]);
    });
    this.families = [...byCode.values()].flatMap(alike => [...alike.values()]);
    return this.plan = {...plan, slotBytes, mayGrow: this.families.length > 0};
  }
}
