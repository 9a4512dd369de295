/** The floats of four bits that bitsandbytes defines, whose codes are places in a table. */
import {unroll} from './syntax';

const FP4_MAGNITUDES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4];

export const CODE_TABLES = {
  fp4: [...FP4_MAGNITUDES, ...FP4_MAGNITUDES.map(magnitude => 0 - magnitude)],
  nf4: [
    -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0, 0.0795803, 0.1609302, 0.2461123, 0.33791524,
    0.44070983, 0.562617, 0.72295684, 1,
  ],
};

/** A tree of selects. An array that threads index differently is a load for each element, and on some GPUs one after the other. */
function chosenOf(table: readonly number[]): string {
  const half = table.length / 2;
  if (half < 1) return `f32(${table[0]})`;
  return `select(${chosenOf(table.slice(0, half))}, ${chosenOf(table.slice(half))}, (code & ${half}u) != 0u)`;
}

/** Each looks only at the low four bits. It takes one element at a time, as a quad's sixty selects at once spill registers. */
export const CODE_LOOKUPS: Readonly<Record<string, string>> = Object.fromEntries(Object.entries(CODE_TABLES).map(([name, table]) =>
    [`${name}Floats`, `fn ${name}Float(code: u32) -> f32 {
  return ${chosenOf(table)};
}
fn ${name}Floats(codes: vec4<u32>) -> vec4<f32> { return vec4(${unroll(4, i => `${name}Float(codes[${i}])`, ', ')}); }`]));
