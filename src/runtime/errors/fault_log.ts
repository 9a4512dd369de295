/**
 * The buffer into which assertions write. Each run gets a part of its own by dynamic offset, so runs share their bind groups and
 * uniforms but never a flag. The parts that are not settled yet come to the host along with the next read.
 */
import {DeviceBuffer, type Region} from '../memory/device_buffer';
import {catchGpuErrors} from './scopes';
import type {AssertedRun} from './verdicts';

const PAGE_BYTES = 256 * 1024;
/** A loop that never reads has its runs settled in the background, once there are this many or a page is full. */
const MOST_UNASKED_RUNS = 256;

/** Where a run's records are. A run that only joins its inputs' verdicts has no page. */
export interface FaultPlace {
  readonly run: AssertedRun;
  readonly page: DeviceBuffer|null;
  readonly offset: number;
}

/** What to read, and what to do with the bytes. */
export interface FaultReport {
  readonly regions: readonly Region[];
  settle(copies: readonly ArrayBuffer[]): void;
}

export class FaultLog {
  private page: DeviceBuffer|null = null;
  private used = 0;
  /** In the order in which they ran. */
  private readonly unsettled = new Set<FaultPlace>();
  private readonly fullPages = new Set<DeviceBuffer>();

  constructor(private readonly device: GPUDevice) {}

  get isCrowded(): boolean {
    return this.unsettled.size >= MOST_UNASKED_RUNS || this.fullPages.size > 0;
  }

  /** Call `add` once the run is encoded. */
  place(run: AssertedRun): FaultPlace {
    const {faultBytes} = run;
    if (faultBytes === 0) return {run, page: null, offset: 0};
    if (this.unsettled.size === 0) this.used = 0;
    if (this.page === null || this.page.failure !== null || this.used + faultBytes > this.page.bytes) {
      if (this.page !== null) this.fullPages.add(this.page);
      this.page = this.createPage(Math.max(faultBytes, PAGE_BYTES));
      this.used = 0;
    }
    this.used += faultBytes;
    return {run, page: this.page, offset: this.used - faultBytes};
  }

  add(place: FaultPlace): void {
    if (place.run.needsSettling) this.unsettled.add(place);
  }

  /** For all runs so far. Null if they are all settled. */
  report(): FaultReport|null {
    if (this.unsettled.size === 0) return null;
    const places = [...this.unsettled];
    const regions: {buffer: DeviceBuffer, offset: number, bytes: number}[] = [];
    for (const {run, page, offset} of places) {
      // The work that used a page with no memory fails its checks.
      if (page?.failure !== null) continue;
      const last = regions.at(-1);
      if (last?.buffer === page) last.bytes += run.faultBytes;
      else regions.push({buffer: page, offset, bytes: run.faultBytes});
    }
    return {regions, settle: copies => this.settle(places, regions, copies)};
  }

  dispose(): void {
    for (const page of [this.page, ...this.fullPages]) page?.gpuBuffer.destroy();
    this.unsettled.clear();
    this.fullPages.clear();
  }

  private settle(places: readonly FaultPlace[], regions: readonly Required<Region>[], copies: readonly ArrayBuffer[]): void {
    for (const place of places) {
      // Another read may have come back first.
      if (!this.unsettled.delete(place)) continue;
      const {run, page, offset} = place;
      const i = regions.findIndex(({buffer}) => buffer === page);
      const hasFaults = run.settle(i < 0 ? new Int32Array(run.faultBytes / 4) : new Int32Array(copies[i], offset - regions[i].offset));
      if (hasFaults) this.device.queue.writeBuffer(regions[i].buffer.gpuBuffer, offset, new Uint8Array(run.faultBytes));
    }
    for (const page of this.fullPages) {
      if ([...this.unsettled].some(place => place.page === page)) continue;
      page.gpuBuffer.destroy();
      this.fullPages.delete(page);
    }
  }

  private createPage(size: number): DeviceBuffer {
    const page = DeviceBuffer.unallocated(size, 'pooled');
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    void catchGpuErrors(this.device, () => page.gpuBuffer = this.device.createBuffer({size, usage}))
        .then(error => page.failure = error?.message ?? null);
    return page;
  }
}
