/** Gives each run of a plan the buffers of its layout: those of its last run where it can, and with them its bind groups. */
import {roundUp} from '../../arithmetic';
import type {Plan} from '../plan';
import type {BufferPool} from './buffer_pool';
import type {DeviceBuffer} from './device_buffer';
import {type Bin, bytesOfBin, isOutput, LARGE_BYTES, layOut, lifetimesOf, type Lifetime, MOST_ROOMY_BYTES, type Placement} from './layout';

/** Each new buffer needs new bind groups, so one for sizes that change is made larger than it must be. */
const SMALL_HEADROOM = 4;
const LARGE_HEADROOM = 1.125;
/** Whole buffers are right at any size, but beyond this factor another layout may be smaller. */
const WIDEST_RATIO = 4;
/** While a run needs a new buffer, its other bins leave those that are this much too large to be replaced. */
const CLOSE_FIT = 2;
const QUAD_BYTES = 16;

/** One buffer of a layout. */
class Holder {
  /** Of the present run once it has one, and until then of the last. */
  buffer: DeviceBuffer|null = null;
  isHeld = false;
  bytes: number;
  readonly isDivided: boolean;
  /** The value that ends last. */
  readonly final: Placement;
  private readonly parts = new Map<Placement, DeviceBuffer>();

  constructor(readonly bin: Bin) {
    this.bytes = bytesOfBin(bin);
    this.isDivided = bin.some(({offset}) => offset !== undefined);
    this.final = bin.reduce((a, b) => b.last > a.last ? b : a);
  }

  hold(buffer: DeviceBuffer|null): void {
    if (buffer === null) return;
    if (buffer !== this.buffer) this.parts.clear();
    this.buffer = buffer;
    this.isHeld = true;
  }

  bufferOf(value: Placement): DeviceBuffer {
    const buffer = this.buffer as DeviceBuffer;
    if (value.offset === undefined) return buffer;
    if (!this.parts.has(value)) this.parts.set(value, buffer.part(value.offset, roundUp(value.bytes, QUAD_BYTES)));
    return this.parts.get(value) as DeviceBuffer;
  }
}

export class Scratch {
  private readonly holders: readonly Holder[];
  /** By slot. */
  private readonly places: ({holder: Holder, value: Placement}|undefined)[] = [];
  private readonly isDivided: boolean;
  private plan: Plan;
  private isGrowing = false;

  private constructor(private readonly pool: BufferPool, plan: Plan, private readonly values: readonly Lifetime[]) {
    this.plan = plan;
    this.holders = layOut(values, plan, pool.maxBytes).map(bin => new Holder(bin));
    this.isDivided = this.holders.some(holder => holder.isDivided);
    for (const holder of this.holders) {
      for (const value of holder.bin) this.places[value.slot] = {holder, value};
    }
    this.measure();
  }

  /** Null for a plan that has no temporaries. */
  static of(pool: BufferPool, plan: Plan): Scratch|null {
    const values = lifetimesOf(plan, plan.slotBytes);
    return values.every(isOutput) ? null : new Scratch(pool, plan, values);
  }

  /** For a plan of the same structure: this one, or another if the sizes have moved too far. */
  at(plan: Plan): Scratch {
    if (plan === this.plan) return this;
    const {values, isDivided} = this;
    const {slotBytes} = plan;
    if (values.some(({slot, bytes}) => slotBytes[slot] >= LARGE_BYTES && slotBytes[slot] > bytes * (isDivided ? 1 : WIDEST_RATIO))) {
      const roomy = slotBytes.slice();
      for (const {slot, bytes} of values) roomy[slot] = roomy[slot] > bytes ? this.withHeadroom(roomy[slot]) : bytes;
      return new Scratch(this.pool, plan, lifetimesOf(plan, roomy));
    }
    if (isDivided && values.every(({slot}) => slotBytes[slot] * WIDEST_RATIO < values[0].bytes)) {
      return new Scratch(this.pool, plan, lifetimesOf(plan, slotBytes));
    }
    this.plan = plan;
    this.measure();
    return this;
  }

  /** Starts a run. A bin that finds no free buffer waits until its first step, by when the plan may have given up an input. */
  reserve(): void {
    const {pool, holders} = this;
    for (const holder of holders) {
      const {buffer, bytes, final} = holder;
      holder.isHeld = buffer !== null && !isOutput(final) && pool.reclaim(buffer, bytes);
    }
    this.isGrowing = false;
    for (const holder of holders) {
      if (!holder.isHeld) holder.hold(this.takeFree(holder));
      this.isGrowing ||= !holder.isHeld && holder.bytes >= LARGE_BYTES;
    }
  }

  /** Undefined for a slot that is not in the layout. */
  acquire(slot: number): DeviceBuffer|undefined {
    const place = this.places[slot];
    if (place === undefined) return undefined;
    const {holder, value} = place;
    if (!holder.isHeld) holder.hold(this.takeFree(holder) ?? this.create(holder));
    return holder.bufferOf(value);
  }

  /** Returns whether the slot is in the layout. */
  release(slot: number): boolean {
    const place = this.places[slot];
    if (place !== undefined && place.value === place.holder.final) this.pool.release(place.holder.buffer as DeviceBuffer);
    return place !== undefined;
  }

  private measure(): void {
    const {slotBytes} = this.plan;
    for (const holder of this.holders) {
      if (!holder.isDivided) holder.bytes = holder.bin.reduce((most, {slot}) => Math.max(most, slotBytes[slot]), 0);
    }
  }

  private takeFree({bytes, final}: Holder): DeviceBuffer|null {
    if (isOutput(final)) return this.pool.takeForTensor(bytes);
    return this.pool.takeForScratch(bytes, this.isGrowing ? Math.max(bytes * CLOSE_FIT, LARGE_BYTES / 4) : Infinity);
  }

  private create({bytes, final, buffer: earlier}: Holder): DeviceBuffer {
    if (isOutput(final)) return this.pool.acquire(bytes);
    const roomy = this.plan.mayGrow ? Math.min(bytes * SMALL_HEADROOM, MOST_ROOMY_BYTES) : 0;
    return this.pool.createScratch(Math.max(roomy, earlier !== null && earlier.bytes < bytes ? this.withHeadroom(bytes) : bytes));
  }

  private withHeadroom(bytes: number): number {
    return Math.max(bytes, Math.min(roundUp(bytes * LARGE_HEADROOM, QUAD_BYTES), this.pool.maxBytes / 2));
  }
}
