/** The switch between backends in the live view, with each one's latest frame time. */
import {ACCELERATED, CAPTURED, CONTENDERS, whyUnavailable} from './contenders.js';
import {byId, element} from './dom.js';
import {formatMs} from './format.js';
import {keep, kept} from './kept.js';

const KEPT_AS = 'live-backend';

/** Gives a function for the chosen contender, with its `showTime(ms)`. There is none if none can run. */
export function showLiveBackends(adapter, onChange) {
  const choices = [CONTENDERS[0], ACCELERATED, CAPTURED, ...CONTENDERS.slice(1)].map(contender => {
    const disabled = whyUnavailable(contender, adapter) !== undefined;
    const onchange = () => {
      keep(KEPT_AS, contender.key);
      onChange();
    };
    const radio = element('input', {type: 'radio', name: 'backend', value: contender.key, disabled, onchange});
    const time = element('b', {ariaHidden: 'true'});
    byId('live-backends').append(element('label', {}, radio, contender.label, time));
    return {...contender, radio, showTime: ms => time.textContent = formatMs(ms)};
  });
  const usable = choices.filter(({radio}) => !radio.disabled);
  const first = usable.find(({key}) => key === kept(KEPT_AS)) ?? usable[0];
  if (first !== undefined) first.radio.checked = true;
  return () => choices.find(({radio}) => radio.checked);
}
