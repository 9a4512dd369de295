/** Finds the inputs that index a table, as an embedding's tokens do. Random values must stay inside it. */

/**
 * A step reads the value named `from`. It passes the same numbers on as the value named `to`, or looks them up among `rows`.
 * Gives the size of the smallest table that `input` reaches, if it reaches any.
 */
export function tableRowsOf(input, steps) {
  const readers = Map.groupBy(steps, ({from}) => from);
  const reached = new Set([input]);
  let fewest;
  for (const name of reached) {
    for (const {to, rows} of readers.get(name) ?? []) {
      if (rows > 0) fewest = Math.min(fewest ?? rows, rows);
      else if (to !== undefined) reached.add(to);
    }
  }
  return fewest;
}
