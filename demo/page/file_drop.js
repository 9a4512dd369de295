/** Takes files from the two choosers and from a drop. */
import {byId} from './dom.js';

/** `onFiles` gets a list of `{path, file}`. */
export function watchForFiles(onFiles) {
  const take = files => files.length > 0 && onFiles([...files].map(file => ({path: file.webkitRelativePath || file.name, file})));
  for (const chooser of [byId('own-files'), byId('own-folder')]) {
    chooser.onchange = () => {
      take(chooser.files);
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
    event.preventDefault();
    byId('drop').classList.remove('over');
    if (take(event.dataTransfer.files) !== false) byId('own').scrollIntoView();
  };
}
