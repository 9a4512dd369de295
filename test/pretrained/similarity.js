/** How alike two lists of numbers are. */
export function cosine(a, b) {
  const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

/** The largest difference, as a share of the reference's largest magnitude. NaN if a value is. */
export function relativeDifference(values, reference) {
  if (values.length !== reference.length) return NaN;
  const largest = list => list.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest(Float32Array.from(reference, (value, i) => value - values[i])) / largest(reference);
}
