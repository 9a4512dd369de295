/** Says whose fault an error is: a file's, an input's or an engine's. */

const isUnreadable = error => /^Not(Readable|Found)Error$/.test(error.name);
const isOfJavaScript = error => error instanceof TypeError || error instanceof RangeError || error instanceof ReferenceError;

/** Of an error in reading the files. There JavaScript's own come from a part of the wrong form, and their words alone tell nothing. */
export function causeOf(error) {
  if (isUnreadable(error)) return 'a file has changed or moved since it was chosen. Choose it again.';
  return error instanceof TypeError ? `a part of it is missing or has the wrong form (${error.message}).` : error.message;
}

/** Of an error in running files that were read well. With a `reference`, the cpu backend has run them on the same `inputs`. */
export function causeOfRun(error, {inputs, reference}) {
  if (isUnreadable(error) || error.blamed !== undefined) return causeOf(error);
  const words = isOfJavaScript(error) ? `it threw a ${error.name}: ${error.message}` : error.message;
  if (reference !== undefined) return `the cpu backend runs this model, but here ${isOfJavaScript(error) ? '' : 'it failed: '}${words}`;
  const mayBeRange = /\bind(ex|ices)\b/i.test(error.message) && inputs.some(({isWhole}) => isWhole);
  return mayBeRange ? `an input may hold indices, so try lower values for it. ${words}` : words;
}
