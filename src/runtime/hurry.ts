/**
 * Chromium looks for finished GPU work when a command arrives, and otherwise only every few milliseconds, which is
 * longer than a frame of most models. So while a read waits, empty commands go to and fro, one at a time.
 */

/** A longer wait gains little, and a browser that answers at once must not be kept from its event loop. */
const MOST_ROUND_TRIPS = 64;

const newestWaits = new WeakMap<GPUDevice, Promise<unknown>>();

export async function hurry(device: GPUDevice, wait: Promise<unknown>): Promise<void> {
  let isOver = false;
  const end = (): boolean => isOver = true;
  wait.then(end, end);
  newestWaits.set(device, wait);
  for (let trip = 0; trip < MOST_ROUND_TRIPS && !isOver && newestWaits.get(device) === wait; trip++) {
    device.pushErrorScope('validation');
    await device.popErrorScope().catch(end);
  }
}
