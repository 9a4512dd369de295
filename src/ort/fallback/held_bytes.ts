/** Holds the bytes that `create` was given, which the caller may reuse once it has its session. */
import {check} from '../../onnx/errors';

const MOST_COPIED_BYTES = 2 ** 24;
const SAMPLES = 2 ** 14;

function sampleOf(bytes: Uint8Array): Uint8Array {
  // Odd, so as not to meet the same byte of every number.
  const stride = Math.floor(bytes.length / SAMPLES) - 1 | 1;
  return Uint8Array.from({length: SAMPLES}, (_, i) => bytes[i * stride]);
}

/** A copy of a large file would slow every load, so it is only checked for having been filled anew. */
export function hold(bytes: Uint8Array): () => Uint8Array {
  if (bytes.length <= MOST_COPIED_BYTES) {
    const copy = new Uint8Array(bytes);
    return () => copy;
  }
  const sample = sampleOf(bytes);
  return () => {
    check(sampleOf(bytes).every((byte, i) => byte === sample[i]), () => 'its bytes have changed since the session was created');
    return bytes;
  };
}
