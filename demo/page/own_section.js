/** The race of a model that the user brings. */
import {byId, element, showError} from './dom.js';
import {watchForFiles} from './file_drop.js';
import {inputForm} from './input_form.js';
import {clearRace, showRace} from './race_view.js';
import {inNewWorker} from './workers.js';

const TFJS_CONTENDERS = ['accelerated', 'custom', 'stock', 'webgl'];
const ONNX_CONTENDERS = ['custom', 'onnxruntime', 'stock', 'webgl'];

function entryOf({model, files, format, tolerance}, inputs, isChecked) {
  return {
    row: {
      group: `${format} model`, name: model.path, inputs, contenders: format === 'ONNX' ? ONNX_CONTENDERS : TFJS_CONTENDERS,
      checkedAgainst: isChecked ? 'every output of the cpu backend' : undefined, tolerance,
    },
    runsUnchecked: true,
    reference: async signal => isChecked ? inNewWorker('own.ownModelReference', {model, files, inputs}, signal) : undefined,
    measure: (options, signal) => inNewWorker('own.measureOwnModel', {model, files, inputs, ...options}, signal),
  };
}

function offerRace(inspected, adapter) {
  const {model, format, inputs, remarks} = inspected;
  const form = inputForm(inputs);
  byId('own-status').replaceChildren(
      element('b', {}, model.path), [` is ${format === 'ONNX' ? 'an' : 'a'} ${format} model.`, ...remarks].join(' '));
  byId('own-inputs').replaceChildren(...form.nodes);
  byId('own-form').hidden = false;
  byId('own-form').onsubmit = event => {
    event.preventDefault();
    byId('own-error').textContent = '';
    try {
      showRace(byId('own-results'), [entryOf(inspected, form.read(), byId('own-check').checked)], adapter);
    } catch (error) {
      showError(byId('own-error'), error.message);
    }
  };
}

export function setUpOwnModel(adapter) {
  /** What is left of earlier choices, which the next may complete. */
  let left;
  /** Promises of the choices that were made since. A quick hand makes the next before the last is read. */
  let unread = [];
  let lastRead;

  function offerChoices(files, choices) {
    const choose = path => read(Promise.resolve(files.filter(each => each.path === path || !choices.includes(each.path))));
    byId('own-status').replaceChildren(
        element('span', {className: 'controls choices'}, choices.map(path => element('button', {onclick: () => choose(path)}, path))));
  }

  async function read(choosing) {
    lastRead?.abort();
    const {signal} = lastRead = new AbortController();
    // Reading needs no GPU, so only the race of the model before this one stops.
    clearRace(byId('own-results'));
    byId('own-form').hidden = true;
    byId('own-error').textContent = '';
    const reading = document.createTextNode('Reading the model…');
    byId('own-status').replaceChildren(reading);
    const before = unread;
    unread = [...before, choosing.catch(() => [])];
    try {
      const [files, ...passed] = await Promise.all([choosing, ...before]);
      const inspected = await inNewWorker('own.inspectOwnModel', {files, passed, left}, signal);
      [left, unread] = [inspected.left, []];
      if (inspected.choices !== undefined) offerChoices(files, inspected.choices);
      if (inspected.inputs !== undefined) offerRace(inspected, adapter);
      if (inspected.problem !== undefined) showError(byId('own-error'), inspected.problem);
    } catch (error) {
      if (!signal.aborted) {
        unread = before;
        showError(byId('own-error'), error.message);
      }
    }
    reading.remove();
  }

  watchForFiles(read);
}
