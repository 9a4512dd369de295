/** Brings accelerated models to the point where they replay, so that no eager frame is timed as a replay. */
import * as custom from 'tfjs-backend-webgpu-custom';

const PATIENCE_MS = 120000;
const PASSING_REASON = /often enough|still compiling/;

export async function runUntilReplaying(models, frame) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    await frame();
    const reason = models.map(custom.whyEager).find(each => each !== null);
    if (reason === undefined) return;
    if (!PASSING_REASON.test(reason) || performance.now() > deadline) throw new Error(`an accelerated model runs eagerly: ${reason}`);
  }
}
