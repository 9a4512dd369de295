/** Takes files from the two choosers and from a drop, which may be of folders. */
import {byId} from './dom.js';

/** Some models have a file for each tensor. A home folder, dropped by mistake, has far more. */
const MOST_FILES = 20000;

/** What systems and tools leave in a folder, such as .DS_Store, ._model.json and .git. */
const isLitter = name => /^(\.|__MACOSX$|Thumbs\.db$|desktop\.ini$)/i.test(name);

function checkCount(files) {
  if (files.length > MOST_FILES) throw new Error(`There are over ${MOST_FILES.toLocaleString('en')} files. Choose the model’s own folder.`);
}

async function collect(entry, path, files) {
  const failing = reject => error => reject(new Error(`${path} cannot be read: ${error.message}`));
  if (entry.isFile) {
    files.push({path, file: await new Promise((resolve, reject) => entry.file(resolve, failing(reject)))});
    return checkCount(files);
  }
  const reader = entry.createReader();
  // A folder is listed in batches, and the last is empty.
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, failing(reject)))).length > 0;) {
    for (const child of batch.filter(({name}) => !isLitter(name))) await collect(child, `${path}/${child.name}`, files);
  }
}

async function droppedFiles({items}) {
  // The items are gone once the event is over.
  const dropped = [...items].filter(({kind}) => kind === 'file').map(item => ({entry: item.webkitGetAsEntry(), file: item.getAsFile()}));
  const files = [];
  for (const {entry, file} of dropped) {
    if (entry?.isDirectory) await collect(entry, entry.name, files);
    else files.push({path: file.name, file});
  }
  return files;
}

/** The chosen folder itself may have any name. */
function withoutLitter(all) {
  const files = all.filter(({path}) => !path.split('/').slice(path.includes('/') ? 1 : 0).some(isLitter));
  checkCount(files);
  if (files.length === 0) throw new Error('There are no files there, or only hidden ones.');
  return files;
}

/** `onFiles` gets a promise of a list of `{path, file}`. */
export function watchForFiles(onFiles) {
  const take = files => onFiles(Promise.resolve(files).then(withoutLitter));
  for (const chooser of [byId('own-files'), byId('own-folder')]) {
    chooser.onchange = () => {
      take([...chooser.files].map(file => ({path: file.webkitRelativePath || file.name, file})));
      // Or the same files could not be chosen again.
      chooser.value = '';
    };
  }
  // The whole page takes a drop, or a near miss would open the file in its place.
  document.ondragover = event => {
    event.preventDefault();
    byId('drop').classList.add('over');
  };
  document.ondragleave = () => byId('drop').classList.remove('over');
  document.ondrop = event => {
    byId('drop').classList.remove('over');
    event.preventDefault();
    if (event.dataTransfer.files.length === 0) return;
    take(droppedFiles(event.dataTransfer));
    byId('own').scrollIntoView();
  };
}
