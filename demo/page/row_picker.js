/** Lets the user choose rows, by set, by group or one by one. */
import {byId, element} from './dom.js';
import {counted} from './format.js';
import {keep, kept} from './kept.js';

const KEPT_AS = 'rows';
const QUICK = [
  /^changing sizes( in ONNX\/|\/prompt length)/, /^models\/(blazeface|facemesh|movenet|selfie)/,
  /^operators\/(matmul 1024|conv 3x3, 32x|layer norm|softmax)/,
];
const PRESETS = {
  Quick: ({id}) => QUICK.some(ids => ids.test(id)),
  Models: ({group}) => group === 'models',
  Operators: ({group}) => group === 'operators',
  All: () => true,
  None: () => false,
};

const ARROW_STEPS = {ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity};

/** Over a hundred boxes would each be a stop of the Tab key. They are one, and the arrow keys move among them. */
function makeOneTabStop(container) {
  const boxes = [...container.querySelectorAll('input')];
  const stopAt = chosen => boxes.forEach(box => box.tabIndex = box === chosen ? 0 : -1);
  stopAt(boxes[0]);
  container.addEventListener('focusin', ({target}) => boxes.includes(target) && stopAt(target));
  container.onkeydown = event => {
    if (!(event.key in ARROW_STEPS)) return;
    event.preventDefault();
    boxes[Math.max(0, Math.min(boxes.length - 1, boxes.indexOf(event.target) + ARROW_STEPS[event.key]))].focus();
  };
}

/** Gives a function that lists the chosen rows. */
export function showRowPicker(rows, onChange) {
  const boxes = new Map(rows.map(row => [row, element('input', {type: 'checkbox', value: row.id, onchange: refresh})]));
  const isChosen = row => boxes.get(row).checked;
  const choose = (some, test) => {
    for (const row of some) boxes.get(row).checked = test(row);
    refresh();
  };
  const groups = [...Map.groupBy(rows, row => row.group)].map(([name, members]) =>
    ({name, members, box: element('input', {type: 'checkbox', onchange: ({target}) => choose(members, () => target.checked)})}));
  const presets = Object.entries(PRESETS).map(([name, test]) =>
    ({test, button: element('button', {type: 'button', onclick: () => choose(rows, test)}, name)}));

  function refresh() {
    for (const {test, button} of presets) button.ariaPressed = rows.every(row => test(row) === isChosen(row));
    for (const {members, box} of groups) {
      box.checked = members.every(isChosen);
      box.indeterminate = !box.checked && members.some(isChosen);
    }
    const ids = rows.filter(isChosen).map(({id}) => id);
    byId('picked').textContent = `${ids.length} of ${counted(rows.length, 'row')} chosen`;
    keep(KEPT_AS, ids);
    onChange(ids.length);
  }

  byId('presets').append(...presets.map(({button}) => button));
  byId('picker').append(...groups.map(({name, members, box}) => element('fieldset', {},
      element('legend', {}, element('label', {}, box, name)),
      members.map(row => element('label', {}, boxes.get(row), row.name)))));
  makeOneTabStop(byId('picker'));
  const keptIds = kept(KEPT_AS);
  choose(rows, keptIds === undefined ? PRESETS.Quick : ({id}) => keptIds.includes(id));
  return () => rows.filter(isChosen);
}
