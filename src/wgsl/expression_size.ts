/** Reads from a WGSL expression whether it is a scalar or a vector, because a shape is needed before any compiler runs. */

const SCALAR_FUNCTION = /^(all|any|determinant|distance|dot|length|pack\w+|[fiu]32|bool)$/;
const VECTOR_FUNCTION = /^(?:vec|unpack)([234])/;
const SWIZZLE = /^\.([xyzw]{1,4}|[rgba]{1,4})$/;
const TEMPLATE = /\b(vec[234]|mat\dx\d|array|bitcast)\s*<[^(]*>/g;
const TOKEN = /\.?\d[\w.]*|\.?[A-Za-z_]\w*|\S/g;

/**
 * How many components the expression has. Its brackets are balanced, and names that `sizes` lacks are scalars.
 * Operators and all but a few functions work on each component, so they are as large as their largest operand.
 */
export function expressionSize(expression: string, sizes: ReadonlyMap<string, number>): number {
  const tokens = expression.replace(TEMPLATE, '$1').replace(/\.\s+(?=[xyzwrgba])/g, '.').match(TOKEN) ?? [];
  let next = 0;
  const untilClosed = (): number => {
    let largest = 1;
    while (next < tokens.length && tokens[next] !== ')' && tokens[next] !== ']') largest = Math.max(largest, accessed(primary()));
    next++;
    return largest;
  };
  const primary = (): number => {
    const token = tokens[next++];
    if (token === '(') return untilClosed();
    if (tokens[next] !== '(' || !/^\w/.test(token)) return sizes.get(token) ?? 1;
    next++;
    const largest = untilClosed();
    return SCALAR_FUNCTION.test(token) ? 1 : Number(VECTOR_FUNCTION.exec(token)?.[1] ?? largest);
  };
  const accessed = (size: number): number => {
    const token = tokens[next] ?? '';
    if (!/^(\[|\.\D)/.test(token)) return size;
    next++;
    if (token !== '[') return accessed(SWIZZLE.test(token) ? token.length - 1 : size);
    untilClosed();
    return accessed(1);
  };
  return untilClosed();
}
