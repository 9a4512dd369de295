/** Pairs the paths that a model names with the user's files, which a browser or a file manager may have renamed or moved. */
import {listed} from './choice.js';

/** As in "a (1).bin", "a(1).bin", "a copy 2.bin", "a - Copy.bin", "a 2.bin" and "a-2.bin". */
const COPY_MARK = /( ?\(\d+\)|( -)? copy( \(?\d+\)?)?|[ -]\d{1,2})(?=(\.[^. ]+){0,2}$)/i;

const cleaned = path => path.normalize().split(/[\\/]/).filter(part => part !== '.').join('/');
const nameOf = path => path.slice(path.lastIndexOf('/') + 1);
const folderOf = path => path.slice(0, path.lastIndexOf('/') + 1);
const markOf = path => nameOf(path).match(COPY_MARK)?.[0];

/** The names that a file may have had. A download with no extension is often given one. */
function formerNames(path) {
  const name = nameOf(path).toLowerCase();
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

/** Gives a map from each of `paths` to a `{path, file}`. `model` is one of `files`. */
export function findWeightFiles(paths, model, files) {
  const [folder, mark] = [folderOf(cleaned(model.path)), markOf(model.path)];
  // Another folder's files belong to another model, but those that were chosen one by one have no folder.
  const index = byFormerName(files.filter(each => each !== model).map(each => ({...each, path: cleaned(each.path)}))
      .filter(({path}) => path.startsWith(folder) || folderOf(path) === ''));
  const wantedNames = new Set(paths.map(path => nameOf(cleaned(path))));
  const [found, users, missing] = [new Map(), new Map(), []];
  for (const wanted of new Set(paths)) {
    const [place, name] = [cleaned(wanted), nameOf(cleaned(wanted))];
    let candidates = (index.get(name.toLowerCase()) ?? []).filter(({path}) => nameOf(path) === name || !wantedNames.has(nameOf(path)));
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
    if (candidates.length > 1) throw new Error(`${wanted} could be ${listed(candidates.map(({path}) => path))}. Choose only one of them.`);
    const [match] = candidates;
    if (match === undefined) {
      missing.push(wanted);
      continue;
    }
    const user = users.get(match) ?? place;
    if (user !== place) throw new Error(`${match.path} cannot be both ${user} and ${place}. Choose the model’s folder.`);
    users.set(match, place);
    found.set(wanted, match);
  }
  if (missing.length === 1) throw new Error(`the weight file ${missing[0]} is missing. Choose or drop it now.`);
  if (missing.length > 1) throw new Error(`${missing.length} weight files are missing: ${listed(missing)}. Choose or drop them now.`);
  return found;
}

/** A sentence that says which files stand in under another name, if any do. */
export function renamings(found) {
  const pairs = [...found].filter(([wanted, {path}]) => nameOf(cleaned(wanted)) !== nameOf(path));
  return pairs.length === 0 ? [] : [`It uses ${listed(pairs.map(([wanted, {path}]) => `${nameOf(path)} for ${wanted}`))}.`];
}
