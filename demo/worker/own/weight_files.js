/** Pairs the paths that a model names with the user's files, which a browser or a file manager may have renamed or moved. */
import {listed} from './choice.js';

/** As in "a (1).bin", "a(1).bin", "a copy 2.bin", "a - Copy.bin", "a 2.bin" and "a-2.bin". */
const COPY_MARK = /( ?\(\d+\)|( -)? copy( \(?\d+\)?)?|[ -]\d{1,2})(?=(\.[^. ]+){0,2}$)/i;

const cleaned = path => path.normalize().split(/[\\/]/).filter(part => part !== '.').join('/');
const nameOf = path => path.slice(path.lastIndexOf('/') + 1);
const folderOf = path => path.slice(0, path.lastIndexOf('/') + 1);
const markOf = path => nameOf(path).match(COPY_MARK)?.[0];

/** The names that a file may have had. A download with no extension is often given one. */
export function formerNames(path) {
  const name = nameOf(cleaned(path)).toLowerCase();
  return new Set([name, name.replace(COPY_MARK, '')].flatMap(each => [each, each.replace(/\.(bin|txt)$/, '')]));
}

function byFormerName(files) {
  const index = new Map();
  for (const each of files) {
    for (const name of formerNames(each.path)) {
      if (!index.has(name)) index.set(name, []);
      index.get(name).push(each);
    }
  }
  return index;
}

/** Whether the file at `path` may be the one that a model `wanted`, or another copy of it. */
export function mayStandFor(path, wanted) {
  const names = formerNames(path);
  return [...formerNames(wanted)].some(name => names.has(name));
}

/** An error that other weights could mend, as the model may be sound. It has the files that are `blamed`, and the paths `wanted`. */
export function weightsError(message, blamed, wanted = blamed.map(({path}) => path)) {
  return Object.assign(new Error(message), {blamed, wanted});
}

/** Gives a map from each of `paths` to a `{path, file}`. `model` is one of `files`. */
export function findWeightFiles(paths, model, files) {
  const [folder, mark] = [folderOf(cleaned(model.path)), markOf(model.path)];
  // Another folder's files belong to another model, but not those that were chosen one by one, or apart from the model.
  const index = byFormerName(files.filter(each => each !== model).map(each => ({...each, path: cleaned(each.path)}))
      .filter(({path, choice}) => path.startsWith(folder) || folderOf(path) === '' || choice !== model.choice));
  const wantedNames = new Set(paths.map(path => nameOf(cleaned(path))));
  const [found, users, missing] = [new Map(), new Map(), []];
  for (const wanted of new Set(paths)) {
    const [place, name] = [cleaned(wanted), nameOf(cleaned(wanted))];
    let candidates = (index.get(name.toLowerCase()) ?? []).filter(({path}) => nameOf(path) === name || !wantedNames.has(nameOf(path)));
    // A file that is chosen later replaces the one before it.
    candidates = candidates.filter(({choice}) => !candidates.some(other => other.choice > choice));
    for (const isBetter of [
      path => folderOf(path) === folder + folderOf(place),
      path => folderOf(path) === folder,
      // A second download has the same mark as its model, and the first has none.
      path => mark !== undefined && markOf(path) === mark,
      path => nameOf(path) === name,
    ]) {
      const better = candidates.filter(({path}) => isBetter(path));
      if (better.length > 0) candidates = better;
    }
    if (candidates.length > 1) {
      throw weightsError(`${wanted} could be ${listed(candidates.map(({path}) => path))}. Choose only one of them.`, candidates);
    }
    const [match] = candidates;
    if (match === undefined) {
      missing.push(wanted);
      continue;
    }
    const user = users.get(match) ?? place;
    if (user !== place) throw weightsError(`${match.path} cannot be both ${user} and ${place}. Choose the model’s folder.`, [match]);
    users.set(match, place);
    found.set(wanted, match);
  }
  if (missing.length > 0) {
    throw weightsError(missing.length === 1 ? `the weight file ${missing[0]} is missing. Choose or drop it now.` :
      `${missing.length} weight files are missing: ${listed(missing)}. Choose or drop them now.`, [], missing);
  }
  return found;
}

/** Sentences that say which files stand in under another name, and which came with another model, if any do. */
export function remarksOn(found, model) {
  const pairs = [...found].filter(([wanted, {path}]) => nameOf(cleaned(wanted)) !== nameOf(path));
  const borrowed = [...found.values()].filter(({cameWithModel, choice}) => cameWithModel && choice < model.choice);
  return [
    pairs.length > 0 && `It uses ${listed(pairs.map(([wanted, {path}]) => `${nameOf(path)} for ${wanted}`))}.`,
    borrowed.length > 0 && `It uses ${listed(borrowed.map(({path}) => path))} from an earlier choice.`,
  ].filter(Boolean);
}
