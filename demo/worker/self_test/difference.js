/** Compares two results, each a list of `{shape, dtype, values}`. */

const describe = outputs => outputs.map(({shape, dtype}) => `${dtype}[${shape}]`).join(', ');
const shown = value => Number.isInteger(value) ? value : Number(value.toPrecision(9));

/**
 * Says how `got` differs from `wanted`, or gives undefined. A finite float may be off by `tolerance` times its output's largest
 * magnitude, and anything else must be equal.
 */
export function differenceOf(got, wanted, tolerance) {
  if (describe(got) !== describe(wanted)) return `gave ${describe(got)}, and the cpu backend ${describe(wanted)}`;
  for (const [output, {dtype, values: right}] of wanted.entries()) {
    const {values} = got[output];
    const largest = right.reduce((most, value) => Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most, 0);
    const allowed = dtype === 'float32' ? tolerance * largest : 0;
    const isWrong = (value, i) => !Object.is(values[i], value) && !(Math.abs(values[i] - value) <= allowed);
    const first = right.findIndex(isWrong);
    if (first < 0) continue;
    return `${right.filter(isWrong).length} of ${right.length} values are wrong in output ${output}: ` +
        `element ${first} is ${shown(values[first] ?? NaN)}, and ${shown(right[first])} on the cpu backend`;
  }
}
