/**
 * A model and its weights may come in several choices, in any order. What is left of them is `weights`, the files that may be such,
 * and the last `model` if it only `wanted` some. Each file has the number of its `choice`.
 */
import {hasModel, listed, mayBeWeights, modelAmong} from './choice.js';
import {formerNames, mayStandFor} from './weight_files.js';

export const NOTHING_LEFT = {choice: 0, weights: []};

/** Adds a choice. Gives what is then at hand, with an `error` if there is no one model to read. */
export async function withChoice(left, chosen) {
  const choice = left.choice + 1;
  const files = chosen.map(each => ({...each, choice}));
  // A JSON file that cannot be read may be a model, and `modelAmong` then says why it cannot.
  const cameWithModel = await hasModel(files).catch(() => true);
  const paths = new Set(files.map(({path}) => path));
  const earlier = left.weights.filter(({path}) => !paths.has(path))
      .map(each => ({...each, isInDoubt: each.isInDoubt || (each.cameWithModel && cameWithModel)}));
  const fresh = files.filter(mayBeWeights).map(each => ({...each, cameWithModel}));
  const weights = [...earlier, ...fresh];
  const {model, wanted} = cameWithModel ? {} : left;
  // What a model wants is unknown if this choice came before it was read.
  const isWanted = ({path}) => wanted?.some(each => mayStandFor(path, each)) ?? true;
  if (model !== undefined && fresh.some(isWanted)) return {choice, weights, model};
  try {
    return {choice, weights, model: await modelAmong(files)};
  } catch (error) {
    if (wanted !== undefined && fresh.length === files.length) error.message += ` ${model.path} still needs ${listed(wanted)}.`;
    return {choice, weights, model, wanted, error};
  }
}

/** A model takes the weights that it `found`, with their other copies. The rest may be the next model's. */
export function withoutTaken({choice, weights}, found) {
  const taken = new Set([...found.keys()].flatMap(wanted => [...formerNames(wanted)]));
  return {choice, weights: weights.filter(({path}) => ![...formerNames(path)].some(name => taken.has(name)))};
}

/**
 * Gives the `value` of `read(model, files)` or its `error`, and what is `left`. A file is in doubt if it was blamed already, or came with
 * another model. It is used if it fits, and is otherwise put aside, so that its fault is not told of a later choice.
 */
export async function readWith({choice, model, weights}, read) {
  try {
    const files = [model, ...weights];
    return {value: await read(model, files), files, left: {choice, weights}};
  } catch (error) {
    const blamedFiles = new Set(error.blamed?.map(({file}) => file));
    const isBlamed = ({file}) => blamedFiles.has(file);
    const blamed = weights.filter(isBlamed);
    if (blamed.length > 0 && blamed.every(({isInDoubt}) => isInDoubt)) {
      return readWith({choice, model, weights: weights.filter(each => !isBlamed(each))}, read);
    }
    const left = {choice, weights: weights.map(each => ({...each, isInDoubt: each.isInDoubt || isBlamed(each)}))};
    return {error, left: error.wanted === undefined ? left : {...left, model, wanted: error.wanted}};
  }
}
