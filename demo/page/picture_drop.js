/** Takes a picture from the chooser and from a drop. */
import {byId} from './dom.js';

export function watchForPictures(onPicture) {
  byId('use-picture').onchange = ({target}) => {
    if (target.files.length > 0) onPicture(target.files[0]);
    target.value = '';
  };
  // A picture is never a model, wherever it lands. This comes before the listener that takes a model's files.
  addEventListener('drop', event => {
    const files = [...event.dataTransfer.files];
    if (files.length === 0 || !(byId('live').contains(event.target) || files.every(({type}) => type.startsWith('image/')))) return;
    event.preventDefault();
    event.stopPropagation();
    byId('drop').classList.remove('over');
    byId('stage').scrollIntoView({block: 'nearest'});
    onPicture(files[0]);
  }, {capture: true});
}
