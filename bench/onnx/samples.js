/** Outputs on their way from a worker to the driver. The samples of a run are an object of lists of sampled outputs. */
const CHARACTERS_A_CALL = 2 ** 13;
/** Primes, so that no axis is always met at the same place. */
const STRIDES = [1, 11, 101, 1009, 10007];

/** Evenly spread values of `values`, if it has more than `most`, as text. Another `phase` takes other places. */
export function sample(values, most, phase = 0) {
  const stride = STRIDES.find(each => values.length / each <= most) ?? STRIDES.at(-1);
  const kept = new Float32Array(Math.floor(values.length / stride));
  for (let i = 0; i < kept.length; i++) kept[i] = Number(values[i * stride + phase % stride]);
  const bytes = new Uint8Array(kept.buffer);
  let text = '';
  for (let i = 0; i < bytes.length; i += CHARACTERS_A_CALL) {
    text += String.fromCharCode.apply(null, bytes.subarray(i, i + CHARACTERS_A_CALL));
  }
  return btoa(text);
}

const decode = text => new Float32Array(new Uint8Array(Buffer.from(text, 'base64')).buffer);

export const hasNaN = samples => Object.values(samples).flat().some(text => text && decode(text).some(Number.isNaN));

function differenceOfOutput(values, reference) {
  if (values.length !== reference.length) return NaN;
  let [largest, difference] = [0, 0];
  reference.forEach((wanted, i) => {
    if (Number.isFinite(wanted)) largest = Math.max(largest, Math.abs(wanted));
    if (values[i] !== wanted) difference = Math.max(difference, Math.abs(wanted - values[i]));
  });
  return difference === 0 ? 0 : difference / largest;
}

/** For each part of the reference, the largest difference in an output as a share of its largest magnitude. NaN if they are not alike. */
export function differencesOf(samples, references) {
  return Object.fromEntries(Object.entries(references).map(([part, wanted]) => [part, samples[part]?.length !== wanted.length ? NaN :
    Math.max(...wanted.map((reference, i) => differenceOfOutput(decode(samples[part][i]), decode(reference))))]));
}
