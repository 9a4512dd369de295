/**
 * Outputs that are awaited one after the other would each cost a round trip to the GPU. So a plan's output that was read
 * late, after another read that could have brought it, comes along with the first read the next time that the plan runs.
 */
import type {DeviceBuffer, PlanOutput, Region} from '../memory/device_buffer';
import type {Plan} from '../plan';

const MAX_EXPECTED = 256;
/** For one read, with what it was asked for. Beside a larger copy a round trip hardly counts. */
const MAX_BYTES = 8 * 2 ** 20;

/** A region that nobody has asked for yet. */
export interface Rider extends Region {
  readonly output: PlanOutput;
}

export class ReadAhead {
  private readonly latenessOfPlan = new WeakMap<Plan['structure'], boolean[]>();
  private readonly expected: Rider[] = [];
  private trips = 0;

  /** Call it as the plan is queued. */
  noteOutputs(plan: Plan, buffers: readonly DeviceBuffer[]): void {
    let areLate = this.latenessOfPlan.get(plan.structure);
    if (areLate === undefined) this.latenessOfPlan.set(plan.structure, areLate = plan.outputs.map(() => false));
    for (let index = 0; index < areLate.length; index++) {
      const buffer = buffers[plan.outputs[index]];
      const output = buffer.output = {areLate, index, tripsBefore: this.trips, copy: null};
      if (areLate[index] && this.expected.push({buffer, bytes: plan.outputBytes[index], output}) > MAX_EXPECTED) this.expected.shift();
    }
  }

  /** Call it for every region that is read. Returns its bytes if they are here already, and the caller then owns them. */
  claim({buffer: {output}, bytes}: Region): ArrayBuffer|null {
    if (output === null) return null;
    const {copy} = output;
    if (output.tripsBefore < this.trips) output.areLate[output.index] = true;
    output.copy = null;
    // To read it again is not to read it late.
    output.tripsBefore = Infinity;
    return copy?.byteLength === bytes ? copy : null;
  }

  /** What should come along with `asked`, which are claimed. Give each its `output.copy`. */
  ridersWith(asked: readonly Region[]): Rider[] {
    this.trips++;
    let room = asked.reduce((left, {bytes}) => left - bytes, MAX_BYTES);
    return this.expected.splice(0).filter(({buffer, bytes, output}) => {
      if (buffer.output !== output || output.tripsBefore === Infinity || !buffer.isSound || bytes > room) return false;
      room -= bytes;
      // Unless this one is claimed, the next is not brought.
      output.areLate[output.index] = false;
      return true;
    });
  }
}
