/** The switch between backends in the live view, with each one's latest frame time. */
import {hasWebGpu} from './adapter.js';
import {CAPTURED, CONTENDERS} from './contenders.js';
import {byId, element} from './dom.js';
import {formatMs} from './format.js';

/** Gives a function for the chosen contender, with its `showTime(ms)`. */
export function showLiveBackends(adapter, onChange) {
  const choices = [CONTENDERS[0], CAPTURED, ...CONTENDERS.slice(1)].map(contender => {
    const disabled = contender.needsWebGpu && !hasWebGpu(adapter);
    const radio = element('input', {type: 'radio', name: 'backend', value: contender.key, disabled, onchange: onChange});
    const time = element('b', {ariaHidden: 'true'});
    byId('live-backends').append(element('label', {}, radio, contender.label, time));
    return {...contender, radio, showTime: ms => time.textContent = formatMs(ms)};
  });
  choices.find(({radio}) => !radio.disabled).radio.checked = true;
  return () => choices.find(({radio}) => radio.checked);
}
